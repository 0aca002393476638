"""Writing by keys. A write makes a new value, which the stand-in of the array then takes on."""

import operator
from typing import Any

import numpy as np

from . import lengths
from .indexing import WHOLE, as_index, expanded, flat_positions, from_start, is_array, is_whole, select
from .record import current, unsupported
from .structure import arange_of, broadcast_to, counts, ravel, reshape
from .ufuncs import astype, where
from .values import Tracer, emit, implements, known, lift, text_of


def _as_rows(x: Any, key: Any) -> tuple[Any, Tracer, tuple[Any, ...], bool]:
    """Any key as positions of rows: a matrix, the positions, the shape of `x[key]`, and whether `x` is transposed."""
    if getattr(key, "ndim", 0) == 2 and key.dtype == bool:
        mask = lift(key)
        if x.ndim != 2 or not all(map(lengths.matches, mask.shape, x.shape)):
            raise lengths.mismatch("a mask does not match its array", mask.shape, x.shape)
        return _as_rows(ravel(x), ravel(mask))
    items = expanded(key, x.ndim)
    if not x.ndim or any(item is None for item in items):
        raise unsupported("writing by this key")
    if x.ndim == 2 and is_whole(items[0]) and not is_whole(items[1]):
        turned, positions, shape, _ = _as_rows(x.T, items[1])
        return turned, positions, shape[::-1], True
    if x.ndim == 1 or is_whole(items[1]):
        positions = lift(arange_of(x.shape[0])[items[0]])
        return x, ravel(positions), positions.shape + x.shape[1:], False
    rows, cols = (arange_of(length)[item] for length, item in zip(x.shape, items, strict=True))
    if any(isinstance(item, slice) for item in items) and rows.ndim and cols.ndim:
        rows = rows[:, None]
    positions = flat_positions(x, rows, cols)
    return ravel(x), ravel(positions), positions.shape, False


def _can_repeat(key: Any) -> bool:
    items = map(as_index, key if isinstance(key, tuple) else [key])
    return any(is_array(item) and item.dtype != bool for item in items)


def _last_writes(positions: Any, cells: Any) -> tuple[Any, Any]:
    """Of the writes to one position NumPy keeps the last. The others become zeros, so that a sum does the same."""
    order = np.argsort(positions, stable=True)
    positions = positions[order]
    is_last = positions != np.roll(positions, -1)
    is_last |= arange_of(order.shape[0]) == order.shape[0] - 1
    return positions, where(is_last[:, None] if cells.ndim == 2 else is_last, cells[order], cells.dtype.type(0))


def _scattered(x: Tracer, key: Any, value: Tracer, *, adds: bool) -> Any:
    rows, positions, shape, is_turned = _as_rows(x, key)
    cells: Any = broadcast_to(value, shape)
    cells = cells.T if is_turned else cells
    cells = ravel(cells) if rows.ndim == 1 else cells[None] if cells.ndim == 1 else cells
    if value.ndim and not adds and _can_repeat(key):
        positions, cells = _last_writes(positions, cells)
    groups = f"{from_start(positions, rows.shape[0])} + 1, {text_of(rows.shape[0])}"
    sums: Any = emit(f"groupSums({cells.column}, {groups})", rows.shape, float if x.dtype.kind == "b" else x.dtype)
    if adds:
        result = rows + astype(sums, x.dtype)
    else:
        writes: Any = Tracer(
            current().assign(f"groupSums(matrix(1, {counts(positions.shape)}), {groups})"), rows.shape[:1], bool
        )
        result = where(
            writes[:, None] if rows.ndim == 2 else writes, astype(sums, x.dtype) if value.ndim else value, rows
        )
    return result.T if is_turned else reshape(result, x.shape) if result.ndim < x.ndim else result


@implements(operator.setitem)
def setitem(x: Any, key: Any, value: Any) -> None:
    x, value = lift(x), astype(value, x.dtype)
    key = key if isinstance(key, tuple) else as_index(key)
    if x.sparse:
        raise unsupported("writing to a sparse array")
    if getattr(key, "dtype", None) == np.dtype(bool) and key.ndim in (1, x.ndim) and value.ndim < 1 + x.ndim - key.ndim:
        mask: Any = lift(key)
        if not all(map(lengths.matches, mask.shape, x.shape)):
            raise lengths.mismatch("a mask does not match its array", mask.shape, x.shape)
        x.become(broadcast_to(where(mask if mask.ndim == x.ndim else mask[:, None], value, x), x.shape))
        return
    items = expanded(key, x.ndim)
    has_step = any(isinstance(item, slice) and item.step is not None and item.step != 1 for item in items)
    if not x.ndim or has_step or None in map(known, x.shape) or any(item is None or is_array(item) for item in items):
        x.become(_scattered(x, key, value, adds=False))
        return
    selections = [select(item, length) for item, length in zip(items, x.shape, strict=True)]
    shape = tuple(selection.length for selection in selections if selection.length is not None)
    block = broadcast_to(value, shape)
    if any(lengths.is_fixed(length, 0) for length in shape):
        return
    ends = [end for selection in selections for end in selection.ends or ()] + ["1", "1"]
    cells = block.row if x.ndim == 2 and selections[0].length is None else block.column
    text = current().assign(f"`[<-`({x.column}, {cells}, {', '.join(ends[:4])})")
    x.become(Tracer(text, x.shape, x.dtype))


@implements("add.at")
def add_at(a: Any, indices: Any, b: Any) -> None:
    if not isinstance(a, Tracer):
        raise unsupported("`add.at` on a NumPy array", "start from `np.zeros(shape, like=x)` of a traced `x`")
    a.become(_scattered(a, indices, astype(b, a.dtype), adds=True))


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim != 2 or np.ndim(val):
        raise unsupported("`fill_diagonal` of anything but one value and two dimensions")
    rows, cols = (arange_of(length).column for length in a.shape)
    a[WHOLE] = where(Tracer(current().assign(f"{rows} == t({cols})"), a.shape, bool), astype(val, a.dtype), a)
