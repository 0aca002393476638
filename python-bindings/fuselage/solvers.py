"""Conjugate gradients, LU, matrix powers and all-pairs products.

They take the same arrays as `jit`, run where those are unless `device` says otherwise, and return the same kind.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from . import _kinds, _native
from ._engines import engine_for
from ._errors import ArgumentError
from ._kinds import Operand, Ordered, Pandas
from ._native import Engine, Graph, Matrix
from ._scripts import Compiled

__all__ = ["Factors", "Solution", "cg", "lu", "pairs", "power"]

_PACK = Compiled(Graph.parse("y = x", None))


class Solution(NamedTuple):
    """What `cg` found. The residual is `|b - A x| / |b|`."""

    x: Any
    iterations: int
    residual: float


def _engine(device: str | None, *operands: Operand) -> Engine:
    return engine_for(device or _kinds.device_of(operands), _kinds.is_single(operands))


def _result(matrix: Matrix, engine: Engine, a: Operand, b: Operand) -> Any:
    """A solution shaped like `b`. Its rows stand for the columns of `a`."""
    leader = _kinds.leader([b, a])
    # Solvers may store a result by columns, which not every library takes.
    (packed,) = _PACK.run(engine, [("x", matrix)], ())
    x = leader.result(packed, engine, len(b.shape), np.dtype(packed.dtype))
    if isinstance(leader, Pandas):
        rows = a.labels[1] if isinstance(a, Pandas) else leader.labels[0]
        return Pandas.labelled(x, [rows, *(b.labels[1:] if isinstance(b, Pandas) else ())])
    return x


def cg(
    A: Any,
    b: Any,
    *,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    preconditioner: str = "none",
    device: str | None = None,
) -> Solution:
    """Solves `A x = b` for a dense or sparse `A` that is symmetric and positive definite.

    Args:
        tolerance: The relative residual to reach. The default is 1e-8, or 1e-4 in float32.
        max_iterations: The default is 10 for each row.
        preconditioner: `none`, `jacobi`, or `neumann:K` for a polynomial of degree K.

    Raises:
        NotConvergedError: The tolerance was not reached.
        SolverError: `A` is not finite, symmetric and positive definite.
    """
    if max_iterations is not None and max_iterations < 0:
        raise ArgumentError(f"`max_iterations` cannot be {max_iterations}")
    left, right = _kinds.operand_of(A, "A"), _kinds.operand_of(b, "b")
    engine = _engine(device, left, right)
    if tolerance is None:
        tolerance = 1e-4 if engine.is_single else 1e-8
    matrices = left.matrix(engine), right.matrix(engine)
    with Ordered(engine, [left, right]):
        x, iterations, residual = _native.cg(*matrices, preconditioner, tolerance, max_iterations)
    return Solution(_result(x, engine, left, right), iterations, residual)


class Factors:
    """The LU factors of a matrix, which `lu` makes. They stay on their device."""

    def __init__(self, a: Operand, engine: Engine, pivots: bool) -> None:
        self._a, self._engine, matrix = a, engine, a.matrix(engine)
        with Ordered(engine, [a]):
            self._factors = _native.Factors(matrix, pivots)

    def solve(self, b: Any) -> Any:
        """The solution of `A x = b` for one or more columns, in the precision of the factors."""
        right = _kinds.operand_of(b, "b")
        matrix = right.matrix(self._engine)
        with Ordered(self._engine, [right]):
            x = self._factors.solve(matrix)
        return _result(x, self._engine, self._a, right)

    def condition(self) -> float:
        """An estimate of the condition number in the 1-norm."""
        return self._factors.condition()


def lu(A: Any, *, pivots: bool = True, device: str | None = None) -> Factors:
    """Factorises a square matrix. Without `pivots` it must be diagonally dominant or positive definite.

    Raises:
        SolverError: `A` is singular or not finite.
    """
    a = _kinds.operand_of(A, "A")
    return Factors(a, _engine(device, a), pivots)


def power(A: Any, x: Any, exponent: int, *, device: str | None = None) -> Any:
    """`A` to the power `exponent` times `x`, by so many products."""
    if exponent < 0:
        raise ArgumentError(f"the exponent cannot be {exponent}")
    left, right = _kinds.operand_of(A, "A"), _kinds.operand_of(x, "x")
    engine = _engine(device, left, right)
    matrices = left.matrix(engine), right.matrix(engine)
    with Ordered(engine, [left, right]):
        product = _native.power(*matrices, exponent)
    return _result(product, engine, left, right)


def pairs(X: Any, *, cell: Literal["f32", "f16", "int8"] = "f32", device: str | None = None) -> Any:
    """`X @ X.T` as a NumPy array of float64, computed in blocks with cells of a narrow type."""
    vectors = _kinds.operand_of(X, "X")
    engine = _engine(device, vectors)
    matrix = vectors.matrix(engine)
    products = np.empty((matrix.shape[0],) * 2)
    with Ordered(engine, [vectors]):
        _native.pairs(matrix, cell, products)
    return products
