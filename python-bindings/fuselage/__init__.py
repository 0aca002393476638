"""Fused matrix operators for NumPy code, on NVIDIA GPUs and the CPU.

`jit` and `grad` compile NumPy functions, and `run` and `compile` take scripts. They accept NumPy, pandas, SciPy,
PyTorch, CuPy and JAX values, work where those are, and give back the same kind.
"""

from . import solvers
from ._arrays import Array, asarray
from ._engines import configure, release_memory, statistics, synchronize
from ._errors import (
    ArgumentError,
    CompileError,
    DeviceError,
    Error,
    FatalError,
    LimitError,
    MissingLibraryError,
    NotConvergedError,
    OutOfMemoryError,
    ScriptError,
    ShapeError,
    SolverError,
    TraceError,
)
from ._gradients import grad, value_and_grad
from ._jit import Function, jit
from ._native import __version__
from ._scripts import Program, compile, from_json, run
from ._trace.control import cond, fori_loop, while_loop
from ._trace.extras import logsumexp, normal, stop_gradient, uniform

__all__ = [
    "ArgumentError",
    "Array",
    "CompileError",
    "DeviceError",
    "Error",
    "FatalError",
    "Function",
    "LimitError",
    "MissingLibraryError",
    "NotConvergedError",
    "OutOfMemoryError",
    "Program",
    "ScriptError",
    "ShapeError",
    "SolverError",
    "TraceError",
    "__version__",
    "asarray",
    "compile",
    "cond",
    "configure",
    "fori_loop",
    "from_json",
    "grad",
    "jit",
    "logsumexp",
    "normal",
    "release_memory",
    "run",
    "solvers",
    "statistics",
    "stop_gradient",
    "synchronize",
    "uniform",
    "value_and_grad",
    "while_loop",
]
