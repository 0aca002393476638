"""The `fuselage` command."""

import os
import signal
import sys

from . import _native


def main() -> int:
    # The command looks there for NVIDIA's wheels, and the environment need not have been activated.
    os.environ.setdefault("VIRTUAL_ENV", sys.prefix)
    # Python's own handler would only run once the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["fuselage", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
