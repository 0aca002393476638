"""One trace of a function, compiled, with the arguments that it holds for."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _host, _kinds, _native, _trees
from ._arguments import NUMBERS, Arguments
from ._arrays import Array
from ._engines import engine_for
from ._errors import ArgumentError, Error, TraceError
from ._kinds import Kept, Operand, Pandas, Torch
from ._native import Engine, Graph, Matrix
from ._outside import Outside
from ._scripts import Compiled, Inputs
from ._trace import lengths
from ._trace.record import REFUSED, Source, Trace, active
from ._trace.values import Number, Traced, Tracer, lift


@dataclass(frozen=True)
class Result:
    """A leaf of the function's value that the engine computes."""

    name: str
    dtype: np.dtype[Any]
    axes: tuple[Source | None, ...]
    """For each of its axes, the argument's axis whose positions it has."""


@dataclass(frozen=True)
class Entry:
    """A warm call, as `src/dispatch.rs` describes it."""

    guards: list[tuple[Any, Any]]
    paired: list[tuple[Source, Source]]
    prepare: Callable[[Sequence[Any]], list[float] | None] | None
    program: _native.Program
    sources: list[int | tuple[Matrix]]
    ndims: list[int]
    library: _native.Library | None
    keeps: bool
    waits: bool
    finish: Callable[[Sequence[Any]], Any] | None


def _same(number: Any, other: Any) -> bool:
    return float(number).hex() == float(other).hex()


class Specialisation:
    def __init__(self, function: Callable[..., Any], arguments: Arguments) -> None:
        self.trace = Trace()
        names = arguments.names(function)
        self.positions = {name: position for position, name in enumerate(names)}
        self.outside = Outside(
            function, [leaf for at, leaf in enumerate(arguments.leaves) if at not in arguments.arrays]
        )
        token = active.set(self.trace)
        try:
            stand_ins = [self._stand_in(arguments, position, name) for position, name in enumerate(names)]
            args, kwargs = arguments.structure.fill(stand_ins)
            leaves, self.structure = _trees.flatten(function(*args, **kwargs))
            self.leaves = [self._result(leaf) for leaf in leaves]
        except ValueError as error:
            # NumPy hides why a value could not be stored in an array.
            if isinstance(error.__cause__, TraceError):
                raise error.__cause__ from None
            raise
        finally:
            active.reset(token)
        self.outside.after_trace()
        after, structure = _trees.flatten((args, kwargs))
        if structure != arguments.structure or any(map(operator.is_not, after, stand_ins)):
            raise TraceError("changing a list, dict or object that is an argument cannot be traced: return a new one")
        self.results = [leaf for leaf in self.leaves if isinstance(leaf, Result)]
        self.is_single = not self.trace.is_wide
        self.numbers = {at: arguments.leaves[at] for at, axis in self.trace.pinned if axis is None}
        for at, axis in self.trace.pinned:
            if axis is not None:
                self.trace.ranges[at, axis] = (arguments.arrays[at].shape[axis],) * 2
        self.constants: dict[Engine, dict[str, Matrix]] = {}
        self.enrolled: set[tuple[tuple[type, ...], Engine]] = set()
        if not self.results:
            raise ArgumentError("a jitted function must return an array, or a tuple, list or dict with one")
        try:
            outputs = [result.name for result in self.results] + [REFUSED] * bool(self.trace.refusals)
            self.compiled = Compiled(Graph.parse(self.trace.script(), outputs))
        except Error as error:
            raise self.trace.relocated(error) from None
        self.computed = [name for name in self.compiled.inputs if name in self.trace.formulas]

    def _stand_in(self, arguments: Arguments, position: int, name: str) -> Any:
        leaf, text = arguments.leaves[position], f"`{name}`"
        if isinstance(leaf, bool):
            self.trace.pinned.add((position, None))
        elif isinstance(leaf, NUMBERS):
            number = Number(text, leaf, frozenset({(position, None)}))
            number.input = name
            return number
        elif operand := arguments.arrays.get(position):
            shape = []
            for axis, length in enumerate(operand.shape):
                self.trace.ranges[position, axis] = lengths.first_range(length)
                shape.append(Number(f"{('nrow', 'ncol')[axis]}({text})", length, frozenset({(position, axis)}), 0))
            tracer = Tracer(text, tuple(shape), operand.dtype)
            tracer.is_argument, tracer.sparse = True, operand.sparse
            return tracer
        return leaf

    def _result(self, leaf: Any) -> Any:
        if leaf is None or isinstance(leaf, str) or callable(leaf):
            return leaf
        value = lift(leaf if isinstance(leaf, Traced) else np.asarray(leaf))
        if not value.is_position:
            self.trace.computes_in(value.dtype)
        return Result(self.trace.assign(value.text), value.dtype, tuple(map(lengths.source_of, value.shape)))

    def holds_for(self, arguments: Arguments) -> bool:
        ranges = self.trace.ranges.items()
        return (
            all(_same(arguments.leaves[at], number) for at, number in self.numbers.items())
            and all(least <= arguments.length(axis) <= most for axis, (least, most) in ranges)
            and all(arguments.length(one) == arguments.length(other) for one, other in self.trace.paired)
            and self._prepare(arguments.leaves) is not None
        )

    def _prepare(self, leaves: Sequence[Any]) -> list[float] | None:
        """The inputs that are computed from number arguments, or None if the trace does not hold for another reason."""
        if not self.outside.is_current():
            return None
        if not self.computed:
            return []
        values = dict(zip(self.positions, leaves, strict=True))
        for name, (function, operands, kind) in self.trace.formulas.items():
            values[name] = function(*[value if source is None else values[source] for source, value in operands])
            if type(values[name]) is not kind:
                return None
        return [float(values[name]) for name in self.computed]

    def _constants_on(self, engine: Engine) -> dict[str, Matrix]:
        if engine not in self.constants:
            used = self.trace.constants.keys() & self.compiled.inputs
            self.constants[engine] = {name: self.trace.constants[name].matrix(engine) for name in used}
        return self.constants[engine]

    def bind(self, arguments: Arguments, device: str | None) -> tuple[Engine, Inputs]:
        device = device or _kinds.device_of([*arguments.operands, *self.trace.constants.values()])
        engine = engine_for(device, self.is_single)
        inputs: Inputs = list(self._constants_on(engine).items())
        inputs += zip(self.computed, self._prepare(arguments.leaves) or (), strict=False)
        for name in self.compiled.inputs:
            if (at := self.positions.get(name)) is not None:
                operand = arguments.arrays.get(at)
                inputs.append((name, operand.matrix(engine) if operand else float(arguments.leaves[at])))
        return engine, inputs

    def _labels(self, arguments: Arguments, source: Source | None) -> Any:
        operand = source and arguments.arrays[source[0]]
        return operand.labels[source[1]] if source and isinstance(operand, Pandas) else None

    def run(self, arguments: Arguments, device: str | None) -> tuple[Any, Entry | None]:
        """The function's value, and the first time also the warm call, if such arguments can have one."""
        for pair in self.trace.paired:
            one, other = (self._labels(arguments, source) for source in pair)
            if one is not None and other is not None and not one.equals(other):
                raise ArgumentError("pandas arguments with different labels are combined by position: align them first")
        engine, inputs = self.bind(arguments, device)
        matrices = self.compiled.run(engine, inputs, arguments.operands)
        if self.trace.refusals and (refusal := int(_host.read_dense(matrices.pop(), 0))):
            kind, message = self.trace.refusals[refusal - 1]
            raise kind(message)
        leader, values = _kinds.leader(arguments.operands), []
        for result, matrix in zip(self.results, matrices, strict=True):
            value = leader.result(matrix, engine, len(result.axes), result.dtype)
            if isinstance(leader, Pandas):
                value = Pandas.labelled(value, [self._labels(arguments, axis) for axis in result.axes])
            values.append(value)
        is_plain = all(matrix.entries is None for matrix in matrices) and not self.trace.refusals
        return _assemble(self.structure, self.leaves, values), self._entry(arguments, engine) if is_plain else None

    def _entry(self, arguments: Arguments, engine: Engine) -> Entry | None:
        kinds = tuple(map(type, arguments.operands))
        args, kwargs = arguments.structure.children
        if kwargs.children or any(child.container for child in args.children) or (kinds, engine) in self.enrolled:
            return None
        if set(kinds) - {Kept} not in (set(), {Operand}, {Torch}) or (not kinds and engine.device != "cpu"):
            return None
        guards = list[tuple[Any, Any]]()
        for at, leaf in enumerate(arguments.leaves):
            operand = arguments.arrays.get(at)
            if operand and (leaf._engine is engine if isinstance(operand, Kept) else operand.device == engine.device):
                kind = leaf._warm[1] if isinstance(operand, Kept) else operand.dtype_name
                guards.append((kind, [self.trace.ranges[at, axis] for axis in range(len(operand.shape))]))
            elif isinstance(leaf, int | float):
                guards.append((type(leaf), float(leaf) if at in self.numbers else None))
            else:
                return None
        self.enrolled.add((kinds, engine))
        keeps = Kept in kinds and Torch not in kinds
        constants = self._constants_on(engine)
        positions = {name: at for at, name in enumerate([*self.positions, *self.computed])}
        return Entry(
            guards,
            list(self.trace.paired),
            self._prepare if self.outside or self.computed else None,
            self.compiled.on(engine),
            [(constants[name],) if name in constants else positions[name] for name in self.compiled.inputs],
            [len(result.axes) for result in self.results],
            _kinds.torch_library() if Torch in kinds else None,
            keeps,
            self.compiled.can_fail,
            self._keeper(engine) if keeps else self._finish(_kinds.cast_tensor if Torch in kinds else _host.cast),
        )

    def _keeper(self, engine: Engine) -> Callable[[Sequence[Matrix]], Any]:
        results, structure, leaves = self.results, self.structure, self.leaves

        def finish(matrices: Sequence[Matrix]) -> Any:
            pairs = zip(matrices, results, strict=True)
            values = [Array(matrix, engine, len(result.axes), result.dtype) for matrix, result in pairs]
            return _assemble(structure, leaves, values)

        return finish

    def _finish(self, cast: Callable[[Any, np.dtype[Any]], Any]) -> Callable[[Sequence[Any]], Any] | None:
        computed, structure, leaves = self.trace.dtype, self.structure, self.leaves
        casts = [None if result.dtype == computed else result.dtype for result in self.results]
        if not any(dtype is not None for dtype in casts) and len(casts) == len(leaves):
            if structure == _trees.LEAF:
                return None
            if structure == _trees.Structure(tuple, (), (_trees.LEAF,) * len(leaves)):
                return tuple

        def finish(arrays: Sequence[Any]) -> Any:
            values = [
                array if dtype is None else cast(array, dtype) for array, dtype in zip(arrays, casts, strict=True)
            ]
            return _assemble(structure, leaves, values)

        return finish


def _assemble(structure: _trees.Structure, leaves: Sequence[Any], values: Sequence[Any]) -> Any:
    computed = iter(values)
    return structure.fill([next(computed) if isinstance(leaf, Result) else leaf for leaf in leaves])
