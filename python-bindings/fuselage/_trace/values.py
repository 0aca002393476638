"""The stand-ins for arrays and numbers, and the tables through which NumPy reaches their operations."""

from __future__ import annotations

import functools
import inspect
import math
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np

from .. import _kinds, _trees
from .._errors import ArgumentError, TraceError
from .record import Source, current, failure, unsupported

Handler = TypeVar("Handler", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""The implementation of each of NumPy's functions and of each operator."""


def implements(*functions: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        FUNCTIONS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def call(function: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    handler = FUNCTIONS.get(function)
    if handler is None:
        raise unsupported(f"`{name}`")
    kwargs = {key: value for key, value in kwargs.items() if value is not None or key not in ("out", "device")}
    try:
        inspect.signature(handler).bind(*args, **kwargs)
    except TypeError as error:
        raise unsupported(f"this call of `{name}`", str(error)) from None
    return handler(*args, **kwargs)


class Traced:
    """What all stand-ins share: NumPy's protocols, operators and methods."""

    shape: tuple[Length, ...]
    dtype: np.dtype[Any]
    __array_priority__ = 1000
    __pandas_priority__ = 5000

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape[1:], start=self.shape[0]) if self.shape else 1

    @property
    def T(self) -> Any:
        return FUNCTIONS[np.transpose](self)

    mT = T

    @property
    def real(self) -> Any:
        return self

    values = real

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """What `isinstance` takes it for, so that a function takes the branch that it would for the real value."""
        return np.ndarray if self.shape else self.dtype.type

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return FUNCTIONS[np.ufunc](ufunc, method, *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call(function, f"{function.__module__}.{function.__name__}", *args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return FUNCTIONS[operator.getitem](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        FUNCTIONS[operator.setitem](self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        if known(self.shape[0]) is None:
            raise unsupported("`len` of a length that depends on cells", "use `shape[0]`")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def _read(self, what: str, advice: str) -> Any:
        raise unsupported(f"{what} of a value that depends on cells", advice)

    def __bool__(self) -> bool:
        return bool(self._read("the truth", "use `np.where`, `fl.cond` or `fl.while_loop`"))

    def __float__(self) -> float:
        return float(self._read("`float`", "use NumPy's functions and not `math`'s, and write only to traced arrays"))

    def __int__(self) -> int:
        return int(self._read("`int`", "use `astype`"))

    def __index__(self) -> int:
        return operator.index(self._read("use as a Python integer", "pass the array that it indexes as an argument"))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        advice = (
            "`np.array`, `np.asarray` and most of SciPy need real cells. Leave them out, or use `np.stack` or "
            "`like=`. A sparse array, or one that this indexes, can be passed as an argument"
        )
        return np.asarray(self._read("a NumPy array", advice), dtype)

    def item(self, *position: Any) -> Any:
        return np.asarray(self._read("`item`", "return the value")).item(*position)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return FUNCTIONS[np.astype](self, dtype)

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        return call(np.reshape, "reshape", self, shape[0] if len(shape) == 1 else shape, **kwargs)

    def transpose(self, *axes: Any) -> Any:
        return FUNCTIONS[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, *args: Any, **kwargs: Any) -> Any:
        return self.ravel(*args, **kwargs).copy()

    def conj(self) -> Any:
        return self

    to_numpy = conj

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: Any = -1, kind: Any = None) -> None:
        self[...] = FUNCTIONS[np.sort](self, axis)

    def __divmod__(self, other: Any) -> Any:
        return np.divmod(self, other)

    def __round__(self, digits: int | None = None) -> Any:
        return FUNCTIONS[np.round](self, digits or 0).astype(int if digits is None else self.dtype)

    def __copy__(self, memo: Any = None) -> Any:
        return FUNCTIONS[np.copy](self)

    __deepcopy__ = __copy__

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return lambda *args, **kwargs: call(getattr(np, name), name, self, *args, **kwargs)
        if name in SPARSE_METHODS:
            return functools.partial(getattr(np, name), self)
        if not name.startswith("_"):
            raise UnknownAttributeError(str(unsupported(f"the attribute `{name}`")))
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"Traced(shape={tuple(map(known, self.shape))}, dtype={self.dtype})"


class UnknownAttributeError(TraceError, AttributeError):
    """It is an `AttributeError` too, so that `hasattr` works."""


METHODS = {"all", "any", "argmax", "argmin", "argsort", "clip", "copy", "cumprod", "cumsum", "diagonal", "dot", "max"}
METHODS |= {
    "mean",
    "min",
    "nonzero",
    "repeat",
    "searchsorted",
    "swapaxes",
    "prod",
    "ravel",
    "round",
    "squeeze",
    "std",
    "sum",
    "take",
    "trace",
    "var",
}
SPARSE_METHODS = {"count_nonzero", "expm1", "log1p", "maximum", "minimum", "multiply", "power", "sign", "sqrt", "tanh"}


class Tracer(Traced):
    """An array of up to two dimensions. In the script it is a matrix, and one dimension is a column unless `is_row`.

    A weak one stands for a Python number, whose type gives way to that of an array.
    """

    first_columns: Callable[[Any], Tracer] | None = None
    """A cheaper way to `self[:, :count]`."""
    is_position = False
    """Whether it holds positions that the program's precision is known to count exactly."""
    is_argument = False
    sparse: str | None = None
    """The class of SciPy's that it stands for: `csr_array`, or `csr_matrix` for those whose `*` is a product."""

    def __init__(
        self, text: str, shape: tuple[Length, ...], dtype: Any, *, is_row: bool = False, is_weak: bool = False
    ) -> None:
        self._trace = current()
        self.block = self._trace.block
        self._text, self.shape, self.dtype = text, shape, np.dtype(dtype)
        self.is_row, self.is_weak = is_row and len(shape) == 1, is_weak
        self._writes = 0
        # In NumPy a view shares the cells of its base. This has the base, its writes so far, and the view's key.
        self._view: tuple[Tracer, int, Any] | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        if self.sparse:
            return getattr(sys.modules.get("scipy.sparse"), self.sparse, Tracer)
        return np.ndarray if self.shape else type(self.dtype.type(0).item()) if self.is_weak else self.dtype.type

    @property
    def text(self) -> str:
        """A name, a call or an expression in brackets."""
        if self._trace is not current() or self._trace.block[: len(self.block)] != self.block:
            raise unsupported("a value that has outlived its call, loop or branch", "return it from there")
        view = self._view
        while view:
            if view[0]._writes != view[1]:
                raise unsupported("a view of an array that has been written since", "take a `copy`")
            view = view[0]._view
        return self._text

    @property
    def row(self) -> str:
        """Its text, with one dimension as a row. That is how NumPy broadcasts it."""
        return f"t({self.text})" if self.ndim == 1 and not self.is_row else self.text

    @property
    def column(self) -> str:
        return f"t({self.text})" if self.is_row else self.text

    def viewed_as(self, text: str, shape: tuple[Length, ...], *, is_row: bool = False, key: Any = None) -> Tracer:
        view = Tracer(text, shape, self.dtype, is_row=is_row)
        view.is_position, view.sparse = self.is_position, self.sparse if shape else None
        view._view = (self, self._writes, key) if shape and self.shape else None
        return view

    def become(self, value: Tracer) -> None:
        """Takes the cells of a value of the same shape and type."""
        if self.is_argument:
            raise unsupported("writing to an argument", "write to a `copy`, and return that")
        if self.block != self._trace.block:
            raise unsupported("writing to an array from outside the loop or branch", "carry it in the state")
        if self._view:
            base, _, key = self._view
            if key is None:
                raise unsupported("writing through this view", "write to a `copy`")
            base[key] = value
            self._view = (base, base._writes, key)
        self._text, self.is_row, self.first_columns, self.sparse = value.text, value.is_row, None, value.sparse
        self._writes, self.is_position = self._writes + 1, False

    def tocsr(self) -> Tracer:
        if not self.sparse:
            raise unsupported("`tocsr` of a dense array")
        return self

    tocsc = tocsr

    def toarray(self) -> Tracer:
        return emit(f"dense({self.text})", self.shape, self.dtype, is_row=self.is_row)

    todense = toarray


class Number(Tracer):
    """A number that depends on no cells: an argument, a length, or a function of those.

    Python may read its value. The trace then holds only while the sources have theirs.
    """

    def __init__(self, text: str, value: Any, sources: frozenset[Source], offset: int | None = None) -> None:
        super().__init__(text, (), np.result_type(type(value)), is_weak=not isinstance(value, np.generic))
        self.value, self.sources = value, sources
        self.input: str | None = None
        """Its name, if Python gives it to the program in each call."""
        self.offset = offset
        """If it is the length of an argument's axis plus a constant, that constant."""

    def _read(self, what: str = "", advice: str = "") -> Any:
        self._trace.pinned |= self.sources
        return self.value

    def __hash__(self) -> int:
        return hash(self._read())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._read(), digits)

    def __format__(self, specification: str) -> str:
        return format(self._read(), specification)

    def __repr__(self) -> str:
        return repr(self._read())


Length: TypeAlias = Any
"""An int, a `Number`, or a `Tracer` if it depends on cells."""


def known(length: Length) -> Any:
    """Its value in this call, or None. The trace may rely on that only as far as its ranges say."""
    return length.value if isinstance(length, Number) else None if isinstance(length, Tracer) else length


def concrete(value: Any) -> Any:
    """The value of a number that Python must know."""
    return value._read("use as an option", "pass a number") if isinstance(value, Traced) else value


def literal(number: Any) -> str:
    value = float(number)
    text = "NaN" if math.isnan(value) else "Inf" if math.isinf(value) else repr(abs(value)).removesuffix(".0")
    return f"(-{text})" if math.copysign(1, value) < 0 else text


def text_of(number: Any) -> str:
    return number.text if isinstance(number, Tracer) else literal(number)


def emit(expression: str, shape: tuple[Length, ...], dtype: Any, *, is_row: bool = False) -> Tracer:
    """A new value, computed in its type or a wider one."""
    trace = current()
    trace.computes_in(np.dtype(dtype))
    return Tracer(trace.assign(expression), shape, dtype, is_row=is_row)


def count(expression: str) -> Tracer:
    """A length that is known only when the program runs."""
    return Tracer(current().assign(expression), (), int, is_weak=True)


def lift(value: Any) -> Tracer:
    """The stand-in for any operand. An array that is no argument becomes a constant of the trace."""
    if isinstance(value, Tracer):
        return value
    if isinstance(value, Traced):
        raise unsupported("this operation on three dimensions", "reduce the pairwise value first")
    if type(value) in (list, tuple) and any(isinstance(item, Traced) for item in _trees.flatten(value)[0]):
        stacked: Tracer = FUNCTIONS[np.stack](value)
        return stacked
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, bool | int | float | np.integer | np.floating | np.bool):
        return Number(literal(value), value, frozenset())
    try:
        operand = _kinds.operand_of(value, "a constant")
    except ArgumentError as error:
        raise failure(str(error)) from None
    if isinstance(operand, _kinds.DLPack):
        raise unsupported("another library's array that is no argument", "pass it as one")
    if not isinstance(operand, _kinds.Kept):
        operand.value = operand.value.copy()
    constants = current().constants
    name = f"constant.{len(constants) + 1}"
    constants[name] = operand
    constant = Tracer(name, operand.shape, operand.dtype)
    constant.sparse = operand.sparse
    return constant


OPERATORS = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "pow": np.power, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "lshift": np.left_shift, "rshift": np.right_shift, "matmul": np.matmul,
}  # fmt: skip
ONE_WAY_OPERATORS = {
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal,
    "neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert,
}  # fmt: skip


def _add_operator(name: str, ufunc: np.ufunc) -> None:
    python = getattr(operator, f"__{name}__")

    def forward(*operands: Any) -> Any:
        return FUNCTIONS[operator](ufunc, python, *operands)

    def in_place(self: Traced, other: Any) -> Any:
        return ufunc(self, other, out=(self,)) if self.ndim else forward(self, other)

    setattr(Traced, f"__{name}__", forward)
    if name in OPERATORS:
        setattr(Traced, f"__r{name}__", lambda self, other: forward(other, self))
        setattr(Traced, f"__i{name}__", in_place)


for _name, _ufunc in (OPERATORS | ONE_WAY_OPERATORS).items():
    _add_operator(_name, _ufunc)
