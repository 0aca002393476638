"""The arguments of one call of a jitted function."""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _host, _kinds, _trees
from ._errors import ArgumentError
from ._kinds import Operand
from ._trace.record import Source

NUMBERS = (int, float, np.integer, np.floating, np.bool)


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


class Arguments:
    """The leaves of one call's arguments: operands, numbers, and anything else, which is static."""

    def __init__(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        try:
            self.leaves, self.structure = _trees.flatten((tuple(args), kwargs))
        except RecursionError:
            raise ArgumentError("an argument contains itself: pass only the arrays and numbers of it") from None
        self.arrays: dict[int, Operand] = {}
        kinds: list[Any] = []
        for position, leaf in enumerate(self.leaves):
            if isinstance(leaf, NUMBERS):
                if isinstance(leaf, int | np.integer) and abs(int(leaf)) > _host.EXACT:
                    raise ArgumentError(f"the argument {leaf} is beyond 2^53, and would be rounded")
                kinds.append(type(leaf))
            elif operand := _kinds.describe(leaf, f"argument {position + 1}"):
                self.arrays[position] = operand
                kinds.append((operand.dtype_name, len(operand.shape), operand.sparse))
            elif not _is_hashable(leaf):
                raise ArgumentError(f"an argument of type {type(leaf).__name__} is no array or number, and has no hash")
            else:
                kinds.append((type(leaf), leaf))
        self.operands = list(self.arrays.values())
        self.key = (self.structure, tuple(kinds))

    def length(self, axis: Source) -> int:
        return self.arrays[axis[0]].shape[axis[1] or 0]

    def names(self, function: Callable[..., Any]) -> list[str]:
        """A distinct name in the script for each leaf, after its parameter where that is known."""
        try:
            parameters = list(inspect.signature(function).parameters)
        except (TypeError, ValueError):
            parameters = []
        args, kwargs = self.structure.fill(range(len(self.leaves)))
        names = [f"argument.{position + 1}" for position in range(len(self.leaves))]
        for name, position in {**dict(zip(parameters, args, strict=False)), **kwargs}.items():
            if isinstance(position, int) and name.isidentifier() and not re.fullmatch(r"v\d+", name):
                names[position] = name
        return names
