#!/usr/bin/env python3
"""Time groups.json on PyTorch, XLA and CuPy, or on NumPy.

usage: groups_peers.py OUT.json [numpy]     (without `numpy` it needs what peers.py needs)

Peers get the groups ready as integers from 0, and may add by atomics. With 16 groups they also try a product with a one-hot
matrix. Each peer's fastest way counts, and is timed as in peers.py. SUITE in the environment names another suite file.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy

os.environ.setdefault("SUITE", str(Path(__file__).with_name("groups.json")))

Array = Any
Json = dict[str, Any]
Ways = dict[str, list[Callable[..., object]]]  # by the workload's "peer"

WORKLOADS = json.loads(Path(os.environ["SUITE"]).read_text())["dense"]
MAX_ONE_HOT = 16
# A way whose one call takes longer than this is timed by that call alone.
SLOW_MS = 25


def inputs_of(xp: ModuleType, workload: Json, dtype: str) -> list[Array]:
    """The matrix, as a vector if it is one column, and its groups if it has any."""
    random, (rows, cols) = xp.random.default_rng(0), workload["inputs"]["X"]
    cells = random.random((rows, cols) if cols > 1 else rows, dtype={"f32": xp.float32, "f64": xp.float64}[dtype]) + 0.5
    if "groups" not in workload:
        return [cells]
    draws, count = random.integers(0, 1 << 23, rows), workload["groups"]
    groups = draws % count if workload["spread"] == "even" else xp.minimum((1 << 23) // (draws + 1), count) - 1
    return [cells, groups.astype(xp.int32)]


def array_ways(xp: ModuleType, count: int) -> Ways:
    """For NumPy and CuPy."""

    def add_at(X: Array, g: Array) -> Array:
        sums = xp.zeros((count, X.shape[1]), X.dtype)
        xp.add.at(sums, g, X)
        return sums

    def one_hot(X: Array, g: Array) -> Array:
        return (xp.arange(count, dtype=g.dtype)[:, None] == g).astype(X.dtype) @ X

    def by_columns(X: Array, g: Array) -> list[Array]:
        return [xp.bincount(g, column, count) for column in X.T]

    return {
        "group_sums": [add_at, by_columns, *([one_hot] if count <= MAX_ONE_HOT else [])],
        "cumsum": [partial(xp.cumsum, axis=0)],
        "order": [xp.argsort],
        "median": [xp.median],
    }


def torch_ways(count: int) -> Ways:
    import torch

    def one_hot(X: Array, g: Array) -> Array:
        return (torch.arange(count, dtype=g.dtype, device=g.device)[:, None] == g).to(X.dtype) @ X

    return {
        "group_sums": [
            lambda X, g: X.new_zeros(count, X.shape[1]).index_add_(0, g, X),
            *([one_hot] if count <= MAX_ONE_HOT else []),
        ],
        "cumsum": [lambda X: X.cumsum(0), lambda X: X.t().cumsum(-1)],
        "order": [lambda X: X.argsort(stable=True)],
        "median": [torch.median],
    }


def xla_ways(count: int) -> Ways:
    import jax

    def one_hot(X: Array, g: Array) -> Array:
        return jax.nn.one_hot(g, count, dtype=X.dtype).T @ X

    ways: Ways = {
        "group_sums": [partial(jax.ops.segment_sum, num_segments=count), *([one_hot] if count <= MAX_ONE_HOT else [])],
        "cumsum": [partial(jax.numpy.cumsum, axis=0)],
        "order": [lambda X: jax.lax.sort_key_val(X, jax.numpy.arange(len(X), dtype="int32"))[1]],
        "median": [jax.numpy.median],
    }
    return {name: [jax.jit(way) for way in each] for name, each in ways.items()}


def gpu_times(workload: Json, dtype: str) -> dict[str, float]:
    import peers  # before JAX, whose settings it makes

    # isort: split
    import cupy
    import jax
    import torch

    def per_call_ms(call: Callable[[], object]) -> float:
        peers.first_call_ms(call)
        once = peers.first_call_ms(call)
        return once if once > SLOW_MS else peers.per_call_ms(call, 5, 3)

    arrays, count, times = inputs_of(cupy, workload, dtype), workload.get("groups", 0), {}
    tensors = [torch.from_dlpack(array) for array in arrays]
    for peer, ways, inputs in [
        ("eager", torch_ways(count), tensors),
        ("xla", xla_ways(count), [jax.dlpack.from_dlpack(tensor) for tensor in tensors]),
        ("cupy", array_ways(cupy, count), arrays),
    ]:
        times[peer] = min(per_call_ms(partial(way, *inputs)) for way in ways[workload.get("peer", workload["name"])])
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()
    return times


def numpy_times(workload: Json, dtype: str) -> dict[str, float]:
    inputs, times = inputs_of(numpy, workload, dtype), []
    for way in array_ways(numpy, workload.get("groups", 0))[workload.get("peer", workload["name"])]:
        for _ in range(2):
            start = time.perf_counter()
            way(*inputs)
            times.append((time.perf_counter() - start) * 1e3)
    return {"numpy": min(times)}


def measure(times_of: Callable[[Json, str], dict[str, float]]) -> Iterator[Json]:
    for workload in WORKLOADS:
        for dtype in ("f32", "f64"):
            ms = {peer: round(each, 4) for peer, each in times_of(workload, dtype).items()}
            print(workload["name"], dtype, ms, flush=True)
            yield {"name": workload["name"], "dtype": dtype, "ms": ms, "first_call_ms": {}}


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["numpy"]):
        sys.exit(__doc__)
    rows = list(measure(numpy_times if sys.argv[2:] else gpu_times))
    Path(sys.argv[1]).write_text(json.dumps({"rows": rows}, indent=1))
