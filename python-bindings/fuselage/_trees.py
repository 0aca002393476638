"""Nests of tuples, lists, dicts and plain objects, as their leaves and their structure."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any


@dataclass(frozen=True, slots=True)
class Structure:
    """A container with its keys and its children. A leaf has no class."""

    container: type | None = None
    keys: tuple[Any, ...] = ()
    children: tuple["Structure", ...] = ()

    def fill(self, leaves: Iterable[Any]) -> Any:
        return self._fill(iter(leaves))

    def _fill(self, leaves: Iterator[Any]) -> Any:
        if self.container is None:
            return next(leaves)
        items = [child._fill(leaves) for child in self.children]
        if self.container is dict:
            return dict(zip(self.keys, items, strict=True))
        if not issubclass(self.container, list | tuple):
            record = self.container.__new__(self.container)
            vars(record).update(zip(self.keys, items, strict=True))
            return record
        return self.container(*items) if hasattr(self.container, "_fields") else self.container(items)


LEAF = Structure()
NATIVE = 1 << 8
"""The flag of classes that are written in C, and so cannot be changed."""


def is_record(value: Any) -> bool:
    """Whether it is an object that is nothing but its attributes, and no array."""
    kind: Any = type(value)
    if hasattr(kind, "ndim") or not hasattr(value, "__dict__") or hasattr(value, "__dlpack__"):
        return False
    return kind is SimpleNamespace or (kind.__new__ is object.__new__ and not kind.__flags__ & NATIVE)


def _visit(node: Any, leaves: list[Any]) -> Structure:
    if type(node) is dict or is_record(node):
        items = node if type(node) is dict else vars(node)
        return Structure(type(node), tuple(items), tuple([_visit(item, leaves) for item in items.values()]))
    if type(node) in (tuple, list) or (isinstance(node, tuple) and hasattr(node, "_fields")):
        return Structure(type(node), (), tuple([_visit(item, leaves) for item in node]))
    leaves.append(node)
    return LEAF


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _visit(tree, leaves)


def apply(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return structure.fill(map(function, leaves))
