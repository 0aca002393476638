"""Nests of tuples, lists and dicts, as their leaves and their structure."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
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
        return self.container(*items) if hasattr(self.container, "_fields") else self.container(items)


LEAF = Structure()


def _visit(node: Any, leaves: list[Any]) -> Structure:
    if type(node) is dict:
        return Structure(dict, tuple(node), tuple([_visit(item, leaves) for item in node.values()]))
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
