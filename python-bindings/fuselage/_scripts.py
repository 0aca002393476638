"""Programs from scripts and from graph JSON."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _kinds, _native
from ._engines import engine_for
from ._errors import ArgumentError
from ._kinds import Operand, Ordered, Pandas
from ._native import Engine, Graph, Matrix

Inputs = list[tuple[str, Matrix | float]]

CHECKED_OPS = {"gather", "columns", "group_sums", "quantile", "quantile_na_rm"}
"""Operations in which a GPU can find a bad value as it runs."""
CHECKED_OPS |= {"solve", "inv", "logdet", "cholesky", "eigen_values", "eigen_vectors"}


class Compiled:
    """A graph with its program on each engine that has run it."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.inputs = graph, graph.inputs
        self.programs: dict[Engine, _native.Program] = {}
        self.can_fail = any(node["op"] in CHECKED_OPS for node in json.loads(graph.to_json())["nodes"])

    def on(self, engine: Engine) -> _native.Program:
        return self.programs.get(engine) or self.programs.setdefault(engine, _native.Program(engine, self.graph))

    def run(self, engine: Engine, inputs: Inputs, operands: Sequence[Operand]) -> list[Matrix]:
        with Ordered(engine, operands):
            results = self.on(engine).run(inputs)
        self.check(engine)
        return results

    def check(self, engine: Engine) -> None:
        """Another library reads results without asking us, so their errors cannot be left for a later wait."""
        if self.can_fail:
            engine.synchronize()


class Program:
    """A compiled script, which `compile` makes. Call it with its inputs by name, for a dict of its outputs.

    An input is a number or an array, and one dimension makes a column. Each output has two dimensions. Names that
    cannot be keywords go in a mapping, as the only positional argument. `out` gives arrays to write the outputs to.
    """

    def __init__(self, graph: Graph, device: str | None, dtype: DTypeLike | None) -> None:
        if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
            raise ArgumentError(f"a program computes in float32 or float64, not {np.dtype(dtype)}")
        self._compiled, self._device = Compiled(graph), device
        self._is_single = None if dtype is None else bool(np.dtype(dtype) == np.float32)

    @property
    def inputs(self) -> list[str]:
        return self._compiled.graph.inputs

    @property
    def outputs(self) -> list[str]:
        return self._compiled.graph.outputs

    def to_json(self) -> str:
        """Its graph, for `from_json`."""
        return self._compiled.graph.to_json()

    def _bind(self, given: Mapping[str, Any], targets: Sequence[Operand] = ()) -> tuple[Engine, Inputs, list[Operand]]:
        arrays = {
            name: _kinds.operand_of(value, name)
            for name, value in given.items()
            if not isinstance(value, Real | np.bool)
        }
        operands = [*arrays.values(), *targets]
        is_single = _kinds.is_single(operands) if self._is_single is None else self._is_single
        engine = engine_for(self._device or _kinds.device_of(operands), is_single)
        inputs = [(name, arrays[name].matrix(engine) if name in arrays else float(given[name])) for name in given]
        return engine, inputs, operands

    def __call__(
        self, inputs: Mapping[str, Any] | None = None, /, *, out: Mapping[str, Any] | None = None, **named: Any
    ) -> dict[str, Any]:
        given = {**(inputs or {}), **named}
        if out is not None:
            return self._run_into(given, out)
        engine, bound, operands = self._bind(given)
        leader, results = _kinds.leader(operands), {}
        for name, matrix in zip(self.outputs, self._compiled.run(engine, bound, operands), strict=True):
            result = leader.result(matrix, engine, 2, np.dtype(matrix.dtype))
            results[name] = Pandas.labelled(result, ()) if isinstance(leader, Pandas) else result
        return results

    def _run_into(self, given: Mapping[str, Any], out: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(out, Mapping):
            raise ArgumentError("`out` maps outputs to arrays; an input of that name goes in the positional mapping")
        targets = {name: _kinds.describe(array, name) for name, array in out.items()}
        engine, bound, operands = self._bind(given, [target for target in targets.values() if target])
        matrices = []
        for name, target in targets.items():
            if isinstance(target, Pandas | _kinds.Jax) or getattr(out[name], "requires_grad", False):
                raise ArgumentError(f"the array for the output `{name}` is read-only")
            if not (matrix := target and target.shared(engine)):
                raise ArgumentError(f"the output `{name}` needs dense floats on {engine.device}, in rows or columns")
            matrices.append((name, matrix))
        with Ordered(engine, operands):
            self._compiled.on(engine).run_into(bound, matrices)
        self._compiled.check(engine)
        return dict(out)

    def explain(self, inputs: Mapping[str, Any] | None = None, /, **named: Any) -> str:
        """The operators that a call with these inputs runs, and their costs."""
        engine, bound, _ = self._bind({**(inputs or {}), **named})
        return self._compiled.on(engine).explain(bound)

    def __repr__(self) -> str:
        return f"fuselage.Program(inputs={self.inputs}, outputs={self.outputs})"


def compile(
    script: str, *, outputs: Sequence[str] | None = None, device: str | None = None, dtype: DTypeLike | None = None
) -> Program:
    """Parses a script.

    Args:
        script: Assignments in Fuselage's language.
        outputs: The variables to give back. The default is the final values that no later statement reads.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one. The default is where the inputs are.
        dtype: float32 or float64. The default is the inputs' precision.
    """
    return Program(Graph.parse(script, outputs), device, dtype)


def from_json(text: str, *, device: str | None = None, dtype: DTypeLike | None = None) -> Program:
    """Reads a program from graph JSON. The options are those of `compile`."""
    return Program(Graph.from_json(text), device, dtype)


_recent = lru_cache(maxsize=64)(compile)


def run(
    script: str, inputs: Mapping[str, Any] | None = None, /, *, device: str | None = None, **named: Any
) -> dict[str, Any]:
    """Compiles a script, unless it was run recently, and calls it. See `compile` and `Program`."""
    return _recent(script, device=device)(inputs, **named)
