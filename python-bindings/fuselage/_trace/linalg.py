"""Products, norms and factorisations."""

from collections import namedtuple
from typing import Any

import numpy as np

from . import lengths
from .precision import wrapped
from .record import unsupported
from .reductions import mean_type
from .ufuncs import astype
from .values import Tracer, concrete, emit, implements, lift

Eigen = namedtuple("Eigen", ["eigenvalues", "eigenvectors"])


@implements(np.matmul, np.linalg.matmul)
def matmul(a: Any, b: Any) -> Tracer:
    a, b = lift(a), lift(b)
    if not a.ndim or not b.ndim or not lengths.matches(a.shape[-1], b.shape[0]):
        raise lengths.mismatch("cannot multiply as matrices", a.shape, b.shape)
    if a.ndim == 2:
        text = f"{a.text} %*% {b.column}"
    else:
        text = f"t({b.text}) %*% {a.column}" if b.ndim == 2 else f"{a.row} %*% {b.column}"
    dtype = np.result_type(a.dtype, b.dtype)
    sparse = a.sparse if b.sparse and a.ndim == b.ndim == 2 else None
    text = f"sparse({text})" if sparse else text
    text = f"{text} != 0" if dtype.kind == "b" else wrapped(text, dtype, is_sparse=bool(sparse))
    product = emit(text, a.shape[:-1] + b.shape[1:], dtype)
    product.sparse = sparse
    return product


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = lift(a), lift(b)
    return matmul(a, b) if a.ndim and b.ndim else np.copy(a) * np.copy(b)


@implements(np.inner)
def inner(a: Any, b: Any) -> Any:
    return dot(a, lift(b).T)


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    return matmul(np.ravel(lift(a)), np.ravel(lift(b)))


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = lift(a), lift(b)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    first, second = "ab"[: a.ndim], list("cd"[: b.ndim])
    for one, other in zip(left, right, strict=True):
        second[other] = first[one]
    return einsum(f"{first},{''.join(second)}", a, b)


@implements(np.outer, np.linalg.outer)
def outer(a: Any, b: Any) -> Any:
    return np.ravel(lift(a))[:, None] * np.ravel(lift(b))


def _arranged(x: Any, letters: str, order: str) -> Any:
    """An operand with its axes in an order, and a new one for each letter that it lacks."""
    x = x.T if len(letters) == 2 and order.index(letters[0]) > order.index(letters[1]) else x
    return x[tuple(slice(None) if letter in letters else None for letter in order)]


def _summed(x: Any, letters: str, needed: str) -> tuple[Any, str]:
    if len(letters) == 2 and letters[0] == letters[1]:
        x, letters = np.diagonal(x), letters[0]
    axes = tuple(axis for axis, letter in enumerate(letters) if letter not in needed)
    return np.sum(x, axes) if axes else x, "".join(letter for letter in letters if letter in needed)


@implements(np.einsum)
def einsum(subscripts: Any, *operands: Any, optimize: Any = None) -> Any:
    if not isinstance(subscripts, str) or "." in subscripts:
        raise unsupported("`einsum` with an ellipsis or with lists of axes")
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    output = (
        output if arrow else "".join(sorted(letter for letter in inputs if letter != "," and inputs.count(letter) == 1))
    )
    terms, arrays = inputs.split(","), [lift(operand) for operand in operands]
    if [len(term) for term in terms] != [array.ndim for array in arrays] or not set(output) <= set(inputs):
        raise lengths.mismatch(f"`{subscripts}` does not fit its operands", *(array.shape for array in arrays))
    dtype = np.result_type(*(array.dtype for array in arrays))
    x, letters = _summed(arrays[0], terms[0], output + "".join(terms[1:]))
    for at in range(1, len(terms)):
        needed = output + "".join(terms[at + 1 :])
        y, others = _summed(arrays[at], terms[at], needed + letters)
        shared = [letter for letter in letters if letter in others]
        if len(shared) == 1 and shared[0] not in needed:
            x = matmul(x if letters[-1] == shared[0] else x.T, y if others[0] == shared[0] else y.T)
            letters = (letters + others).replace(shared[0], "")
        elif len(order := "".join(dict.fromkeys(letters + others))) <= 2:
            x, letters = _summed(_arranged(x, letters, order) * _arranged(y, others, order), order, needed)
        else:
            raise unsupported(f"`einsum` of `{subscripts}`", "taken from the left, it has a value of three dimensions")
    return astype(_arranged(x, letters, output), dtype)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x, ord, axes = x if x.dtype.kind == "f" else astype(x, float), concrete(ord), lengths.axes_of(axis, x.ndim)
    if ord is None or ord == (2 if len(axes) == 1 else "fro"):
        return np.sqrt(np.sum(np.square(x), axis, keepdims=keepdims))
    if len(axes) == 1 and ord in (np.inf, -np.inf):
        return (np.max if ord > 0 else np.min)(abs(x), axis, keepdims=keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        total = np.sum(astype(x != 0, x.dtype) if ord == 0 else abs(x) ** ord, axis, keepdims=keepdims)
        return total if ord in (0, 1) else total ** (1 / ord)
    if x.ndim == 2 and axis is None and ord in (1, np.inf):
        return np.max(np.sum(abs(x), int(ord != 1), keepdims=True), keepdims=keepdims)
    raise unsupported(f"the matrix norm `{ord}`")


def _square(a: Any) -> Tracer:
    x = lift(a)
    if x.ndim != 2 or not lengths.matches(*x.shape):
        raise lengths.mismatch("a square matrix is needed", x.shape)
    return x


def _symmetric(a: Any) -> Tracer:
    """NumPy reads only the lower triangle."""
    lower: Tracer = np.tril(_square(a)) + np.tril(a, -1).T
    return lower


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Tracer:
    a, b = _square(a), lift(b)
    if not b.ndim or not lengths.matches(a.shape[0], b.shape[0]):
        raise lengths.mismatch("cannot solve", a.shape, b.shape)
    dtype = np.result_type(mean_type(a.dtype), mean_type(b.dtype))
    return emit(f"solve({a.text}, {b.column})", (a.shape[1], *b.shape[1:]), dtype)


@implements(np.linalg.inv)
def inv(a: Any) -> Tracer:
    return emit(f"inv({_square(a).text})", a.shape[::-1], mean_type(a.dtype))


@implements(np.linalg.cholesky)
def cholesky(a: Any) -> Tracer:
    return emit(f"cholesky({_symmetric(a).text})", a.shape, mean_type(a.dtype))


class LogDeterminant:
    """What `slogdet` gives. The engine does not find the sign, so taking that is an error."""

    def __init__(self, logabsdet: Tracer) -> None:
        self.logabsdet = logabsdet

    def __getitem__(self, position: int) -> Tracer:
        if position not in (1, -1):
            raise unsupported("the sign of `slogdet`", "take only `[1]` or `.logabsdet`")
        return self.logabsdet

    @property
    def sign(self) -> Tracer:
        return self[0]


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> LogDeterminant:
    return LogDeterminant(emit(f"logdet({_square(a).text})", (), mean_type(a.dtype)))


@implements(np.linalg.eigh)
def eigh(a: Any) -> Eigen:
    text, dtype, side = _symmetric(a).text, mean_type(a.dtype), lengths.reordered(a.shape[0])
    return Eigen(
        emit(f"eigen.values({text})", (side,), dtype), emit(f"eigen.vectors({text})", (a.shape[0], side), dtype)
    )


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any) -> Any:
    return eigh(a).eigenvalues


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    parts = [astype(part, float) for part in (m, y) if part is not None]
    parts = [part[:, None] if part.ndim == 1 else part.T if rowvar else part for part in parts]
    x = parts[0] if y is None else np.concatenate(parts, 1)
    centred, ddof = x - x.mean(0), int(not bias) if ddof is None else ddof
    return np.squeeze(centred.T @ centred / np.maximum(x.shape[0] - ddof, 0))
