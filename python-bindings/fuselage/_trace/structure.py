"""Functions that arrange cells: transposes, reshapes, stacks, fills and triangles."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import lengths
from .record import current, unsupported
from .ufuncs import astype
from .values import FUNCTIONS, Length, Tracer, concrete, emit, implements, known, lift, text_of

FUNCTIONS[np.shape], FUNCTIONS[np.ndim] = (lambda a: a.shape), (lambda a: a.ndim)
FUNCTIONS[np.size] = lambda a, axis=None: a.size if axis is None else a.shape[axis]


def shape_from(shape: Any) -> tuple[Length, ...]:
    axes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if len(axes) > 2:
        raise unsupported(f"an array of {len(axes)} dimensions")
    return axes


def counts(shape: Sequence[Length]) -> str:
    """The rows and columns of the script's matrix."""
    return ", ".join(map(text_of, (*shape, 1, 1)[:2]))


def arange_of(length: Length) -> Any:
    """The positions along a length."""
    last = text_of(length)
    ones = f"seq(1, {last})" if lengths.is_filled(length) else f"cumsum(matrix(1, {last}, 1))"
    return lengths.positions(f"{ones} - 1", (length,), length)


@implements(np.copy)
def copy(a: Any) -> Tracer:
    a = lift(a)
    result = Tracer(a.text, a.shape, a.dtype, is_row=a.is_row)
    result.sparse, result.is_position = a.sparse, a.is_position
    return result


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    a = lift(a)
    if a.ndim < 2 or (axes is not None and concrete(axes[0]) % 2 == 0):
        return a
    return a.viewed_as(f"t({a.text})", a.shape[::-1])


@implements(np.reshape)
def reshape(a: Any, shape: Any) -> Any:
    a, shape = lift(a), shape_from(shape)
    is_open = [known(length) == -1 and concrete(length) == -1 for length in shape]
    given = [length for length, free in zip(shape, is_open, strict=True) if not free]
    if is_open.count(True) == 1:
        rest = a.size if all(lengths.is_fixed(length, 1) for length in given) else a.size // given[0]
        shape = tuple(rest if free else length for length, free in zip(shape, is_open, strict=True))
    sizes = [[known(length) for length in each] for each in (a.shape, shape)]
    if is_open.count(True) > 1 or (None not in sizes[0] + sizes[1] and math.prod(sizes[0]) != math.prod(sizes[1])):
        raise lengths.mismatch("cannot reshape", a.shape, shape)
    is_column = len(shape) < 2 or lengths.is_fixed(shape[1], 1)
    # The engine checks a reshape in later calls, and needs none where a vector keeps its length.
    if a.ndim == 1 and any(is_open) and (is_column or lengths.is_fixed(shape[0], 1)):
        return a.viewed_as(a.column if is_column else a.row, shape)
    if a.ndim == 2 and any(is_open) and is_column and lengths.is_fixed(a.shape[1], 1):
        return a.viewed_as(a.text, (a.shape[0], *shape[1:]))
    return a.viewed_as(current().assign(f"matrix({a.text}, {counts(shape)})"), shape)


@implements(np.ravel)
def ravel(a: Any) -> Any:
    return a if a.ndim == 1 else reshape(a, -1)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    ndim = a.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    axes = lengths.axes_of(axis, ndim)
    return a[tuple(None if axis in axes else slice(None) for axis in range(ndim))]


@implements(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    axes = lengths.axes_of(axis, a.ndim)
    if any(known(a.shape[each]) is None for each in axes):
        raise unsupported("`squeeze` of a length that depends on cells", "name an `axis` of length 1")
    gone = [each for each in axes if (lengths.is_guarded(a.shape[each]) or concrete(a.shape[each]) == 1)]
    gone = [each for each in gone if lengths.is_fixed(a.shape[each], 1)]
    if axis is not None and len(gone) < len(axes):
        raise lengths.mismatch("cannot squeeze an axis whose length is not 1", a.shape)
    return a[tuple(0 if each in gone else slice(None) for each in range(a.ndim))]


@implements(np.atleast_1d)
def atleast_1d(a: Any) -> Any:
    return a if a.ndim else a[None]


@implements(np.atleast_2d)
def atleast_2d(a: Any) -> Any:
    return a[(None,) * (2 - a.ndim)] if a.ndim < 2 else a


@implements(np.broadcast_to, "fit")
def broadcast_to(array: Any, shape: Any) -> Tracer:
    x, shape = lift(array), shape_from(shape)
    while x.ndim > len(shape) and lengths.is_fixed(x.shape[0], 1):
        x = x[0]
    pairs = list(zip(x.shape[::-1], shape[::-1], strict=False))
    if x.ndim > len(shape) or not all(lengths.is_fixed(own, 1) or lengths.matches(own, to) for own, to in pairs):
        raise lengths.mismatch("cannot broadcast the first to the second", x.shape, shape)
    if x.ndim == len(shape) and all(own is to for own, to in pairs):
        return copy(x)
    # Multiplying by 1 changes no value, not even the sign of a zero.
    text = f"{x.row if len(shape) == 2 else x.column} * matrix(1, {counts(shape)})"
    return Tracer(current().assign(f"matrix({x.text}, {counts(shape)})" if x.ndim == 0 else text), shape, x.dtype)


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tracer:
    return broadcast_to(astype(fill_value, dtype or a.dtype), a.shape if shape is None else shape)


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Tracer:
    return full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Tracer:
    return full_like(a, 1, dtype, shape=shape)


# NumPy sends the next functions here when they are called with `like=` a traced value.
@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Tracer:
    return broadcast_to(astype(fill_value, dtype or lift(fill_value).dtype), shape)


FUNCTIONS[np.zeros] = FUNCTIONS[np.empty] = lambda shape, dtype=None: full(shape, 0.0, dtype)
FUNCTIONS[np.ones] = lambda shape, dtype=None, order="C": full(shape, 1.0, dtype)


@implements(np.array, np.asarray)
def array(object: Any, dtype: Any = None) -> Any:
    return astype(object, dtype or lift(object).dtype)


@implements(np.arange)
def arange(start: Any, stop: Any = None, *, dtype: Any = None) -> Any:
    if any(lift(end).dtype.kind == "f" for end in (start, stop) if end is not None):
        raise unsupported("`arange` of floats with `like=`")
    length = start if stop is None else stop - start
    positions = arange_of(length if lengths.source_of(length) else np.maximum(length, 0))
    positions = positions if stop is None else positions + start
    return positions if dtype is None else astype(positions, dtype)


@implements(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0) -> Tracer:
    parts = [ravel(lift(part)) if axis is None else lift(part) for part in arrays]
    first = parts[0]
    (axis,) = lengths.axes_of(axis or 0, first.ndim)
    if not all(
        part.ndim == first.ndim and (part.ndim == 1 or lengths.matches(part.shape[1 - axis], first.shape[1 - axis]))
        for part in parts
    ):
        raise lengths.mismatch("cannot concatenate", *(part.shape for part in parts))
    shape = list(first.shape)
    shape[axis] = sum((part.shape[axis] for part in parts[1:]), first.shape[axis])
    text = f"{('rbind', 'cbind')[axis]}({', '.join(part.column for part in parts)})"
    return emit(text, tuple(shape), np.result_type(*(part.dtype for part in parts)))


@implements(np.stack)
def stack(arrays: Any, axis: Any = 0) -> Tracer:
    return concatenate([expand_dims(lift(part), axis) for part in arrays], axis)


@implements(np.vstack)
def vstack(tup: Any) -> Tracer:
    return concatenate([atleast_2d(lift(part)) for part in tup])


@implements(np.hstack)
def hstack(tup: Any) -> Tracer:
    return concatenate([atleast_1d(lift(part)) for part in tup], -1)


@implements(np.column_stack)
def column_stack(tup: Any) -> Tracer:
    return concatenate([part if part.ndim == 2 else atleast_1d(part)[:, None] for part in map(lift, tup)], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Tracer:
    return concatenate([arr, values], axis)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    axes = lengths.axes_of(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else None) for each in range(m.ndim))]


FUNCTIONS[np.flipud], FUNCTIONS[np.fliplr] = (lambda m: flip(m, 0)), (lambda m: flip(m, 1))


@implements(np.diagonal, np.linalg.diagonal)
def diagonal(a: Any, offset: Any = 0) -> Tracer:
    a, offset = lift(a), concrete(offset)
    if a.ndim != 2:
        raise lengths.mismatch("a diagonal needs two dimensions", a.shape)
    if offset:
        a = a[:, offset:] if offset > 0 else a[-offset:]
    if known(a.shape[0]) != known(a.shape[1]):
        if None in map(known, a.shape):
            raise unsupported("a diagonal along a length that depends on cells")
        side = min(map(concrete, a.shape))
        a = a[:side, :side]
    return emit(f"dense(diag({a.text}))", a.shape[:1], a.dtype)


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    if v.ndim != 1:
        return diagonal(v, k)
    k, square = concrete(k), emit(f"dense(diag({v.column}))", v.shape * 2, v.dtype)
    return np.pad(square, [(0, k), (k, 0)] if k > 0 else [(-k, 0), (0, -k)]) if k else square


@implements(np.trace, np.linalg.trace)
def trace(a: Any, offset: Any = 0) -> Any:
    return np.sum(diagonal(a, offset))


def _triangle(m: Any, k: Any, relation: str) -> Tracer:
    m = lift(m)
    m = m if m.ndim == 2 else broadcast_to(m, m.shape[:1] * 2)
    current().is_wide |= not all(map(lengths.is_countable, m.shape))
    if any(lengths.is_fixed(length, 0) for length in m.shape):
        return copy(m)
    rows, cols = map(text_of, m.shape)
    return emit(f"ifelse(t(seq(1, {cols})) - seq(1, {rows}) {relation} {text_of(k)}, {m.text}, 0)", m.shape, m.dtype)


FUNCTIONS[np.tril] = lambda m, k=0: _triangle(m, k, "<=")
FUNCTIONS[np.triu] = lambda m, k=0: _triangle(m, k, ">=")
