"""Values of three dimensions, as in `X[:, None] - Y`, which exist only until they are reduced.

Each is a function from a position on the last axis to a matrix, its slab. Squared distances and inner products over
that axis become the engine's own operations, and anything else is written out slab by slab.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np

from . import lengths
from .indexing import WHOLE, is_whole
from .record import unsupported
from .structure import broadcast_to, copy
from .values import Length, Traced, Tracer, concrete, emit, implements, known, lift

MAX_DEPTH = 256
"""The most slabs that are written out."""
FOLDS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


def _depth(length: Length) -> Any:
    if known(length) is None:
        raise unsupported("pairwise work over a length that depends on cells")
    return concrete(length)


class Cube(Traced):
    """`name` and `operands` say how it was made. The names `0`, `1` and `2` are for a matrix with that axis new."""

    def __init__(
        self, shape: tuple[Length, ...], dtype: Any, slab: Callable[[int], Any], name: str, operands: Sequence[Any]
    ) -> None:
        self.shape, self.dtype, self.slab, self.name, self.operands = shape, dtype, cache(slab), name, operands

    def index(self, items: Sequence[Any]) -> Any:
        if len(items) != 3 or not all(map(is_whole, items[:2])) or not isinstance(items[2], int | np.integer):
            raise unsupported("this key in three dimensions", "only `[..., k]` is")
        return broadcast_to(self.slab(range(concrete(self.shape[2]))[items[2]]), self.shape[:2])

    def slabs(self) -> list[Any]:
        depth = _depth(self.shape[2])
        if not 0 < depth <= MAX_DEPTH:
            advice = f"beyond {MAX_DEPTH}, only sums of squared differences and of products are"
            raise unsupported(f"this pairwise work over a last axis of {depth}", advice)
        return [broadcast_to(self.slab(position), self.shape[:2]) for position in range(depth)]

    def _sides(self, name: str) -> tuple[Tracer, Tracer] | None:
        """The matrices X and Y, if this is that operation on `X[:, None]` and `Y`, in either order."""
        sides = {each.name: each.operands[0] for each in self.operands if isinstance(each, Cube)}
        if self.name != name or set(sides) != {"0", "1"} or self.dtype.kind != "f":
            return None
        widths = [side.shape[1] for side in sides.values()]
        is_stretched = any(lengths.is_fixed(width, 1) for width in widths) or known(widths[0]) != known(widths[1])
        return None if is_stretched else (sides["1"], sides["0"])

    def _closed_sum(self) -> Tracer | None:
        if sides := self._sides("multiply"):
            return emit(f"{sides[0].text} %*% t({sides[1].text})", self.shape[:2], self.dtype)
        base, other = self.operands[0], self.operands[-1]
        is_square = self.name == "square" or (self.name == "multiply" and base is other)
        is_square |= self.name == "power" and isinstance(other, int | float) and bool(other == 2)
        if is_square and isinstance(base, Cube) and (sides := base._sides("subtract")):
            return emit(f"sqDist({sides[0].text}, {sides[1].text})", self.shape[:2], self.dtype)
        return None

    def reduce(self, name: str, axis: Any, keepdims: Any) -> Any:
        axes = lengths.axes_of(axis, 3)
        if name == "mean":
            total = self if self.dtype.kind == "f" else self.astype(float)
            return reduce(lambda mean, axis: mean / self.shape[axis], axes, total.reduce("sum", axes, keepdims))
        function = getattr(np, name)
        result: Any
        if 2 not in axes:
            result = np.stack([function(slab, axes) for slab in self.slabs()], -1)
        else:
            result = self._closed_sum() if name == "sum" else None
            if result is None:
                dtype = function(np.zeros(1, self.dtype)).dtype
                result = reduce(FOLDS[name], [slab.astype(dtype) for slab in self.slabs()])
            result = function(result, axes[:-1]) if axes[:-1] else result
        return result[tuple(None if axis in axes else WHOLE for axis in range(3))] if keepdims else result


@implements("spread")
def spread(x: Tracer, items: Sequence[Any]) -> Cube:
    """`x[items]`, where those are three of None and `:`."""
    if len(items) > 3:
        raise unsupported(f"an array of {len(items)} dimensions")
    if x.ndim < 2:
        new = next(axis for axis, item in enumerate(items) if item is None)
        return spread(
            x[tuple(item for axis, item in enumerate(items) if axis != new)],
            [*[WHOLE] * new, None, *[WHOLE] * (2 - new)],
        )
    x, new = copy(x), list(items).index(None)

    def slab(position: int) -> Any:
        if new == 2:
            return x
        column = x[:, 0 if _depth(x.shape[1]) == 1 else position]
        return column[:, None] if new == 1 else column[None]

    return Cube((*x.shape[:new], 1, *x.shape[new:]), x.dtype, slab, str(new), [x])


@implements("pairwise")
def combine(name: str, function: Callable[..., Any], inputs: Sequence[Any]) -> Cube:
    """A cellwise function of operands of which some have three dimensions."""
    operands = []
    for each in inputs:
        is_number = not isinstance(each, list | tuple) and getattr(each, "ndim", 0) == 0
        if not isinstance(each, Cube) and not is_number:
            x = lift(each)
            each = spread(x, [None] * (3 - x.ndim) + [WHOLE] * x.ndim)
        operands.append(each)
    shape = lengths.broadcast(*(each.shape for each in operands if isinstance(each, Cube)))

    def slab(position: int) -> Any:
        return function(*(each.slab(position) if isinstance(each, Cube) else each for each in operands))

    # Nothing reads this value, so the engine drops it. It is made for its type.
    sample = function(*(Tracer("0", (), each.dtype) if isinstance(each, Cube) else each for each in operands))
    return Cube(shape, sample.dtype, slab, name, operands)
