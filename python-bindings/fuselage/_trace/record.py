"""The script that a trace writes, and the conditions under which it holds."""

import linecache
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from types import FrameType
from typing import Any

import numpy as np

from .._errors import Error, TraceError
from .._host import is_narrow

Place = tuple[str, int]
"""A file and a line of the user's code."""
Source = tuple[int, int | None]
"""The position of an argument, with one of its axes unless it is a number."""
Formula = tuple[Callable[..., Any], Sequence[tuple[str | None, Any]], type]
"""A function of numbers, its operands as their names or else their values, and the class of its result."""

REFUSED = "refused.by"
"""The variable that is 0 unless a call's cells met one of the trace's refusals. It is then the number of that."""
EXACT_IN_SINGLE = 2**24
LIBRARIES = {"fuselage", "numpy", "scipy"}


def user_place() -> Place:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in LIBRARIES:
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("<unknown>", 0)


def located(message: str, place: Place) -> str:
    return f'{message}\n  File "{place[0]}", line {place[1]}\n    {linecache.getline(*place).strip()}'.rstrip()


def failure(message: str, kind: type[Exception] = TraceError) -> Exception:
    """An exception that names the user's line."""
    return kind(located(message, user_place()))


def unsupported(what: str, advice: str = "") -> Exception:
    return failure(f"{what} cannot be traced{advice and ': '}{advice}")


class Trace:
    """One call of a function with stand-ins."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.places: list[Place] = []
        self.constants: dict[str, Any] = {}
        self.ranges: dict[Source, tuple[int, int]] = {}
        """The lengths that each axis of an argument may have."""
        self.pinned: set[Source] = set()
        """The lengths and numbers that Python has read, which must therefore stay what they are."""
        self.paired: set[tuple[Source, Source]] = set()
        """The axes of arguments whose positions were matched with each other."""
        self.is_wide = False
        """Whether some value needs float64."""
        self.block: tuple[object, ...] = ()
        """A token for each loop and branch that is open."""
        self.formulas: dict[str, Formula] = {}
        """The inputs that Python computes from number arguments in each call, so that they keep its precision."""
        self.variants: dict[tuple[np.dtype[Any], int], str] = {}
        """Other expressions for some lines, by the program's precision."""
        self.refusals: list[tuple[type[Exception], str]] = []
        self.write(f"{REFUSED} = 0")

    def write(self, line: str) -> None:
        self.lines.append(line)
        self.places.append(user_place())

    def assign(self, expression: str) -> str:
        name = f"v{len(self.lines)}"
        self.write(f"{name} = {expression}")
        return name

    def computes_in(self, dtype: np.dtype[Any]) -> None:
        self.is_wide |= not is_narrow(dtype)

    def refuse(self, test: str, message: str, kind: type[Exception]) -> None:
        """Makes it an error of a call if a test holds for any cell."""
        self.refusals.append((kind, located(message, user_place())))
        self.write(f"{REFUSED} = ifelse({REFUSED} == 0 & max({test}) > 0, {len(self.refusals)}, {REFUSED})")

    def rewind(self, line: int) -> None:
        del self.lines[line:], self.places[line:]
        self.variants = {key: text for key, text in self.variants.items() if key[1] < line}

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype("float64" if self.is_wide else "float32")

    def script(self) -> str:
        variants = {at: f"v{at} = {text}" for (dtype, at), text in self.variants.items() if dtype == self.dtype}
        return "\n".join(variants.get(at, line) for at, line in enumerate(self.lines))

    def relocated(self, error: Error) -> Error:
        """An engine's error about the script, as one about the user's code."""
        if error.span is None:
            return error
        line = self.script().encode()[: error.span[0]].count(b"\n")
        note = " (the engine counts positions from 1)" if "[" in self.lines[line] else ""
        return type(error)(located(error._reason + note, self.places[line]))


active: ContextVar[Trace | None] = ContextVar("trace", default=None)


def current() -> Trace:
    trace = active.get()
    if trace is None:
        raise failure("this works only within a function under `jit` or `grad`, and a traced value may not outlive it")
    return trace
