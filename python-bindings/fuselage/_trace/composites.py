"""NumPy's functions that are written in terms of others."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from . import lengths
from .indexing import WHOLE
from .record import current, failure, unsupported
from .reductions import mean_type
from .structure import arange_of
from .ufuncs import astype
from .values import FUNCTIONS, concrete, implements, lift


def _traced(*values: Any) -> list[Any]:
    return [lift(value) for value in values]


def _along(a: Any, axis: Any, key: Any) -> Any:
    return a[(WHOLE,) * lengths.axes_of(axis, a.ndim)[0] + (key,)]


FUNCTIONS[np.real] = lambda val: val
FUNCTIONS[np.isposinf], FUNCTIONS[np.isneginf] = (lambda x: x == np.inf), (lambda x: x == -np.inf)
FUNCTIONS[np.divmod] = lambda x, y: (np.floor_divide(x, y), np.remainder(x, y))
FUNCTIONS[np.vecdot] = FUNCTIONS[np.linalg.vecdot] = lambda x, y, axis=-1: np.sum(x * y, axis, np.result_type(x, y))
FUNCTIONS[np.linalg.multi_dot] = lambda arrays: functools.reduce(np.matmul, _traced(*arrays))
FUNCTIONS[np.nancumsum] = lambda a, axis=None: np.cumsum(np.where(np.isnan(a), a.dtype.type(0), a), axis)
FUNCTIONS[np.nancumprod] = lambda a, axis=None: np.cumprod(np.where(np.isnan(a), a.dtype.type(1), a), axis)
FUNCTIONS[np.fix] = lambda x: np.trunc(x)
FUNCTIONS[np.logaddexp2] = lambda x, y: np.logaddexp(x * math.log(2), y * math.log(2)) / math.log(2)
FUNCTIONS[np.iscomplexobj] = lambda x: False
FUNCTIONS[np.matrix_transpose] = lambda x: x.T
FUNCTIONS[np.unstack] = lambda x, axis=0: tuple(np.moveaxis(x, axis, 0))
FUNCTIONS[np.hsplit] = lambda ary, indices_or_sections: np.split(ary, indices_or_sections, -1)
FUNCTIONS[np.vsplit] = lambda ary, indices_or_sections: np.split(ary, indices_or_sections)
FUNCTIONS[np.argwhere] = lambda a: np.column_stack(np.nonzero(a))
FUNCTIONS[np.extract] = lambda condition, arr: np.ravel(lift(arr))[np.flatnonzero(condition)]


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, ord: Any = 2) -> Any:
    return np.linalg.norm(np.ravel(x) if axis is None else x, ord, axis)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Any, ...]:
    shape = lengths.broadcast(*(each.shape for each in _traced(*args)))
    return tuple(np.broadcast_to(each, shape) for each in _traced(*args))


@implements(np.meshgrid)
def meshgrid(x: Any, y: Any, *, indexing: Any = "xy") -> tuple[Any, ...]:
    x, y = map(np.ravel, _traced(x, y))
    return broadcast_arrays(*{"xy": (x, y[:, None]), "ij": (x[:, None], y)}[indexing])


@implements(np.linspace)
def linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    if np.ndim(start) or np.ndim(stop):
        raise unsupported("`linspace` between arrays")
    start, stop = _traced(start, stop)
    dtype, num = np.result_type(start, stop, 1.0), concrete(num)
    positions, steps = arange_of(num), max(num - bool(endpoint), 1)
    return np.where(positions == steps, stop, astype(positions, dtype) * ((stop - start) / steps) + start)


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    if arr.ndim == 1:
        return func1d(arr, *args, **kwargs)
    by_rows = lengths.axes_of(axis, 2) == (1,)
    return np.stack([func1d(line, *args, **kwargs) for line in (arr if by_rows else arr.T)], 0 if by_rows else -1)


@implements(np.swapaxes, np.moveaxis)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    return a if lengths.axes_of(axis1, a.ndim) == lengths.axes_of(axis2, a.ndim) else lift(a).T


@implements(np.sinc)
def sinc(x: Any) -> Any:
    return np.where(x == 0, 1, np.sin(math.pi * x) / (math.pi * x))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    dtype = np.result_type(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(lift(condition), astype(choice, dtype), astype(default, dtype))
    return default


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any) -> Any:
    a, b = _traced(a1, a2)
    return list(map(concrete, a.shape)) == list(map(concrete, b.shape)) and np.all(a == b)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    p, x = _traced(p, x)
    return functools.reduce(lambda total, coefficient: total * x + coefficient, p, np.zeros_like(x))


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if np.ndim(shift) or isinstance(axis, tuple | list):
        raise unsupported("`roll` along several axes at once")
    if axis is None and a.ndim != 1:
        return np.copy(roll(a.ravel(), shift, 0).reshape(a.shape))
    length = a.shape[lengths.axes_of(axis, a.ndim)[0]]
    if lengths.is_fixed(length, 0):
        return np.copy(a)
    positions = f"({arange_of(length).text} - {lift(shift % length).text}) %% {lift(length).text}"
    return _along(a, axis, lengths.positions(positions, (length,), length))


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if np.ndim(repeats):
        raise unsupported("`repeat` by an array of counts")
    a = np.ravel(lift(a)) if axis is None or not np.ndim(a) else lift(a)
    length = a.shape[lengths.axes_of(axis, a.ndim)[0]] * repeats
    return _along(a, axis, lengths.positions(f"{arange_of(length).text} %/% {lift(repeats).text}", (length,), length))


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:
    reps = tuple(reps) if isinstance(reps, tuple | list) else (reps,)
    if len(reps) > 2:
        raise unsupported(f"an array of {len(reps)} dimensions")
    a = np.copy(A[(None,) * (len(reps) - A.ndim)])
    for axis in range(-len(reps), 0):
        length = a.shape[axis] * reps[axis]
        positions = f"{arange_of(length).text} %% {lift(a.shape[axis]).text}"
        a = _along(a, axis, lengths.positions(positions, (length,), length))
    return a


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    cuts = indices_or_sections
    if not isinstance(cuts, list | tuple) and not np.ndim(cuts):
        each, extra = divmod(concrete(ary.shape[axis]), concrete(cuts))
        cuts = [part * each + min(part, extra) for part in range(1, cuts)]
    return [_along(ary, axis, slice(*ends)) for ends in itertools.pairwise([None, *cuts, None])]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    is_count = not isinstance(indices_or_sections, list | tuple) and not np.ndim(indices_or_sections)
    if is_count and ary.shape[axis] % indices_or_sections:
        raise failure("`split` needs parts of equal length", ValueError)
    return array_split(ary, indices_or_sections, axis)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr = np.ravel(arr) if axis is None else arr
    return _along(arr, axis, np.delete(np.arange(concrete(arr.shape[axis or 0])), concrete(obj)))


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap") or np.ndim(constant_values):
        raise unsupported("this `pad`", "its cells must be one constant, or be taken from the array")
    for axis, widths in enumerate(np.broadcast_to(np.asarray(pad_width), (array.ndim, 2)).tolist()):
        if mode == "constant":
            shapes = [(*array.shape[:axis], width, *array.shape[axis + 1 :]) for width in widths]
            before, after = (np.full_like(array, constant_values, shape=shape) for shape in shapes)
            array = np.concatenate([before, array, after], axis)
        else:
            array = _along(array, axis, np.pad(np.arange(concrete(array.shape[axis])), widths, mode))
    return array


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    (y,) = _traced(y)
    if x is not None:
        dx = np.diff(lift(x), axis=axis if np.ndim(x) == 2 else 0)
        dx = dx[:, None] if dx.ndim < y.ndim and lengths.axes_of(axis, 2) == (0,) else dx
    return np.sum(dx * (_along(y, axis, slice(1, None)) + _along(y, axis, slice(-1))) / 2.0, axis)


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    """Each value is compared with all of `a`, in which NaN comes last."""
    a, v = _traced(a, v)
    cells = np.ravel(v)[:, None]
    before = {"left": (a < cells) | np.isnan(cells) & ~np.isnan(a), "right": (a <= cells) | np.isnan(cells)}[side]
    return before.sum(1).reshape(v.shape)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    (bins,) = _traced(bins)
    current().refuse(lift(np.any(bins[1:] < bins[:-1])).text, "only bins that rise can be traced", ValueError)
    return searchsorted(bins, x, "left" if right else "right")


@implements(np.isin)
def isin(element: Any, test_elements: Any) -> Any:
    element, tests = _traced(element, test_elements)
    return np.any(np.ravel(element)[:, None] == np.ravel(tests), 1).reshape(element.shape)


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Any, ...]:
    positions = np.flatnonzero(a)
    return (positions,) if a.ndim < 2 else divmod(positions, a.shape[1])


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    covariances = np.cov(x, y, rowvar)
    if not covariances.ndim:
        return covariances / covariances
    deviations = np.sqrt(np.diagonal(covariances))
    return np.clip(covariances / deviations[:, None] / deviations, -1, 1)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    n = concrete(n)
    if a.ndim != 2 or not lengths.matches(*a.shape):
        raise lengths.mismatch("a square matrix is needed", a.shape)
    if n <= 0:
        return matrix_power(np.linalg.inv(a), -n) if n else np.diag(np.ones_like(np.diagonal(a)))
    if n == 1:
        return a
    square = matrix_power(a @ a, n // 2)
    return square @ a if n % 2 else square


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any) -> Any:
    x, xp, fp = (astype(each, float) for each in (x, xp, fp))
    if not lengths.matches(xp.shape[0], fp.shape[0]):
        raise lengths.mismatch("`interp` needs a value for each point", xp.shape, fp.shape)
    later = searchsorted(xp, x, "right")
    left, right = np.maximum(later - 1, 0), np.minimum(later, fp.shape[0] - 1)
    between = (fp[right] - fp[left]) / (xp[right] - xp[left]) * (x - xp[left]) + fp[left]
    return np.where(np.isnan(x), x, np.where((left == right) | (x == xp[left]), fp[left], between))


def _skipping_nan(position: Any, worst: float) -> Any:
    def function(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        missing = np.isnan(a)
        current().refuse(lift(np.all(missing, axis)).text, "a slice has nothing but NaN", ValueError)
        return position(np.where(missing, mean_type(a.dtype).type(worst), a), axis, keepdims=keepdims)

    return function


FUNCTIONS[np.nanargmax], FUNCTIONS[np.nanargmin] = _skipping_nan(np.argmax, -np.inf), _skipping_nan(np.argmin, np.inf)
