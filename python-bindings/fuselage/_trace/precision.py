"""What keeps NumPy's types apart in a program that computes everything in one type of float."""

from typing import Any

import numpy as np

from .._host import EXACT
from .record import current
from .values import Number, Tracer, literal


def wrapped(expression: str, dtype: np.dtype[Any], *, can_grow: bool = True, is_sparse: bool = False) -> str:
    """A whole number brought into the range of a type, as an overflow does. It is an error if it has lost digits."""
    if dtype.kind not in "iu":
        return expression
    trace = current()
    value = trace.assign(expression)
    if can_grow:
        trace.refuse(f"abs({value}) > {EXACT - 1}", "an integer has reached 2^53, and would be rounded", OverflowError)
    if dtype == np.uint64:
        trace.refuse(f"{value} < 0", "a uint64 is negative, and would wrap beyond 2^53", OverflowError)
    if dtype.itemsize == 8:
        return value
    trace.is_wide = True
    least, span = literal(np.iinfo(dtype).min), literal(2 ** (8 * dtype.itemsize))
    inside = f"({value} - {least}) %% {span} + {least}"
    return f"({value} != 0) * ({inside})" if is_sparse else inside


def _rounding(x: str, narrow: Any, wide: Any) -> str:
    """Veltkamp's splitting rounds normal numbers, and adding a large constant rounds the subnormal ones."""
    small, large = np.finfo(narrow), np.finfo(wide)
    scaled = f"{x} * {2 ** (large.nmant - small.nmant) + 1}"
    shift = literal(1.5 * 2**large.nmant * float(small.smallest_subnormal))
    overflow = literal(2.0**small.maxexp * (1 - float(small.eps) / 4))
    finite = f"ifelse(abs({x}) < {literal(small.tiny)}, {x} + {shift} - {shift}, {scaled} - ({scaled} - {x}))"
    return f"ifelse(abs({x}) >= {overflow} | {x} == 0, {x} * 2 ^ {small.maxexp - 1} * 2 ^ {large.maxexp - 1}, {finite})"


def rounded(x: Tracer, dtype: np.dtype[Any]) -> Tracer:
    """`x` rounded to a type of float, if the program comes to compute in a wider one."""
    if dtype.kind != "f" or dtype.itemsize == 8 or x.sparse or (x.is_argument and x.dtype == dtype):
        return x
    trace, is_literal = current(), isinstance(x, Number) and not x.sources
    with np.errstate(over="ignore"):
        exact = dtype.type(x.value) if isinstance(x, Number) and is_literal else None
    if exact is not None and float(exact) == x._read("", ""):
        return x
    for wide in {"float32", "float64"} - {dtype.name}:
        trace.variants[np.dtype(wide), len(trace.lines)] = (
            _rounding(x.text, dtype, wide) if exact is None else literal(exact)
        )
    return Tracer(trace.assign(x.text), x.shape, x.dtype, is_row=x.is_row, is_weak=x.is_weak)
