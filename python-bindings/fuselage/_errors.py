"""The exceptions."""

from typing import Any

from numpy.linalg import LinAlgError


class Error(Exception):
    """The base of Fuselage's exceptions."""

    span: tuple[int, int] | None = None
    """The bytes of the script that are at fault, if any."""
    _reason = ""


class ScriptError(Error, ValueError):
    """A script or graph JSON is not a valid program."""


class ShapeError(Error, ValueError):
    """Shapes do not fit together, or a value such as an index does not fit its operation."""


class LimitError(Error, ValueError):
    """A program or a size is too large."""


class ArgumentError(Error, ValueError):
    """A name, an option or an array cannot be used."""


class TraceError(Error, TypeError):
    """A jitted function does something that cannot be compiled. The message has its line."""


class CompileError(Error, RuntimeError):
    """A kernel could not be compiled."""


class MissingLibraryError(Error, RuntimeError):
    """The driver, a GPU or one of NVIDIA's libraries is absent. The message has the remedy."""


class OutOfMemoryError(Error, MemoryError):
    """Memory ran out on the host or the device. Later calls may succeed."""


class DeviceError(Error, RuntimeError):
    """A call to the driver failed. Later calls may succeed."""


class FatalError(DeviceError):
    """The device cannot be used again in this process."""


class SolverError(Error, LinAlgError):
    """A matrix does not suit its solver: it is singular, not finite, or not symmetric and positive definite."""


class NotConvergedError(SolverError):
    """Conjugate gradients stopped after `iterations` at a relative `residual` above the tolerance."""

    iterations: int
    residual: float


_CLASSES: dict[str, type[Error]] = {
    "Script": ScriptError,
    "Shape": ShapeError,
    "Limit": LimitError,
    "Argument": ArgumentError,
    "Compile": CompileError,
    "MissingLibrary": MissingLibraryError,
    "OutOfMemory": OutOfMemoryError,
    "Device": DeviceError,
    "Fatal": FatalError,
    "Solver": SolverError,
    "NotConverged": NotConvergedError,
}


def from_native(kind: str, message: str, details: tuple[Any, ...]) -> Error:
    """The exception for a failure in the native module, which calls this."""
    error = _CLASSES.get(kind, Error)(message)
    if isinstance(error, NotConvergedError):
        error.iterations, error.residual = details
    elif details:
        error._reason, error.span = details
    return error
