"""Jitted functions. Most warm calls never come here: the native base class makes them."""

import functools
import threading
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, overload

from . import _autograd, _native
from ._arguments import Arguments
from ._errors import Error, ShapeError
from ._trace.record import active
from ._traced import Specialisation

Parameters = ParamSpec("Parameters")

CAPACITY = 32
"""The traces that one function keeps. The native class keeps as many warm calls."""


class Function(_native.Dispatcher, Generic[Parameters]):
    """A NumPy function under `jit`."""

    def __init__(self, function: Callable[Parameters, Any], device: str | None = None) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._device = function, device
        self._traces: list[tuple[object, Specialisation]] = []
        self._lock = threading.Lock()

    if TYPE_CHECKING:

        def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Any: ...

    def explain(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> str:
        """The operators that a call with these arguments runs, and their costs."""
        arguments = Arguments(args, kwargs)
        traced = self._traced(arguments)
        engine, inputs = traced.bind(arguments, self._device)
        try:
            return traced.compiled.on(engine).explain(inputs)
        except Error as error:
            raise traced.trace.relocated(error) from None

    def _traced(self, arguments: Arguments, *, anew: bool = False) -> Specialisation:
        for key, traced in () if anew else self._traces:
            if key == arguments.key and traced.holds_for(arguments):
                return traced
        traced = Specialisation(self._function, arguments)
        with self._lock:
            kept = [entry for entry in self._traces if entry[1].outside.is_current()][: CAPACITY - 1]
            if len(kept) < len(self._traces):
                self._forget()
                for _, older in kept:
                    older.enrolled.clear()
            self._traces = [(arguments.key, traced), *kept]
        return traced

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
        if active.get():
            return self._function(*args, **(kwargs or {}))
        arguments = Arguments(args, kwargs or {})
        if _autograd.is_recorded(arguments):
            return _autograd.apply(self, arguments)
        return self._run(arguments)

    def _failed(self, error: BaseException, args: tuple[Any, ...]) -> Any:
        if not isinstance(error, Error) or error.span is None:
            raise error
        return self._run(Arguments(args, {}))

    def _run(self, arguments: Arguments) -> Any:
        older = self._traces
        traced = self._traced(arguments)
        try:
            try:
                value, entry = traced.run(arguments, self._device)
            except ShapeError:
                if self._traces is not older:
                    raise
                # An older trace took for granted that shapes fit. A new one says how they do not, or makes them.
                traced = self._traced(arguments, anew=True)
                value, entry = traced.run(arguments, self._device)
        except Error as error:
            raise traced.trace.relocated(error) from None
        if entry:
            self._enrol(entry)
        return value

    @functools.cached_property
    def _pullback(self) -> "Function[...]":
        return Function(_autograd.pullback_of(self._function), self._device)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """A decorated function is pickled by its name, and any other by what it wraps."""
        name = getattr(self._function, "__qualname__", "")
        is_decorated = getattr(self._function, "__globals__", {}).get(name) is self
        return name if is_decorated else (Function, (self._function, self._device))

    def __repr__(self) -> str:
        return f"fuselage.jit({self._function!r})"


@overload
def jit(function: Callable[Parameters, Any], *, device: str | None = None) -> Function[Parameters]: ...
@overload
def jit(*, device: str | None = None) -> Callable[[Callable[Parameters, Any]], Function[Parameters]]: ...
def jit(function: Any = None, *, device: str | None = None) -> Any:
    """Compiles a NumPy function of arrays with up to two dimensions into fused operators.

    The function is traced at its first call, and again only for other types, or when a number or a length changes
    that it read in Python. Globals and closures are constants of a trace, so changing one makes a new trace.

    Args:
        function: It may take and return arrays and numbers, in tuples, lists and dicts too.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one. The default is where the arguments are.
    """
    return functools.partial(Function, device=device) if function is None else Function(function, device)
