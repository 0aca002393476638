"""Arrays that stay on a device between calls."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _host
from ._engines import engine_for
from ._errors import ArgumentError
from ._native import Engine, Matrix

DLPACK_CPU, DLPACK_CUDA = 1, 2


class Array:
    """A dense or sparse array on a device. `asarray` makes one, and calls that are given one return them.

    `numpy.asarray` copies it to the host, and `from_dlpack` of another library shares its memory.
    """

    def __init__(self, matrix: Matrix, engine: Engine, ndim: int, dtype: np.dtype[Any]) -> None:
        self._matrix, self._engine, self._ndim, self._dtype = matrix, engine, ndim, dtype
        # A call takes an array of one dimension as a column.
        if ndim == 1 and matrix.shape[1] != 1:
            self._matrix = matrix.transposed()
        self._copies = {engine: self._matrix}

    @cached_property
    def _warm(self) -> tuple[Matrix, str]:
        """What a warm call reads."""
        return self._matrix, f"{self._dtype.char} {self._ndim} {self.is_sparse} {id(self._engine)}"

    @property
    def shape(self) -> tuple[int, ...]:
        return _host.shape_of(self._matrix, self._ndim)

    @property
    def ndim(self) -> int:
        return self._ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def device(self) -> str:
        """`cpu` or `cuda:N`."""
        return self._engine.device

    @property
    def is_sparse(self) -> bool:
        return self._matrix.entries is not None

    def to_scipy(self) -> Any:
        """A copy of a sparse array on the host, as a `csr_array`."""
        if not self.is_sparse:
            raise ArgumentError("the array is dense: read it with `numpy.asarray`")
        return _host.read_sparse(self._matrix, self._dtype)

    def _on(self, engine: Engine) -> Matrix:
        if engine not in self._copies:
            if self.is_sparse:
                self._copies[engine] = _host.sparse_matrix(self.to_scipy(), engine)
            elif shared := engine.borrow_matrix(self._matrix):
                self._copies[engine] = shared
            else:
                # Dense cells may be changed through DLPack, so a copy is not kept.
                return _host.dense_matrix(_host.read_dense(self._matrix, 2), engine)
        return self._copies[engine]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("`numpy.asarray` copies the cells; `numpy.from_dlpack` shares those on the CPU")
        return np.asarray(_host.cast(_host.read_dense(self._matrix, self._ndim), self._dtype), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DLPACK_CPU, 0) if self.device == "cpu" else (DLPACK_CUDA, int(self.device.removeprefix("cuda:")))

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("an array is only shared, on its own device; `numpy.asarray` copies it")
        if _host.traced_dtype(self._matrix.dtype) != self._dtype:
            raise BufferError(f"cells of {self._dtype} are kept as {self._matrix.dtype}: use `numpy.asarray`")
        is_versioned = max_version is not None and max_version[0] >= 1
        # -1 asks for no ordering.
        return self._matrix.dlpack(self._ndim, is_versioned, max(stream or 0, 0), False)

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __int__(self) -> int:
        return int(np.asarray(self))

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __repr__(self) -> str:
        entries = f", entries={self._matrix.entries}" if self.is_sparse else ""
        return f"fuselage.Array(shape={self.shape}, dtype={self._dtype}, device={self.device!r}{entries})"


def asarray(x: Any, device: str | None = None, *, format: str = "auto") -> Array:
    """Keeps a dense or sparse array on a device, so that calls need not copy or analyse it again.

    Args:
        x: Anything that a call takes as an array. Dense floats that are on the device already are shared.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one. The default is where `x` is.
        format: How a SciPy array is stored: `auto`, `csr`, `sell`, `bcsr` or `banded`.
    """
    from ._kinds import operand_of

    operand = operand_of(x, "x")
    engine = engine_for(device or operand.device, _host.is_narrow(operand.dtype))
    matrix = operand.keep(engine, format)
    return Array(matrix, engine, len(operand.shape), operand.dtype)
