"""Reasoning about lengths that may differ in the next call.

A trace holds while each axis of an argument stays within its range. At first those only tell 0, 1, what a float32
counts exactly, and more apart. Whoever needs to know more of a length narrows its range, or pins it.
"""

from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from .._errors import ShapeError
from .record import EXACT_IN_SINGLE, Source, current, failure
from .values import Length, Number, Tracer, concrete, count, known, text_of


def first_range(length: int) -> tuple[int, int]:
    if length < 2:
        return length, length
    return (2, EXACT_IN_SINGLE) if length <= EXACT_IN_SINGLE else (EXACT_IN_SINGLE + 1, 2**63 - 1)


def source_of(length: Length) -> Source | None:
    """The argument's axis that has just this length, and its positions in their order."""
    return next(iter(length.sources)) if isinstance(length, Number) and length.offset == 0 else None


def at_least(length: Length, least: int) -> bool:
    """Whether it is at least that, now and whenever the trace holds."""
    if isinstance(length, Number) and length.offset is not None and length.value >= least:
        (source,), ranges = length.sources, current().ranges
        ranges[source] = (max(ranges[source][0], least - length.offset), ranges[source][1])
        return True
    return bool(concrete(length) >= least)


def is_fixed(length: Length, value: int) -> bool:
    """Whether it is 0, or 1, whenever the trace holds. Otherwise a computed length may still come to be that."""
    return bool(known(length) == value and concrete(length) == value)


def is_guarded(length: Length) -> bool:
    return not isinstance(length, Tracer) or source_of(length) is not None


def is_filled(length: Length) -> bool:
    """Whether it is more than 0 whenever the trace holds."""
    return (is_guarded(length) or (isinstance(length, Number) and length.offset is not None)) and known(length) > 0


def shortened(length: Length, by: int) -> Length:
    if isinstance(length, Number) and length.offset is not None:
        return Number(f"({length.text} - {by})", length.value - by, length.sources, length.offset - by)
    return length - by


def reordered(length: Length) -> Length:
    """The same length, for positions that no longer match an argument's."""
    return Number(length.text, length.value, length.sources) if source_of(length) else length


def is_countable(length: Length) -> bool:
    """Whether a float32 holds each position along it."""
    is_bounded = not isinstance(length, Tracer) or (isinstance(length, Number) and length.offset is not None)
    return is_bounded and known(length) - (getattr(length, "offset", 0) or 0) <= EXACT_IN_SINGLE


def positions(expression: str, shape: tuple[Length, ...], along: Length, *, is_row: bool = False) -> Tracer:
    """Positions along a length. Unlike other integers, they seldom need float64."""
    trace = current()
    trace.is_wide |= not is_countable(along)
    result = Tracer(trace.assign(expression), shape, "int64", is_row=is_row)
    result.is_position = True
    return result


def mismatch(what: str, *shapes: Sequence[Length]) -> Exception:
    texts = [str(tuple(map(known, shape))).replace("None", "?") for shape in shapes]
    return failure(f"{what}: the shapes are {' and '.join(texts)}", ShapeError)


def matches(first: Length, second: Length) -> bool:
    """Whether two lengths that must be equal are. The engine checks those that are computed, in each call."""
    if None not in (known(first), known(second)) and known(first) != known(second):
        return False
    one, other = source_of(first), source_of(second)
    if one and other and one != other:
        current().paired.add((one, other))
    for source, length in (one, second), (other, first):
        if source and not isinstance(length, Tracer):
            current().pinned.add(source)
    return True


def broadcast(*shapes: Sequence[Length]) -> tuple[Length, ...]:
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        present = [shape[axis] for shape in shapes if len(shape) >= -axis]
        lengths = [length for length in present if not is_fixed(length, 1)] or present[-1:]
        lengths = list({id(length): length for length in lengths}.values())
        lengths.sort(key=lambda length: (source_of(length) is None, not is_guarded(length)))
        if not all([matches(lengths[0], length) for length in lengths[1:]]):
            raise mismatch("operands could not be broadcast together", *shapes)
        result.append(lengths[0] if len(lengths) == 1 or is_guarded(lengths[0]) else _longest(lengths))
    return tuple(result)


def _longest(lengths: Sequence[Length]) -> Length:
    text = f"max({', '.join(map(text_of, lengths))})"
    if all(isinstance(length, Number) for length in lengths):
        sources = frozenset().union(*(length.sources for length in lengths))
        return Number(current().assign(text), lengths[0].value, sources)
    return count(text)


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    axes = [concrete(each) for each in axis] if isinstance(axis, tuple | list) else concrete(axis)
    return tuple(sorted(normalize_axis_tuple(axes, ndim)))
