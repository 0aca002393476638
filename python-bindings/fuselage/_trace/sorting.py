"""Sorting, quantiles and sums by group."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import lengths
from .record import current, unsupported
from .reductions import Reduction, mean_type
from .structure import copy
from .ufuncs import astype
from .values import FUNCTIONS, Length, Tracer, count, emit, implements, lift, text_of

MAX_LINES = 256
"""The engine has quantiles only of all cells, so those along an axis are written out one by one."""


def _smallest_of_rows(x: Tracer, width: Length, gives_positions: bool) -> Tracer:
    """The engine's top-k puts NaN first, and NumPy puts it last."""
    shape, k = (x.shape[0], width), text_of(width)
    cells = f"replace({x.text}, NaN, Inf)" if x.dtype.kind == "f" else x.text
    if gives_positions:
        if x.dtype.kind == "f":
            cells = f"ifelse(is.nan({x.text}), Inf, min({x.text}, {text_of(np.finfo(x.dtype).max)}))"
        return lengths.positions(f"rowIndexSmallest({cells}, {k}) - 1", shape, x.shape[1])
    smallest = f"rowSmallest({cells}, {k})"
    if x.dtype.kind == "f":
        smallest = f"ifelse(t(seq(1, {k})) > rowSums(!is.nan({x.text})), NaN, {smallest})"
    return emit(smallest, shape, x.dtype)


def _sorter(gives_positions: bool) -> Callable[..., Any]:
    def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
        x = copy(np.ravel(a) if axis is None or not a.ndim else a)
        current().computes_in(x.dtype)
        (axis,) = lengths.axes_of(axis, x.ndim)
        shape = (lengths.reordered(x.shape[axis]),)
        if any(lengths.is_fixed(length, 0) for length in x.shape):
            return astype(x, "int64") if gives_positions else x
        if x.ndim == 1 and gives_positions:
            return lengths.positions(f"order({x.column}, index.return=TRUE) - 1", shape, x.shape[0])
        if x.ndim == 1:
            return emit(f"order({x.column})", shape, x.dtype)
        if axis == 0:
            return np.copy(sort(x.T).T)
        result = _smallest_of_rows(x, shape[0], gives_positions)
        result.first_columns = lambda width: _smallest_of_rows(x, width, gives_positions)
        return result

    return sort


FUNCTIONS[np.sort], FUNCTIONS[np.argsort] = _sorter(False), _sorter(True)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    return np.sort(a, axis)


@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    return np.argsort(a, axis)


def _median(options: str) -> Callable[..., Any]:
    def median(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        reduction = Reduction(a, axis, keepdims)
        form = (
            "median({}{})" if reduction.is_whole else ("colMedians({}{})", "t(colMedians(t({}){}))")[reduction.axes[0]]
        )
        return reduction.emit(form.format(reduction.x.text, options), mean_type(reduction.x.dtype))

    return median


def _quantile(options: str, whole: int) -> Callable[..., Any]:
    def quantile(a: Any, q: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        reduction, q = Reduction(a, axis, False), lift(q)
        if q.ndim > 1 or (q.ndim and keepdims):
            raise unsupported("a quantile with a result of more than two dimensions")
        if keepdims:
            return np.reshape(quantile(a, q, axis), Reduction(a, axis, True).shape)
        if not reduction.is_whole:
            lines = reduction.x if reduction.axes == (1,) else reduction.x.T
            if not 0 < len(lines) <= MAX_LINES:
                raise unsupported(f"a quantile of each of {len(lines)} rows or columns", f"the most is {MAX_LINES}")
            return np.stack([quantile(line, q) for line in lines], -1)
        dtype = mean_type(reduction.x.dtype)
        dtype = dtype if q.is_weak else np.result_type(dtype, q.dtype)
        return emit(f"quantile({reduction.x.text}, {q.column} / {whole}{options})", q.shape, dtype)

    return quantile


for _prefix, _options in ("", ""), ("nan", ", na.rm=TRUE"):
    FUNCTIONS[getattr(np, f"{_prefix}median")] = _median(_options)
    FUNCTIONS[getattr(np, f"{_prefix}quantile")] = _quantile(_options, 1)
    FUNCTIONS[getattr(np, f"{_prefix}percentile")] = _quantile(_options, 100)


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    x = lift(x)
    if x.ndim != 1 or x.dtype.kind == "f":
        raise unsupported("`bincount` of anything but integers in one dimension")
    groups = count(f"max(max({x.text}) + 1, {text_of(minlength)})")
    cells = np.ones_like(x) if weights is None else lift(weights)
    lengths.matches(x.shape[0], cells.shape[0])
    dtype = "int64" if weights is None else "float64"
    return emit(f"groupSums({cells.column}, {x.column} + 1, {groups.text})", (groups,), dtype)
