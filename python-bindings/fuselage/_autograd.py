"""Jitted functions as autograd functions of PyTorch.

The backward pass is another jitted function, of the arguments and the results' gradients. It computes again what it
needs of the forward pass, so only the arguments are saved, and it can be differentiated in turn.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _trees
from ._arguments import Arguments
from ._kinds import Torch
from ._trace.derivatives import derivative, variable

if TYPE_CHECKING:
    from ._jit import Function


def is_recorded(arguments: Arguments) -> bool:
    tensors = [arguments.leaves[at] for at, operand in arguments.arrays.items() if isinstance(operand, Torch)]
    return any(tensor.requires_grad for tensor in tensors) and sys.modules["torch"].is_grad_enabled()


def pullback_of(function: Callable[..., Any]) -> Callable[..., Any]:
    def pullback(structure: _trees.Structure, wanted: Sequence[bool], leaves: Sequence[Any], slopes: Any) -> Any:
        leaves = [variable(leaf) if is_wanted else leaf for leaf, is_wanted in zip(leaves, wanted, strict=True)]
        args, kwargs = structure.fill(leaves)
        results, _ = _trees.flatten(function(*args, **kwargs))
        terms = [np.sum(slope * result) for result, slope in zip(results, slopes, strict=True) if slope is not None]
        total = sum(terms[1:], terms[0])
        return [derivative(total, leaf) if is_wanted else None for leaf, is_wanted in zip(leaves, wanted, strict=True)]

    return pullback


@cache
def _autograd_function() -> Any:
    torch = sys.modules["torch"]

    def forward(context: Any, function: "Function[...]", arguments: Arguments, found: list[Any], *leaves: Any) -> Any:
        results, structure = _trees.flatten(function._run(arguments))
        found.append(structure)
        context.function, context.structure = function, arguments.structure
        context.others = [None if torch.is_tensor(leaf) else leaf for leaf in leaves]
        context.save_for_backward(*(leaf if torch.is_tensor(leaf) else None for leaf in leaves))
        context.set_materialize_grads(False)
        return tuple(results)

    def backward(context: Any, *slopes: Any) -> Any:
        saved, wanted = context.saved_tensors, context.needs_input_grad[3:]
        if all(slope is None for slope in slopes):
            return (None,) * (3 + len(wanted))
        leaves = [other if tensor is None else tensor for tensor, other in zip(saved, context.others, strict=True)]
        found = context.function._pullback(context.structure, wanted, leaves, slopes)
        moved = [None if slope is None else slope.to(leaf.device) for slope, leaf in zip(found, leaves, strict=True)]
        return None, None, None, *moved

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Fuselage", (torch.autograd.Function,), methods)


def apply(function: "Function[...]", arguments: Arguments) -> Any:
    """Calls a function so that PyTorch can differentiate its results."""
    structure: list[_trees.Structure] = []
    results = _autograd_function().apply(function, arguments, structure, *arguments.leaves)
    return structure[0].fill(results)
