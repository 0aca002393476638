"""Derivatives within a trace. The engine derives them."""

from typing import Any

from .record import current, failure
from .values import Tracer, emit, lift


def variable(value: Any) -> Tracer:
    """A copy of a value, by which `derivative` can differentiate."""
    x = lift(value)
    if x.dtype.kind != "f":
        raise failure(f"a gradient needs an argument of floats, not of {x.dtype}")
    # Python may not read even a number, since what it computed from that would have no derivative.
    copy = Tracer(current().assign(x.text), x.shape, x.dtype, is_row=x.is_row, is_weak=x.is_weak)
    copy.is_argument, copy.sparse = True, x.sparse
    return copy


def derivative(value: Any, by: Tracer) -> Tracer:
    y = lift(value)
    if y.ndim or y.dtype.kind != "f":
        raise failure(f"a gradient needs a function whose value is one float, not {y!r}")
    slope = emit(f"grad({y.text}, {by.text})", by.shape, by.dtype, is_row=by.is_row)
    slope.sparse = by.sparse
    return slope
