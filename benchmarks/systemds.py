#!/usr/bin/env python3
"""Train five of SystemDS's algorithms with its own fused Java and then with the Fuselage agent, and compare."""

import argparse
import math
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

SCRIPT = Path(__file__).resolve().with_suffix(".dml")
FUSED_JAVA = """<root>
  <sysds.codegen.enabled>true</sysds.codegen.enabled>
  <sysds.codegen.compiler>janino</sysds.codegen.compiler>
</root>"""
# Iterative training carries differences in the order of sums forward.
TOLERANCE = 1e-6


class Training(NamedTuple):
    first_seconds: float
    second_seconds: float
    model_size: float


def train(options: argparse.Namespace, agent: Path | None) -> dict[str, Training]:
    """One JVM. With the agent, SystemDS gets no configuration, as a new user's does not."""
    home = options.systemds.resolve()
    command = [options.java, f"-Xmx{options.heap}", "--add-modules", "jdk.incubator.vector"]
    command += [f"-javaagent:{agent.resolve()}"] if agent else []
    command += ["-cp", f"{home}/SystemDS.jar:{home}/lib/*", "org.apache.sysds.api.DMLScript"]
    command += ["-f", SCRIPT, "-exec", "singlenode", "-stats", *([] if agent else ["-config", "fused.xml"])]
    command += ["-nvargs", f"rows={options.rows}", f"cols={options.cols}"]
    with tempfile.TemporaryDirectory() as work:
        Path(work, "fused.xml").write_text(FUSED_JAVA)
        run = subprocess.run(command, cwd=work, capture_output=True, text=True, check=False)
    lines = re.findall(r"^trained (\S+) (\S+) (\S+)$", run.stdout, re.MULTILINE)
    if run.returncode != 0 or len(lines) != 10:
        sys.exit(f"SystemDS failed:\n{run.stdout[-2000:]}{run.stderr[-2000:]}")
    print(*re.findall(r"^Fuselage.*\n", run.stderr + run.stdout, re.MULTILINE), sep="", end="", flush=True)
    pairs = zip(lines[::2], lines[1::2], strict=True)
    return {first[0]: Training(float(first[1]), float(second[1]), float(second[2])) for first, second in pairs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systemds", type=Path, help="the folder with SystemDS.jar and lib/")
    parser.add_argument("agent", type=Path, help="fuselage-systemds.jar")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--cols", type=int, default=128)
    parser.add_argument("--java", default="java")
    parser.add_argument("--heap", default="20g")
    options = parser.parse_args()

    ours, theirs = train(options, options.agent), train(options, None)
    speeds = {name: theirs[name].second_seconds / ours[name].second_seconds for name in ours}
    print("\n| Algorithm | SystemDS, first and second run, s | With Fuselage, s | Speed, second run |")
    print("|---|---|---|---|")
    for name, speed in speeds.items():
        times = [f"{side[name].first_seconds:.2f}, {side[name].second_seconds:.3f}" for side in (theirs, ours)]
        print(f"| {name} | {times[0]} | {times[1]} | {speed:.1f} |")
    print(f"| geometric mean | | | {statistics.geometric_mean(speeds.values()):.1f} |")

    sizes = {name: (ours[name].model_size, theirs[name].model_size) for name in ours}
    different = {name: pair for name, pair in sizes.items() if not math.isclose(*pair, rel_tol=TOLERANCE)}
    if different:
        sys.exit(f"the models' sums of magnitudes differ, with Fuselage and without: {different}")


if __name__ == "__main__":
    main()
