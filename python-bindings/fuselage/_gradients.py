"""`grad` and `value_and_grad`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import _trees
from ._errors import ArgumentError
from ._jit import Function, Parameters
from ._trace.derivatives import derivative, variable


def _differentiated(
    function: Callable[Parameters, Any], argnums: int | Sequence[int], has_aux: bool, pick: Callable[[Any, Any], Any]
) -> Function[Parameters]:
    device = function._device if isinstance(function, Function) else None
    # A warm call would take numbers for constants, so the plain function is traced.
    plain = function._function if isinstance(function, Function) else function
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(plain, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        if not all(-len(args) <= position < len(args) for position in positions):
            raise ArgumentError(f"`argnums` is {argnums}, but {len(args)} arguments were given by position")
        given = list(args)
        for position in positions:
            given[position] = _trees.apply(variable, args[position])
        value = plain(*given, **kwargs)
        by = functools.partial(derivative, value[0] if has_aux else value)
        gradients = tuple(_trees.apply(by, given[position]) for position in positions)
        return pick(value, gradients[0] if isinstance(argnums, int) else gradients)

    return Function(differentiated, device)


def grad(
    function: Callable[Parameters, Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Function[Parameters]:
    """The jitted gradient of a function whose value is one float. It may be differentiated again.

    Args:
        function: A NumPy function, jitted or not.
        argnums: The position of the argument to differentiate by, or several for a tuple of gradients. An argument
            may be a tuple, list or dict of arrays.
        has_aux: Whether the function returns `(value, anything)`. The result is then `(gradient, anything)`.
    """
    return _differentiated(function, argnums, has_aux, lambda value, slopes: (slopes, value[1]) if has_aux else slopes)


def value_and_grad(
    function: Callable[Parameters, Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Function[Parameters]:
    """As `grad`, but it returns what the function does and then the gradient. The two share their work."""
    return _differentiated(function, argnums, has_aux, lambda value, slopes: (value, slopes))
