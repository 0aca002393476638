"""Reductions and running totals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import ShapeError
from . import lengths
from .precision import wrapped
from .record import current, failure, unsupported
from .structure import ravel
from .ufuncs import astype, has_three_dimensions
from .values import FUNCTIONS, Length, Tracer, concrete, emit, implements, lift, text_of

AGGREGATES = {"sum": "Sums", "prod": "Prods", "mean": "Means", "var": "Vars", "min": "Mins", "max": "Maxs"}


class Reduction:
    """An operand with the axes that are to go."""

    def __init__(self, a: Any, axis: Any, keepdims: Any) -> None:
        self.x = lift(a)
        if not self.x.ndim and axis in (0, -1):
            axis = None
        self.axes, self.keepdims = lengths.axes_of(axis, self.x.ndim), bool(keepdims)
        if self.x.ndim and not self.axes:
            raise unsupported("`axis=()`")
        self.is_whole = len(self.axes) == self.x.ndim
        self.count: Length = self.x.size if self.is_whole else self.x.shape[self.axes[0]]
        kept = [1 if axis in self.axes else length for axis, length in enumerate(self.x.shape)]
        self.shape = tuple(length for axis, length in enumerate(kept) if self.keepdims or axis not in self.axes)

    def of(self, aggregate: str, operand: str | None = None, options: str = "") -> str:
        name = aggregate if self.is_whole else ("col", "row")[self.axes[0]] + AGGREGATES[aggregate]
        return f"{name}({operand or self.x.text}{options})"

    def emit(self, expression: str, dtype: Any) -> Tracer:
        return emit(expression, self.shape, dtype, is_row=self.axes == (0,))

    def refuse_empty(self, name: str) -> None:
        if any(lengths.is_fixed(self.x.shape[axis], 0) for axis in self.axes):
            raise failure(f"`{name}` of no cells has no value", ShapeError)
        if not all(lengths.is_filled(self.x.shape[axis]) for axis in self.axes):
            current().refuse(f"{text_of(self.count)} == 0", f"`{name}` of no cells has no value", ShapeError)


def total_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.sum(np.zeros(1, dtype)).dtype  # type: ignore[no-any-return]


def mean_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.kind == "f" else np.dtype("float64")


def _total(aggregate: str, options: str = "") -> Callable[..., Any]:
    def total(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True) -> Any:
        if where is not True:
            if aggregate != "sum":
                raise unsupported(f"`{aggregate}` with `where=`")
            a = np.where(np.broadcast_to(lift(where), a.shape), a, a.dtype.type(0))
        a = a if dtype is None else astype(a, dtype)
        if has_three_dimensions([a]) and not options:
            return a.reduce(aggregate, axis, keepdims)
        reduction = Reduction(a, axis, keepdims)
        dtype = np.dtype(dtype or (mean_type if aggregate == "mean" else total_type)(reduction.x.dtype))
        if dtype.kind == "b" or (aggregate == "mean" and dtype.kind != "f"):
            raise unsupported(f"`{aggregate}` with `dtype={dtype}`")
        zero = " + 0" if aggregate == "prod" and dtype.kind == "i" else ""
        can_grow = reduction.x.dtype.itemsize > 2 or (aggregate == "prod" and reduction.x.dtype != bool)
        return reduction.emit(wrapped(reduction.of(aggregate, None, options) + zero, dtype, can_grow=can_grow), dtype)

    return total


def _extreme(aggregate: str, skips_nan: bool) -> Callable[..., Any]:
    def extreme(a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None) -> Any:
        if initial is not None and not skips_nan:
            reduction = Reduction(a, axis, keepdims)
            bound = astype(initial, reduction.x.dtype)
            return reduction.emit(f"{aggregate}({reduction.of(aggregate)}, {bound.text})", bound.dtype)
        if initial is not None:
            raise unsupported(f"`nan{aggregate}` with `initial=`")
        if has_three_dimensions([a]) and not skips_nan:
            return a.reduce(aggregate, axis, keepdims)
        reduction = Reduction(a, axis, keepdims)
        reduction.refuse_empty(aggregate)
        text = reduction.of(aggregate, None, ", na.rm=TRUE" * skips_nan)
        if skips_nan:
            text = f"ifelse({reduction.of('min', f'is.nan({reduction.x.text})')}, NaN, {text})"
        return reduction.emit(text, reduction.x.dtype)

    return extreme


def _spread(form: str, skips_nan: bool) -> Callable[..., Any]:
    def spread(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
        reduction = Reduction(a if dtype is None else astype(a, dtype), axis, keepdims)
        x, options = reduction.x.text, ", na.rm=TRUE" * skips_nan
        count = reduction.of("sum", f"!is.nan({x})") if skips_nan else text_of(reduction.count)
        variance, rest = reduction.of("var", None, options), f"({count} - {text_of(ddof)})"
        if skips_nan:
            single = reduction.of("sum", f"ifelse(is.nan({x}), 0, {x} - {x})")
            variance = f"ifelse({rest} > 0, ifelse({count} > 1, {variance} * (({count} - 1) / {rest}), {single}), NaN)"
        elif lengths.is_fixed(reduction.count, 1):
            variance = f"{reduction.of('sum', f'{x} - {x}')} / max({rest}, 0)"
        elif isinstance(ddof, Tracer) or ddof != 1:
            variance = f"{variance} * (({count} - 1) / max({rest}, 0))"
            if not all(lengths.is_guarded(reduction.x.shape[axis]) for axis in reduction.axes):
                variance = f"ifelse({count} == 1, 0 / max({rest}, 0), {variance})"
        return reduction.emit(form.format(variance), mean_type(reduction.x.dtype))

    return spread


def _position(name: str) -> Callable[..., Any]:
    def position(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        reduction = Reduction(a, axis, keepdims)
        reduction.refuse_empty(f"arg{name.lower()}")
        x = reduction.x
        current().computes_in(x.dtype)
        rows = ravel(x).row if reduction.is_whole else f"t({x.text})" if reduction.axes == (0,) else x.text
        text = f"rowIndex{name}({rows}) - 1"
        is_turned = reduction.keepdims and reduction.axes == (0,)
        return lengths.positions(f"t({text})" if is_turned else text, reduction.shape, reduction.count)

    return position


for _name in ("sum", "prod", "mean"):
    FUNCTIONS[getattr(np, _name)] = _total(_name)
    FUNCTIONS[getattr(np, f"nan{_name}")] = _total(_name, ", na.rm=TRUE")
for _name in ("min", "max"):
    implements(getattr(np, _name), getattr(np, f"a{_name}"))(_extreme(_name, False))
    FUNCTIONS[getattr(np, f"nan{_name}")] = _extreme(_name, True)
    FUNCTIONS[getattr(np, f"arg{_name}")] = _position(_name.title())
for _name, _form in ("var", "{}"), ("std", "sqrt({})"):
    FUNCTIONS[getattr(np, _name)] = _spread(_form, False)
    FUNCTIONS[getattr(np, f"nan{_name}")] = _spread(_form, True)


@implements(np.any)
def any_(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    if has_three_dimensions([a]):
        return astype(a, bool).reduce("max", axis, keepdims)
    reduction = Reduction(astype(a, bool), axis, keepdims)
    return reduction.emit(f"{reduction.of('max')} > 0", bool)


@implements(np.all)
def all_(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return ~any_(np.logical_not(a), axis, keepdims=keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(astype(a, bool), axis, keepdims=keepdims)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    a, weights = lift(a), lift(weights)
    if weights.ndim < a.ndim and axis is None:
        raise failure("`average` needs an axis for weights of another shape")
    if weights.ndim < a.ndim and lengths.axes_of(axis, a.ndim) == (0,):
        weights = weights[:, None]
    along = axis if weights.ndim == a.ndim else None
    return np.sum(a * weights, axis, keepdims=keepdims) / np.sum(weights, along, keepdims=keepdims)


@implements("logsumexp")
def logsumexp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    reduction = Reduction(a, axis, keepdims)
    x = reduction.x
    operand = ravel(x).column if reduction.is_whole else x.text
    return reduction.emit(f"{'row' if reduction.axes == (1,) else 'col'}LogSumExps({operand})", mean_type(x.dtype))


@implements("scan")
def scan(name: str, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    x = lift(a if dtype is None else astype(a, dtype))
    x = ravel(x) if axis is None or not x.ndim else x
    dtype = np.dtype(dtype or (total_type(x.dtype) if name in ("cumsum", "cumprod") else x.dtype))
    along_rows = lengths.axes_of(axis, x.ndim) == (1,)
    text = f"t({name}(t({x.text})))" if along_rows else f"{name}({x.column})"
    text += " + 0" * (name == "cumprod" and dtype.kind == "i")
    return emit(wrapped(text, dtype, can_grow=x.dtype != bool), x.shape, dtype)


@implements(np.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return scan("cumsum", a, axis, dtype)


@implements(np.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return scan("cumprod", a, axis, dtype)


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    a = lift(a)
    before = (slice(None),) * lengths.axes_of(axis, a.ndim)[0]
    if concrete(n) and (prepend is not None or append is not None):
        edge = (*a.shape[: len(before)], 1, *a.shape[len(before) + 1 :])
        parts = [lift(part) for part in (prepend, a, append) if part is not None]
        a = np.concatenate([part if part.ndim else np.broadcast_to(part, edge) for part in parts], axis)
    for _ in range(concrete(n)):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(None, -1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a
