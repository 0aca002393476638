"""The workloads of operations.json and factors.json as a user of NumPy, CuPy, PyTorch or JAX would write them.

A library may have several ways to do one. Each takes its inputs in the order in which the suite lists them, a single
column as a vector, and positions and groups as 32-bit integers from 0.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from dense import Array

Json = dict[str, Any]
Draw = Callable[[Array], Array]  # gives random numbers in the shape and type of its argument
Ways = dict[str, list[Callable[..., object]]]  # by the workload's "peer", or else its name

# With more groups than this, a product with a one-hot matrix is hopeless.
MAX_ONE_HOT = 16
# What torch.compile can fuse. It passes the rest on to the kernels of eager mode.
FUSIBLE = ("gather", "gather_rows", "gather_cells", "dropout", "noise")


def kind_of(workload: Json) -> str:
    return str(workload.get("peer", workload["name"]))


def inputs_of(xp: Any, workload: Json, dtype: str) -> list[Array]:
    random = xp.random.default_rng(0)

    def make(name: str, declared: Any) -> Array:
        if isinstance(declared, dict):
            return random.integers(0, declared["up_to"], declared["rows"]).astype(xp.int32)
        rows, cols = declared
        if name == "u":
            draws, count = random.integers(0, 1 << 23, rows), workload["groups"]
            even = workload["spread"] == "even"
            return (draws % count if even else xp.minimum((1 << 23) // (draws + 1), count) - 1).astype(xp.int32)
        return random.random((rows, cols) if cols > 1 else rows, {"f32": xp.float32, "f64": xp.float64}[dtype]) + 0.5

    return [make(name, declared) for name, declared in workload["inputs"].items()]


def common_ways(xp: Any, eye_like: Callable[[Array], Array], uniform: Draw, normal: Draw) -> Ways:
    return {
        "gather": [lambda E, idx, X: (E[idx] * X).sum()],
        "gather_rows": [lambda E, idx: E[idx]],
        "gather_cells": [lambda E, idx: E[idx]],
        "dropout": [lambda X: (X * (uniform(X) > 0.5)).sum()],
        "noise": [lambda X: X + normal(X)],
        "cumsum": [lambda X: X.cumsum(0)],
        "median": [lambda X: xp.median(X)],
        "solve": [lambda X, b: xp.linalg.solve(X + len(X) * eye_like(X), b)],
        "cholesky": [lambda X: xp.linalg.cholesky(X + X.T + len(X) * eye_like(X))],
        "eigen": [lambda X: xp.linalg.eigh(X + X.T)],
    }


def array_ways(xp: Any, groups: int) -> Ways:
    """For NumPy and CuPy."""
    random = xp.random.default_rng(0)

    def add_at(X: Array, g: Array) -> Array:
        sums = xp.zeros((groups, X.shape[1]), X.dtype)
        xp.add.at(sums, g, X)
        return sums

    def by_columns(X: Array, g: Array) -> list[Array]:
        return [xp.bincount(g, column, groups) for column in X.T]

    def one_hot(X: Array, g: Array) -> Array:
        return (xp.arange(groups, dtype=g.dtype)[:, None] == g).astype(X.dtype) @ X

    return common_ways(
        xp,
        lambda X: xp.eye(len(X), dtype=X.dtype),
        lambda X: random.random(X.shape, X.dtype),
        lambda X: random.standard_normal(X.shape, X.dtype),
    ) | {"group_sums": [add_at, by_columns, *([one_hot] if groups <= MAX_ONE_HOT else [])], "order": [xp.argsort]}


def torch_ways(torch: Any, groups: int) -> Ways:
    def index_add(X: Array, g: Array) -> Array:
        return X.new_zeros(groups, X.shape[1]).index_add_(0, g, X)

    def one_hot(X: Array, g: Array) -> Array:
        return (torch.arange(groups, dtype=g.dtype, device=g.device)[:, None] == g).to(X.dtype) @ X

    def eye_like(X: Array) -> Array:
        return torch.eye(len(X), dtype=X.dtype, device=X.device)

    return common_ways(torch, eye_like, torch.rand_like, torch.randn_like) | {
        "group_sums": [index_add, *([one_hot] if groups <= MAX_ONE_HOT else [])],
        "cumsum": [lambda X: X.cumsum(0), lambda X: X.t().cumsum(-1)],
        "order": [lambda X: X.argsort(stable=True)],
    }


def xla_ways(jax: Any, groups: int, kind: str) -> list[Callable[..., object]]:
    """The ways to do one workload, compiled. The key of their draws is an argument, so XLA cannot draw ahead."""
    jnp = jax.numpy

    def ways(key: Array) -> list[Callable[..., object]]:
        def segment_sum(X: Array, g: Array) -> Array:
            return jax.ops.segment_sum(X, g, num_segments=groups)

        def one_hot(X: Array, g: Array) -> Array:
            return jax.nn.one_hot(g, groups, dtype=X.dtype).T @ X

        own: Ways = {
            "group_sums": [segment_sum, *([one_hot] if groups <= MAX_ONE_HOT else [])],
            "order": [lambda X: jax.lax.sort_key_val(X, jnp.arange(len(X), dtype="int32"))[1]],
        }
        common = common_ways(
            jnp,
            lambda X: jnp.eye(len(X), dtype=X.dtype),
            lambda X: jax.random.uniform(key, X.shape, X.dtype),
            lambda X: jax.random.normal(key, X.shape, X.dtype),
        )
        return (common | own)[kind]

    def run(way: int, key: Array, *inputs: Array) -> object:
        return ways(key)[way](*inputs)

    key = jax.random.key(0)
    return [partial(jax.jit(partial(run, way)), key) for way in range(len(ways(key)))]
