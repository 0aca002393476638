"""Loops and branches that the engine runs. Outside a trace they are Python's own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from .. import _trees
from . import lengths
from .record import active, current, failure
from .ufuncs import promoted
from .values import Tracer, lift

State = TypeVar("State")


@contextmanager
def _block(opening: str) -> Iterator[None]:
    trace = current()
    outside = trace.block
    trace.write(opening)
    trace.block += (object(),)
    try:
        yield
    finally:
        trace.block = outside


def _test(value: Any) -> str:
    test = lift(value)
    if test.ndim:
        raise lengths.mismatch("a test must be one value", test.shape)
    return f"{test.text} != 0"


def _values(tree: Any) -> tuple[list[Tracer], _trees.Structure]:
    leaves, structure = _trees.flatten(tree)
    return [lift(leaf) for leaf in leaves], structure


def _assign(names: Sequence[str], values: Sequence[Tracer]) -> None:
    """Assigns all at once, since one new value may be another's old one."""
    trace = current()
    for name, copy in zip(names, [trace.assign(value.column) for value in values], strict=True):
        trace.write(f"{name} = {copy}")


def _joined(name: str, one: Tracer, other: Tracer) -> Tracer:
    """The variable that holds either of two values."""
    if one.ndim != other.ndim or not all(map(lengths.matches, one.shape, other.shape)):
        raise lengths.mismatch("a value must keep its shape through a loop or branch", one.shape, other.shape)
    return Tracer(name, one.shape, promoted(one, other), is_weak=one.is_weak and other.is_weak)


def while_loop(test: Callable[[State], Any], body: Callable[[State], State], state: State) -> State:
    """`while test(state): state = body(state)`, for a test that may depend on cells.

    The state is an array or a number, or a nest of tuples, lists and dicts of them. It must keep its shapes. No
    gradient passes through the loop.
    """
    trace = active.get()
    if trace is None:
        while test(state):
            state = body(state)
        return state
    first, structure = _values(state)
    names = [trace.assign(value.column) for value in first]
    goes_on, start = trace.assign(_test(test(state))), len(trace.lines)
    types = [_joined(name, value, value) for name, value in zip(names, first, strict=True)]
    # A turn may widen a type, as when a sum starts from 0. The body is then traced again.
    while True:
        trace.rewind(start)
        with _block(f"while ({goes_on}) {{"):
            carried = [_joined(name, each, each) for name, each in zip(names, types, strict=True)]
            last, returned = _values(body(structure.fill(carried)))
            if returned != structure:
                raise failure("the body of a loop must return a state of the structure that it was given")
            outcome = trace.assign(_test(test(structure.fill(last))))
            _assign(names, last)
            trace.write(f"{goes_on} = {outcome} }}")
        earlier, types = types, list(map(_joined, names, types, last))
        if all((old.dtype, old.is_weak) == (new.dtype, new.is_weak) for old, new in zip(earlier, types, strict=True)):
            result: State = structure.fill(types)
            return result


def fori_loop(start: Any, stop: Any, body: Callable[[Any, State], State], state: State) -> State:
    """`for i in range(start, stop): state = body(i, state)`, with the body traced once. See `while_loop`."""
    return while_loop(lambda now: now[0] < stop, lambda now: (now[0] + 1, body(*now)), (start, state))[1]


def cond(test: Any, if_true: Callable[..., State], if_false: Callable[..., State], *operands: Any) -> State:
    """`if_true(*operands) if test else if_false(*operands)`, for a test that may depend on cells.

    Both must return the same structure and shapes. Only the one that is chosen runs.
    """
    trace = active.get()
    if trace is None or not isinstance(test, Tracer):
        return if_true(*operands) if test else if_false(*operands)
    prefix, arms = f"arm{len(trace.lines)}", []
    for opening, arm in (f"if ({_test(test)}) {{", if_true), ("} else {", if_false):
        with _block(opening):
            values, structure = _values(arm(*operands))
            names = [f"{prefix}.{position}" for position in range(len(values))]
            _assign(names, values)
        arms.append((values, structure))
    trace.write("}")
    if arms[0][1] != arms[1][1]:
        raise failure("both arms of `cond` must return the same structure")
    result: State = structure.fill(list(map(_joined, names, arms[0][0], arms[1][0])))
    return result
