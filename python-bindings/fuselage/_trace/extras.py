"""What the engine can do and NumPy has no traceable function for."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import reductions
from .record import current
from .structure import counts, shape_from
from .values import Traced, Tracer, emit, text_of


def logsumexp(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """`log(sum(exp(x), axis))`, without the overflow."""
    if isinstance(x, Traced):
        return reductions.logsumexp(x, axis, keepdims=keepdims)
    total = np.logaddexp.reduce(x, axis, keepdims=True)
    return total if keepdims else np.squeeze(total, axis)[()]


def stop_gradient(x: Any) -> Any:
    """`x`, with no derivative."""
    if not isinstance(x, Tracer):
        return x
    return Tracer(current().assign(f"detach({x.text})"), x.shape, x.dtype, is_row=x.is_row, is_weak=x.is_weak)


def _draw(shape: Any, seed: Any, dtype: DTypeLike, pdf: str) -> Any:
    shape = shape_from(shape)
    return emit(f'rand({counts(shape)}, pdf="{pdf}", seed={text_of(seed)})', shape, dtype)


def uniform(shape: Any, seed: int, dtype: DTypeLike = np.float64) -> Any:
    """Within a jitted function, random numbers between 0 and 1 that take no memory. Equal seeds give equal cells."""
    return _draw(shape, seed, dtype, "uniform")


def normal(shape: Any, seed: int, dtype: DTypeLike = np.float64) -> Any:
    """As `uniform`, from the standard normal distribution."""
    return _draw(shape, seed, dtype, "normal")
