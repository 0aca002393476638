"""Each library's arrays: how they reach an engine, and how a result becomes one of them."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from . import _host, _native
from ._arrays import Array
from ._errors import ArgumentError
from ._native import Engine, Matrix

DLPACK_DEVICES = {1: "cpu", 2: "cuda:{}", 3: "cpu", 13: "cuda:{}"}
DEFAULT_STREAM = 1
"""DLPack's number for the stream that engines work on."""
DTYPES = {*_host.FLOATS, "bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


class Operand:
    """An array that a call was given. This class is NumPy's, and those of other libraries derive from it."""

    rank: ClassVar[int] = 0
    """Results are of the kind that ranks highest among the operands."""
    sparse: str | None = None
    """If it is sparse, the class of SciPy's that it behaves like."""

    def __init__(self, value: Any, device: str = "cpu") -> None:
        self.value, self.device = value, device
        self.shape: tuple[int, ...] = tuple(value.shape)
        self.dtype_name: str = getattr(value.dtype, "name", None) or str(value.dtype).rpartition(".")[2]

    @property
    def dtype(self) -> np.dtype[Any]:
        return _host.traced_dtype(self.dtype_name)

    def matrix(self, engine: Engine) -> Matrix:
        """Its cells for one call."""
        return _host.dense_matrix(self.value, engine)

    def keep(self, engine: Engine, format: str) -> Matrix:
        """Its cells for as long as the matrix lives."""
        return self.matrix(engine)

    def shared(self, engine: Engine) -> Matrix | None:
        """A matrix over its own memory, if there can be one."""
        return engine.borrow_array(self.value)

    def stream(self) -> int:
        """The stream on which its library works now, if that must be ordered with a call's."""
        return 0

    def result(self, matrix: Matrix, engine: Engine, ndim: int, dtype: np.dtype[Any]) -> Any:
        """A result of this kind, on this operand's device."""
        if matrix.entries is not None and ndim == 2:
            return _host.read_sparse(matrix, dtype)
        array = _host.cast(on_host(matrix, engine, ndim), dtype)
        return array[()] if ndim == 0 else array


def on_host(result: Matrix, engine: Engine, ndim: int) -> NDArray[Any]:
    is_there = engine.device == "cpu" and result.entries is None
    return result.numpy(ndim) if is_there else _host.read_dense(result, ndim)


class SciPy(Operand):
    sparse = "csr_array"

    def matrix(self, engine: Engine) -> Matrix:
        return _host.sparse_matrix(self.value, engine)

    def keep(self, engine: Engine, format: str) -> Matrix:
        return _host.sparse_matrix(self.value, engine, format)


class SciPyMatrix(SciPy):
    """SciPy's older classes, whose `*` is the matrix product."""

    sparse = "csr_matrix"


class Pandas(Operand):
    rank = 1

    def __init__(self, value: Any) -> None:
        cells = value.to_numpy()
        types = list(value.dtypes) if value.ndim == 2 else [value.dtype]
        if cells.dtype == object and all(getattr(dtype, "kind", "O") in "biuf" for dtype in types):
            cells = value.to_numpy(np.float64, na_value=np.nan)
        super().__init__(cells)
        self.labels = value.axes

    @staticmethod
    def labelled(array: Any, labels: Sequence[Any]) -> Any:
        pandas = sys.modules["pandas"]
        if not isinstance(array, np.ndarray):
            return array
        return (pandas.Series if array.ndim == 1 else pandas.DataFrame)(array, *labels, copy=False)


class Kept(Operand):
    rank = 2

    def __init__(self, value: Array) -> None:
        super().__init__(value, value.device)
        self.sparse = "csr_array" if value.is_sparse else None

    def matrix(self, engine: Engine) -> Matrix:
        matrix: Matrix = self.value._on(engine)
        return matrix

    def shared(self, engine: Engine) -> Matrix | None:
        is_float = self.dtype_name == self.value._matrix.dtype
        return self.matrix(engine) if is_float and engine.device == self.device else None

    def result(self, matrix: Matrix, engine: Engine, ndim: int, dtype: np.dtype[Any]) -> Any:
        return Array(matrix, engine, ndim, dtype)


class DLPack(Operand):
    """Any array with DLPack. Its library may reuse memory on streams that we cannot see, so letting go of it waits."""

    rank = 3
    waits = True

    def __init__(self, value: Any) -> None:
        kind, number = value.__dlpack_device__()
        if kind not in DLPACK_DEVICES:
            raise ArgumentError(f"an array is on a device of DLPack's type {kind}, which is no CPU or NVIDIA GPU")
        super().__init__(value, DLPACK_DEVICES[kind].format(number))

    def namespace(self) -> Any:
        return self.value.__array_namespace__() if hasattr(self.value, "__array_namespace__") else None

    def capsule(self, value: Any) -> object:
        stream = None if self.device == "cpu" else DEFAULT_STREAM
        try:
            return value.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            return value.__dlpack__(stream=stream)

    def packed_floats(self) -> Any:
        """A contiguous copy on its device that an engine can read, or None if it must go through the host."""
        return None

    def to_host(self) -> NDArray[Any]:
        return np.from_dlpack(self.value, device=None if self.device == "cpu" else "cpu")

    def from_host(self, array: NDArray[Any]) -> Any:
        return self.namespace().asarray(array, device=self.value.device)

    def from_device(self, matrix: Matrix, engine: Engine, ndim: int, dtype: np.dtype[Any]) -> Any:
        floats = self.namespace().from_dlpack(Array(matrix, engine, ndim, np.dtype(matrix.dtype)))
        return floats if dtype == matrix.dtype else self.cast(floats, dtype)

    def cast(self, value: Any, dtype: np.dtype[Any]) -> Any:
        return self.namespace().astype(value, getattr(self.namespace(), dtype.name))

    def shared(self, engine: Engine) -> Matrix | None:
        is_readable = engine.device == self.device and self.dtype_name in _host.FLOATS
        return engine.borrow_capsule(self.capsule(self.value), self.waits) if is_readable else None

    def matrix(self, engine: Engine) -> Matrix:
        matrix = self.shared(engine)
        if not matrix and engine.device == self.device != "cpu" and (copy := self.packed_floats()) is not None:
            matrix = engine.borrow_capsule(self.capsule(copy), self.waits)
        return matrix or _host.dense_matrix(self.to_host(), engine)

    def keep(self, engine: Engine, format: str) -> Matrix:
        self.waits = True
        matrix = self.matrix(engine)
        if engine.device == self.device:
            engine.join(self.stream())
        return matrix

    def result(self, matrix: Matrix, engine: Engine, ndim: int, dtype: np.dtype[Any]) -> Any:
        if matrix.entries is not None and ndim == 2:
            return _host.read_sparse(matrix, dtype)
        if self.namespace() is None:
            return Array(matrix, engine, ndim, dtype)
        if engine.device == self.device and matrix.entries is None:
            return self.from_device(matrix, engine, ndim, dtype)
        return self.from_host(_host.cast(on_host(matrix, engine, ndim), dtype))


class Jax(DLPack):
    def namespace(self) -> Any:
        return sys.modules["jax"].numpy

    def to_host(self) -> NDArray[Any]:
        return np.asarray(self.value)

    def from_host(self, array: NDArray[Any]) -> Any:
        return sys.modules["jax"].device_put(array, self.value.device)

    def cast(self, value: Any, dtype: np.dtype[Any]) -> Any:
        return value.astype(sys.modules["jax"].dtypes.canonicalize_dtype(dtype))

    def result(self, matrix: Matrix, engine: Engine, ndim: int, dtype: np.dtype[Any]) -> Any:
        if matrix.entries is None and sys.modules["jax"].dtypes.canonicalize_dtype(matrix.dtype) != matrix.dtype:
            # JAX has been told to hold no float64.
            return self.from_host(_host.cast(on_host(matrix, engine, ndim), dtype))
        return super().result(matrix, engine, ndim, dtype)


class CuPy(DLPack):
    waits = False

    def namespace(self) -> Any:
        return sys.modules["cupy"]

    def stream(self) -> int:
        return int(self.namespace().cuda.get_current_stream(self.value.device.id).ptr)

    def packed_floats(self) -> Any:
        return self.value.astype(_host.float_name(self.dtype_name), order="C")

    def to_host(self) -> NDArray[Any]:
        return np.asarray(self.value.get())

    def from_host(self, array: NDArray[Any]) -> Any:
        with self.value.device:
            return self.namespace().asarray(array)

    def cast(self, value: Any, dtype: np.dtype[Any]) -> Any:
        return value.astype(dtype)


class Torch(DLPack):
    rank = 4
    waits = False

    def __init__(self, value: Any) -> None:
        if value.layout != self.namespace().strided:
            raise ArgumentError("a sparse tensor cannot be read: give a SciPy array, or one kept by `asarray`")
        super().__init__(value.detach().resolve_neg())

    def namespace(self) -> Any:
        return sys.modules["torch"]

    def stream(self) -> int:
        return 0 if self.device == "cpu" else int(self.namespace().cuda.current_stream(self.value.device).cuda_stream)

    def capsule(self, value: Any) -> object:
        return self.namespace().utils.dlpack.to_dlpack(value)

    def packed_floats(self) -> Any:
        return self.cast(self.value, np.dtype(_host.float_name(self.dtype_name))).contiguous()

    def to_host(self) -> NDArray[Any]:
        return np.asarray(self.cast(self.value, self.dtype).cpu().numpy())

    def from_host(self, array: NDArray[Any]) -> Any:
        return self.namespace().from_numpy(array).to(self.value.device)

    def from_device(self, matrix: Matrix, engine: Engine, ndim: int, dtype: np.dtype[Any]) -> Any:
        return self.cast(self.namespace().from_dlpack(matrix.dlpack(ndim, False, self.stream(), True)), dtype)

    def cast(self, value: Any, dtype: np.dtype[Any]) -> Any:
        return cast_tensor(value, dtype)


def cast_tensor(tensor: Any, dtype: np.dtype[Any]) -> Any:
    return tensor.to(_tensor_dtype(dtype))


@cache
def _tensor_dtype(dtype: np.dtype[Any]) -> Any:
    return getattr(sys.modules["torch"], dtype.name)


@cache
def torch_library() -> _native.Library:
    """What the native warm call needs of PyTorch. Its private functions are several times faster than the public."""
    torch = sys.modules["torch"]
    return _native.Library(
        [torch.Tensor, torch.nn.Parameter],
        torch.utils.dlpack.to_dlpack,
        getattr(torch._C, "_from_dlpack", torch.from_dlpack),
        getattr(torch._C, "_cuda_getCurrentRawStream", lambda number: torch.cuda.current_stream(number).cuda_stream),
    )


KINDS: list[tuple[str, str, type[Operand]]] = [
    ("torch", "Tensor", Torch),
    ("cupy", "ndarray", CuPy),
    ("jax", "Array", Jax),
    ("pandas", "DataFrame", Pandas),
    ("pandas", "Series", Pandas),
    ("scipy.sparse", "spmatrix", SciPyMatrix),
    ("scipy.sparse", "sparray", SciPy),
]


def _recognise(value: Any, name: str) -> Operand | None:
    if isinstance(value, np.ndarray):
        if isinstance(value, np.matrix) or hasattr(value, "mask"):
            raise ArgumentError(f"`{name}` is a {type(value).__name__}, whose operators differ: give a plain array")
        return Operand(np.asarray(value))
    if isinstance(value, Array):
        return Kept(value)
    for module, class_name, kind in KINDS:
        # A library that nobody has imported has made no arrays.
        if isinstance(value, getattr(sys.modules.get(module), class_name, ())):
            return kind(value)
    if hasattr(value, "__dlpack__") and not isinstance(value, type):
        return DLPack(value) if hasattr(value, "shape") and hasattr(value, "dtype") else Operand(np.from_dlpack(value))
    return None


def describe(value: Any, name: str) -> Operand | None:
    """The operand for an array, or None for any other value."""
    operand = _recognise(value, name)
    if operand and len(operand.shape) > 2:
        raise ArgumentError(f"`{name}` has {len(operand.shape)} dimensions, and the most is 2")
    if operand and operand.dtype_name not in DTYPES:
        raise ArgumentError(f"`{name}` holds {operand.dtype_name}, but only floats, integers and booleans can be read")
    return operand


def operand_of(value: Any, name: str) -> Operand:
    """The operand for an array, or for what NumPy makes one of."""
    operand = describe(value, name) or describe(np.asarray(value), name)
    assert operand
    return operand


NO_OPERAND = Operand(np.empty(()))


def leader(operands: Sequence[Operand]) -> Operand:
    """The operand whose kind the results take."""
    return max(operands, key=lambda operand: (operand.rank, operand.device != "cpu"), default=NO_OPERAND)


def device_of(operands: Sequence[Operand]) -> str:
    gpus = sorted({operand.device for operand in operands} - {"cpu"})
    if len(gpus) > 1:
        raise ArgumentError(f"the arrays are on {' and '.join(gpus)}: choose one with `device=`")
    return gpus[0] if gpus else "cpu"


def is_single(operands: Sequence[Operand]) -> bool:
    """Whether NumPy would compute with all of them in float32 or less."""
    dtypes = [operand.dtype for operand in operands]
    return any(dtype.kind == "f" for dtype in dtypes) and all(map(_host.is_narrow, dtypes))


class Ordered:
    """Puts the engine's work within a `with` block between the earlier and the later work of the operands' streams."""

    def __init__(self, engine: Engine, operands: Sequence[Operand]) -> None:
        self.engine = engine
        self.streams = {operand.stream() for operand in operands if operand.device == engine.device} - {0}

    def __enter__(self) -> None:
        for stream in self.streams:
            self.engine.join(stream)

    def __exit__(self, *_: object) -> None:
        self.__enter__()
