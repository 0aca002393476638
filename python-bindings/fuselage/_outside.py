"""What a function reads besides its arguments: globals, closures and random states. To a trace they are constants."""

import dis
import functools
import math
import random
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from . import _trees
from ._errors import TraceError
from ._trace.record import located, user_place

SAMPLE = 4096
"""About the most cells of an array that are compared in each call."""
SMALL = 64
"""The most items of a list or dict that are all watched."""


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _words(code: types.CodeType) -> frozenset[str]:
    """The attributes and keys that some code may read."""
    loads = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST")
    return frozenset(each.argval for each in _instructions(code) if each.opname in loads and type(each.argval) is str)


def _content(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _sample(array: Any) -> bytes:
    cells: bytes = (array if array.size <= SAMPLE else array.flat[:: array.size // SAMPLE | 1]).tobytes()
    return cells


def _random_state(source: Any) -> Any:
    if isinstance(source, random.Random):
        return source.getstate()
    state = source.bit_generator.state if isinstance(source, np.random.Generator) else source.get_state(legacy=False)
    with np.printoptions(threshold=10_000):
        return repr(state)


class Outside:
    """The variables of a function and of those of its module that it calls. It is made before a trace."""

    def __init__(self, function: Any, static: Iterable[Any]) -> None:
        self._place = user_place()
        self._variables: list[tuple[Callable[[], Any], Any]] = []
        self._arrays: list[tuple[Any, bytes]] = []
        self._sources: list[Any] = [np.random, random.random.__self__]  # type: ignore[attr-defined]
        self._home: dict[str, Any] | None = None
        self._seen: set[tuple[int, frozenset[str]]] = set()
        for value in *static, function:
            self._home = None
            self._visit(value, frozenset({"__call__"}))
        self._states = list(map(_random_state, self._sources))

    def _watch(self, read: Callable[[], Any], words: frozenset[str]) -> None:
        if not isinstance(value := read(), types.ModuleType | type):
            self._variables.append((read, value))
        self._visit(value, words)

    def _visit(self, value: Any, words: frozenset[str]) -> None:
        key = id(value), frozenset() if isinstance(value, types.FunctionType | np.ndarray) else words
        if key in self._seen:
            return
        self._seen.add(key)
        if isinstance(value, np.random.Generator | np.random.RandomState) or type(value) is random.Random:
            self._sources.append(value)
        elif type(value) is np.ndarray:
            self._arrays.append((value, _sample(value)))
        elif isinstance(value, types.ModuleType | type):
            for word in words & vars(value).keys() if value not in (np, math) else ():
                if isinstance(vars(value)[word], int | float | np.ndarray):
                    self._watch(functools.partial(vars(value).get, word), words)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, functools.partial):
            for part in *value.args, *value.keywords.values():
                self._visit_method(value.func, part)
            self._visit(value.func, words)
        elif isinstance(value, types.MethodType):
            self._visit_method(value.__func__, value.__self__)
        elif type(value) in (list, tuple):
            for at, item in enumerate(value[:SMALL]):
                if isinstance(item, np.ndarray | int | float | list | tuple | dict) or _trees.is_record(item):
                    self._watch(functools.partial(_item, value, at), words)
        elif type(value) is dict or _trees.is_record(value):
            items = value if type(value) is dict else vars(value)
            # A dict's keys are often computed, and an object's attributes seldom.
            for word in items if items is value and len(items) <= SMALL else words & items.keys():
                self._watch(functools.partial(items.get, word), words)
            self._visit(type(value), words)
            for word in words:
                self._visit_method(vars(type(value)).get(word), value)
        elif hasattr(type(value), "nnz"):
            self._watch(functools.partial(getattr, value, "data", None), words)
        elif callable(value):
            self._visit(getattr(value, "__wrapped__", None), words)

    def _visit_method(self, method: Any, instance: Any) -> None:
        method = getattr(method, "__wrapped__", method)
        if isinstance(method, types.FunctionType):
            self._visit(method, frozenset())
            self._visit(instance, _words(method.__code__))

    def _visit_function(self, function: types.FunctionType) -> None:
        words, module = _words(function.__code__), function.__globals__
        # Our own wrappers, such as that of `grad`, have the user's function in their closures.
        if not module.get("__name__", "").startswith("fuselage."):
            if self._home is None:
                self._home, self._place = module, (function.__code__.co_filename, function.__code__.co_firstlineno)
            if module is not self._home:
                return
            for name in {each.argval for each in _instructions(function.__code__) if each.opname == "LOAD_GLOBAL"}:
                if name in module:
                    self._watch(functools.partial(module.get, name), words)
        for default in *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values():
            self._visit(default, words)
        for cell in function.__closure__ or ():
            self._watch(functools.partial(_content, cell), words)

    def after_trace(self) -> None:
        """Refuses a trace that drew random numbers, and lets go of what the function itself changes."""
        if self._states != list(map(_random_state, self._sources)):
            advice = "they would be the same in every call. Pass them as arguments, or use `fl.uniform` or `fl.normal`"
            raise TraceError(located(f"drawing random numbers in Python cannot be traced: {advice}", self._place))
        self._variables = [(read, value) for read, value in self._variables if read() is value]
        self._arrays = [(array, cells) for array, cells in self._arrays if _sample(array) == cells]

    def __bool__(self) -> bool:
        return bool(self._variables or self._arrays)

    def is_current(self) -> bool:
        for read, value in self._variables:
            if read() is not value:
                return False
        return not self._arrays or all(_sample(array) == cells for array, cells in self._arrays)


def _item(items: Any, at: int) -> Any:
    return items[at] if at < len(items) else None
