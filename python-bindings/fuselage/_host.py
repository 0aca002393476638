"""Moves NumPy and SciPy values to and from an engine."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import ArgumentError
from ._native import Engine, Matrix

FLOATS = ("float64", "float32", "float16", "bfloat16")
"""The types that an engine reads as they are."""
EXACT = 2**53
"""A float64 holds every whole number up to this."""


def traced_dtype(name: str) -> np.dtype[Any]:
    """NumPy has no bfloat16, so that counts as float32."""
    return np.dtype("float32" if name == "bfloat16" else name)


def is_narrow(dtype: np.dtype[Any]) -> bool:
    """Whether a float32 holds each value of the type."""
    return dtype.itemsize <= (4 if dtype.kind == "f" else 2)


def float_name(name: str) -> str:
    """The type in which an engine is given cells of another."""
    return "float32" if is_narrow(traced_dtype(name)) else "float64"


def as_floats(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind == "f" and array.dtype.isnative:
        return array
    if array.dtype.kind in "iu" and array.size and max(int(array.max()), -int(array.min())) > EXACT:
        raise ArgumentError("an array has an integer beyond 2^53, which would be rounded: convert it to float64 first")
    return array.astype(float_name(array.dtype.name))


def dense_matrix(array: NDArray[Any], engine: Engine) -> Matrix:
    """On the CPU it lies over the array, unless its type or strides need a copy."""
    array = as_floats(array)
    if engine.device == "cpu":
        return engine.borrow_array(array) or engine.upload(np.array(array, order="C"))
    return engine.upload(array if array.flags.forc and array.flags.aligned else np.array(array, order="C"))


def sparse_matrix(array: Any, engine: Engine, format: str = "auto") -> Matrix:
    rows = (array.reshape(-1, 1) if array.ndim == 1 else array).tocsr()
    index = np.uint32 if max(*rows.shape, rows.nnz) < 2**31 and rows.indices.itemsize == 4 else np.uint64
    values = np.ascontiguousarray(as_floats(rows.data[: rows.nnz]))
    return engine.csr(rows.shape, [values, rows.indices[: rows.nnz].astype(index), rows.indptr.astype(index)], format)


def shape_of(matrix: Matrix, ndim: int) -> tuple[int, ...]:
    rows, cols = matrix.shape
    return ((), (rows * cols,), (rows, cols))[ndim]


def cast(array: Any, dtype: np.dtype[Any]) -> Any:
    """A result in its type. An engine computes whole numbers as floats."""
    if dtype.kind in "iu" and array.size and not float(abs(array).max()) <= EXACT:
        raise OverflowError("an integer result is beyond 2^53 or undefined, so it cannot be given exactly")
    return array.astype(dtype, copy=False)


def read_dense(matrix: Matrix, ndim: int) -> NDArray[Any]:
    array = np.empty(matrix.shape, traced_dtype(matrix.dtype))
    matrix.read_into(array)
    return array.reshape(shape_of(matrix, ndim))


def read_sparse(matrix: Matrix, dtype: np.dtype[Any]) -> Any:
    from scipy.sparse import csr_array

    values, columns, starts = matrix.csr()
    index = np.int32 if max(*matrix.shape, len(values)) < 2**31 else np.int64
    # SciPy has no float16.
    values = cast(values, np.dtype("float32") if dtype == np.float16 else dtype)
    return csr_array((values, columns.astype(index), starts.astype(index)), shape=matrix.shape)
