"""Frames, and scripts that run over them."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from pyspark import StorageLevel
from pyspark.ml import linalg
from pyspark.ml.common import _java2py, _py2java
from pyspark.sql import DataFrame

from .._errors import ArgumentError, ShapeError
from ._jvm import context, java_class, strings, translated_errors


def _names(names: str | Sequence[str]) -> Any:
    return strings([names] if isinstance(names, str) else list(names))


class Frame:
    """Columns of a DataFrame as named matrices. Making it runs a job, which packs and caches them until it is closed.

    Args:
        data: The rows, which must be the same each time that Spark computes them.
        matrices: For each name in scripts, a column or several that stand side by side. They hold ML vectors, arrays of
            doubles or floats, numbers or booleans.
        keep: Columns that the DataFrames of results carry, such as keys.
        storage_level: How Spark caches the packed rows. The default is in memory and on disk.
        dense_from: The share of stored cells from which a matrix is dense in spite of its sparse vectors.
    """

    def __init__(
        self,
        data: DataFrame,
        matrices: Mapping[str, str | Sequence[str]],
        *,
        keep: str | Sequence[str] = (),
        storage_level: StorageLevel | None = None,
        dense_from: float | None = None,
    ) -> None:
        self._session = data.sparkSession
        with translated_errors():
            builder = java_class("Frame").of(data._jdf).keep(_names(keep))
            for name, columns in matrices.items():
                builder.matrix(name, _names(columns))
            if storage_level is not None:
                builder.storageLevel(context()._getJavaStorageLevel(storage_level))
            if dense_from is not None:
                builder.denseFrom(float(dense_from))
            self._java = builder.build()

    def shape(self, name: str) -> tuple[int, int]:
        """The rows and columns of one of its matrices."""
        with translated_errors():
            return self._java.rows(), self._java.cols(name)

    def close(self) -> None:
        """Frees the cached rows."""
        self._java.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _to_java(name: str, value: Any) -> Any:
    if isinstance(value, Real | np.bool):
        return float(value)
    if hasattr(value, "tocsc"):
        columns = value.tocsc(copy=True)
        columns.sum_duplicates()
        rows, cols = columns.shape
        value = linalg.SparseMatrix(rows, cols, columns.indptr, columns.indices, columns.data)
    elif not isinstance(value, linalg.Vector | linalg.Matrix):
        cells = np.asarray(value)
        if cells.dtype.kind not in "biuf":
            raise ArgumentError(f"the input `{name}` must hold real numbers, not {cells.dtype}")
        if cells.ndim > 2:
            raise ShapeError(f"the input `{name}` has {cells.ndim} dimensions, but a matrix has 2")
        rows, cols = (*cells.shape, 1, 1)[:2]
        value = linalg.DenseMatrix(rows, cols, cells.astype(np.float64).ravel(order="F"))
    return _py2java(context(), value)


class Program:
    """A compiled script, which `compile` makes. Call it with a frame and its other inputs, for a dict of its outputs.

    Those inputs are broadcast. Each is a number, an array, a sparse matrix of SciPy, or a vector or matrix of
    `pyspark.ml.linalg`; one dimension makes a column. Names that cannot be keywords go in a mapping after the frame.

    All outputs that have the frame's rows are one lazy DataFrame, with the kept columns and a column for each of them.
    Any other output is a NumPy array with two dimensions.
    """

    def __init__(self, java: Any) -> None:
        self._java = java

    def __call__(self, frame: Frame, inputs: Mapping[str, Any] | None = None, /, **named: Any) -> dict[str, Any]:
        if not isinstance(frame, Frame):
            raise ArgumentError(f"a script runs over a fuselage.spark.Frame, not a {type(frame).__name__}")
        given = {name: _to_java(name, value) for name, value in {**(inputs or {}), **named}.items()}
        with translated_errors():
            results = self._java.run(frame._java, given)
        return {
            name: DataFrame(results.rows(), frame._session)
            if results.hasRows(name)
            else _java2py(context(), results.matrix(name)).toArray().copy()
            for name in results.outputs()
        }


def compile(script: str, *, outputs: Sequence[str] | None = None) -> Program:
    """Parses a script, in the running session. `outputs` is as for `fuselage.compile`."""
    with translated_errors():
        return Program(java_class("SparkProgram").compile(script, _names(outputs or ())))


def run(script: str, frame: Frame, inputs: Mapping[str, Any] | None = None, /, **named: Any) -> dict[str, Any]:
    """Compiles a script and calls it. See `Program`."""
    return compile(script)(frame, inputs, **named)
