"""Reading by keys. NumPy counts positions from 0, and the script from 1."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import lengths
from .record import current, failure, unsupported
from .structure import arange_of, reshape
from .ufuncs import astype, cellwise
from .values import FUNCTIONS, Length, Number, Traced, Tracer, concrete, count, emit, implements, known, lift, text_of

WHOLE = slice(None)
MAX_SCANNED = 1024
"""The widest rows from which one cell is picked by comparing positions, which fuses with the work on those rows."""


@dataclass
class Selection:
    """What a key takes along one axis."""

    length: Length | None
    """None if the axis goes."""
    form: str = "{}"
    """Takes those rows of a matrix."""
    ends: tuple[str, str] | None = None
    """The first and the last position, if they are a run."""
    is_view: bool = True

    def of(self, matrix: str, axis: int) -> str:
        if self.form == "{}":
            return matrix
        if axis == 1 and self.form.endswith(", ]"):
            return f"{matrix}[, {self.form[3:-3]}]"
        return self.form.format(matrix) if axis == 0 else f"t({self.form.format(f't({matrix})')})"


def _run(first: Length, stop: Length, length: Length | None) -> Selection:
    ends = text_of(first + 1), text_of(stop)
    return Selection(length, f"{{}}[{ends[0]}:{ends[1]}, ]", ends)


def _weak(form: str, value: Any, *operands: Length) -> Length:
    """A function of lengths, with its value in this call."""
    text = form.format(*map(text_of, operands))
    if any(known(each) is None for each in operands):
        return count(text)
    sources = frozenset().union(*(each.sources for each in operands if isinstance(each, Number)))
    return Number(current().assign(text), int(value(*map(known, operands))), sources)


def _clamped(bound: Length, length: Length) -> Length:
    def value(bound: int, length: int) -> int:
        return max(bound + length, 0) if bound < 0 else min(bound, length)

    return _weak("ifelse({0} < 0, max({0} + {1}, 0), min({0}, {1}))", value, bound, length)


def _slice(key: slice, length: Length) -> Selection:
    start, stop, step = key.start, key.stop, 1 if key.step is None else operator.index(key.step)
    if any(bound is not None and lift(bound).dtype.kind == "f" for bound in (start, stop)):
        raise failure("the bounds of a slice must be integers")
    if start is None and stop is None and step in (1, -1):
        whole = Selection(length, "{}", ("1", text_of(length)))
        return whole if step == 1 else Selection(lengths.reordered(length), "rev({})")
    is_literal = not isinstance(start, Traced) and not isinstance(stop, Traced)
    if step == 1 and is_literal and getattr(length, "offset", None) is not None:
        start = int(start or 0)
        # With room for both bounds and two cells more, no bound is clamped and the result has not just 1 cell.
        from_end = start < 0, stop is None or stop < 0
        if lengths.at_least(length, abs(start) + abs(stop or 0) + 2) and from_end != (True, False):
            last = stop if not from_end[1] else length + (stop or 0)
            size = lengths.shortened(length, start - (stop or 0)) if from_end == (False, True) else (stop or 0) - start
            if known(size) > 0:
                return _run(length + start if start < 0 else start, last, size)
    elif (step == 1 and (isinstance(length, Tracer) or not is_literal)) or (step > 0 and known(length) is None):
        first, last = (
            _clamped(0 if start is None else start, length),
            _clamped(length if stop is None else stop, length),
        )
        size = last - first
        if known(length) is None:
            # A range may not be empty, and a gather may.
            size = count(f"max(ceil({text_of(size)} / {step}), 0)")
            form = f"{{}}[{arange_of(size).text} * {step} + {text_of(first)} + 1, ]"
            return Selection(size, form)
        if known(size) is None or known(size) > 0:
            return _run(first, last, size)
    if known(length) is None:
        raise unsupported("this step along a length that depends on cells")
    taken = range(concrete(length))[concrete(start) : concrete(stop) : step]
    if not taken:
        return Selection(0, "{}[matrix(1, 0, 1), ]")
    if step == 1 or len(taken) == 1:
        return _run(taken[0], taken[0] + len(taken), len(taken))
    return Selection(len(taken), f"{{}}[seq({taken[0] + 1}, {taken[-1] + 1}, {step}), ]")


def from_start(index: Tracer, length: Length) -> str:
    if not index.is_weak:
        current().is_wide |= not lengths.is_countable(length)
    return f"ifelse({index.column} < 0, {index.column} + {text_of(length)}, {index.column})"


def select(key: Any, length: Length) -> Selection:
    if isinstance(key, slice):
        return _slice(key, length)
    index = lift(key)
    if index.dtype.kind == "f" or index.ndim > 1:
        raise unsupported(f"an index of {index.dtype} in {index.ndim} dimensions")
    if index.dtype == bool:
        if not lengths.matches(index.shape[0], length):
            raise lengths.mismatch("a mask does not match its axis", index.shape, (length,))
        current().is_wide |= not lengths.is_countable(length)
        form = f'removeEmpty(target={{}}, margin="rows", select={index.column})'
        return Selection(count(f"sum({index.column})"), form, is_view=False)
    if isinstance(index, Number) and known(length) is not None and not -known(length) <= index.value < known(length):
        raise failure(f"the index {index.value} is out of bounds for a length of {known(length)}", IndexError)
    if isinstance(index, Number) and not index.sources:
        position = text_of(index.value + 1 if index.value >= 0 else length + (index.value + 1))
    else:
        position = current().assign(f"{from_start(index, length)} + 1")
    if index.ndim == 0:
        return Selection(None, f"{{}}[{position}, ]", (position, position))
    return Selection(lengths.reordered(index.shape[0]), f"{{}}[{position}, ]", is_view=False)


def as_index(item: Any) -> Any:
    """Any sequence of positions, such as a range, as an array."""
    if isinstance(item, Traced) or not hasattr(item, "__len__"):
        return item
    return lift(item if hasattr(item, "dtype") or len(item) else np.zeros(0, int))


def expanded(key: Any, ndim: int) -> list[Any]:
    """A key with an item for each axis, and None for each new one."""
    items = list(map(as_index, key if isinstance(key, tuple) else [key]))
    if any(isinstance(item, bool | np.bool) for item in items):
        raise unsupported("an index of bool in 0 dimensions")
    missing = ndim - sum(item is not None and item is not Ellipsis for item in items)
    if missing < 0:
        raise failure(f"too many indices for an array of {ndim} dimensions", IndexError)
    at = next((at for at, item in enumerate(items) if item is Ellipsis), len(items))
    return [*items[:at], *[WHOLE] * missing, *items[at + 1 :]]


def is_whole(item: Any) -> bool:
    return isinstance(item, slice) and item.start is None and item.stop is None and item.step is None


def is_array(item: Any) -> bool:
    return getattr(item, "ndim", 0) > 0


def flat_positions(x: Any, rows: Any, cols: Any) -> Tracer:
    """For positions from 0 along both axes, those in the raveled array."""
    current().is_wide = True
    return cellwise(f"{{0}} * {text_of(x.shape[1])} + {{1}}", [lift(rows), lift(cols)], "int64")


def _cells(x: Any, rows: Any, cols: Any) -> Any:
    """The cell of each pair of positions."""
    rows, cols = (
        arange_of(length)[each] if each.dtype == bool and each.ndim == 1 else each
        for each, length in zip((rows, cols), x.shape, strict=True)
    )
    if rows.dtype.kind not in "iu" or cols.dtype.kind not in "iu":
        raise unsupported("indexing both axes by arrays that are not of integers")
    # This gather checks the range of the columns.
    cols = arange_of(x.shape[1])[cols]
    if rows.ndim == cols.ndim == 1 and not x.sparse and 0 < (known(x.shape[1]) or 0) <= MAX_SCANNED:
        shape, every = lengths.broadcast(rows.shape, cols.shape), arange_of(concrete(x.shape[1]))
        return emit(f"rowSums(ifelse({every.row} == {cols.column}, {x[rows].text}, 0))", shape, x.dtype)
    return np.ravel(x)[flat_positions(x, arange_of(x.shape[0])[rows], cols)]


@implements(operator.getitem)
def getitem(x: Any, key: Any) -> Any:
    if x.ndim == 3:
        return x.index(expanded(key, 3))
    key = key if isinstance(key, tuple) else as_index(key)
    if getattr(key, "ndim", 0) == 2:
        index = lift(key)
        if index.dtype == bool:
            if x.ndim != 2 or not all(map(lengths.matches, x.shape, index.shape)):
                raise lengths.mismatch("a mask does not match its array", index.shape, x.shape)
            return np.ravel(x)[np.ravel(index)]
        if index.dtype.kind in "iu" and x.ndim == 1:
            return np.copy(reshape(x[np.ravel(index)], index.shape))
    items = expanded(key, x.ndim)
    keys = [item for item in items if item is not None]
    if len(keys) == 2 and all(map(is_array, keys)):
        if len(items) > 2:
            raise unsupported("a new axis beside two arrays of positions")
        return _cells(x, lift(keys[0]), lift(keys[1]))
    selections = [select(item, length) for item, length in zip(keys, x.shape, strict=True)]
    if x.first_columns and len(items) == 2 and isinstance(columns := keys[1], slice) and columns.step is None:
        bounds = 0 if columns.start is None else columns.start, columns.stop
        start, stop = (None if known(bound) is None else concrete(bound) for bound in bounds)
        if start is not None and stop is not None and 0 <= start < stop and lengths.at_least(x.shape[1], stop):
            first = x.first_columns(stop)[keys[0], start or None :]
            return first if is_array(keys[0]) else x.viewed_as(first.text, first.shape, is_row=first.is_row, key=key)
    text = x.text
    # The axis of the script's matrix that each kept axis lies along.
    kept = []
    for axis, selection in enumerate(selections):
        text = selection.of(text, axis + x.is_row)
        if selection.length is not None:
            kept.append(axis + x.is_row)
    text = text if text == x.text else current().assign(text)
    along = iter(selections)
    axes = [None if item is None else next(along) for item in items]
    axes = [axis for axis in axes if axis is None or axis.length is not None]
    shape = tuple(1 if axis is None else axis.length for axis in axes)
    if len(shape) > 2:
        flat = Tracer(text, tuple(axis.length for axis in axes if axis), x.dtype, is_row=kept == [1])
        return FUNCTIONS["spread"](flat, [WHOLE if axis else None for axis in axes])
    if len(shape) == 2 and len(kept) == 1 and axes[kept[0]] is None:
        text = f"t({text})"
    if all(selection.is_view for selection in selections):
        return x.viewed_as(text, shape, is_row=kept == [1], key=key if len(keys) == len(items) else None)
    result = Tracer(text, shape, x.dtype, is_row=kept == [1])
    result.is_position, result.sparse = x.is_position, x.sparse
    return result


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None) -> Any:
    a = np.ravel(lift(a)) if axis is None else lift(a)
    return np.copy(a[(WHOLE,) * lengths.axes_of(axis, a.ndim)[0] + (indices,)])


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    x, indices = lift(arr), lift(indices)
    if axis is None or x.ndim == 1:
        return take(x, indices)
    if lengths.axes_of(axis, 2) == (0,):
        return np.copy(take_along_axis(x.T, indices.T, 1).T)
    rows = arange_of(x.shape[0])
    if lengths.is_fixed(indices.shape[1], 1):
        return np.copy(_cells(x, rows, indices[:, 0])[:, None])
    return _cells(x, rows[:, None], indices)


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    mask = astype(np.ravel(a), bool)
    return arange_of(mask.shape[0])[mask]
