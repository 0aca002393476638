#!/usr/bin/env python3
"""Time groups.json on PyTorch, XLA and CuPy, or on NumPy.

usage: groups_peers.py OUT.json [numpy]     (without `numpy` it needs what peers.py needs)

Peers get the groups ready as integers from 0, and may add by atomics. With 16 groups they also try a product with a
one-hot matrix. Each peer's fastest way counts, and is timed as in peers.py. SUITE in the environment names another
suite file.
"""

import json
import os
import sys
import time
from collections.abc import Callable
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


def kind_of(workload: Json) -> str:
    return str(workload.get("peer", workload["name"]))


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

    def index_add(X: Array, g: Array) -> Array:
        return X.new_zeros(count, X.shape[1]).index_add_(0, g, X)

    def one_hot(X: Array, g: Array) -> Array:
        return (torch.arange(count, dtype=g.dtype, device=g.device)[:, None] == g).to(X.dtype) @ X

    return {
        "group_sums": [index_add, *([one_hot] if count <= MAX_ONE_HOT else [])],
        "cumsum": [lambda X: X.cumsum(0), lambda X: X.t().cumsum(-1)],
        "order": [lambda X: X.argsort(stable=True)],
        "median": [torch.median],
    }


def xla_ways(count: int) -> Ways:
    import jax

    def one_hot(X: Array, g: Array) -> Array:
        return jax.nn.one_hot(g, count, dtype=X.dtype).T @ X

    def segment_sum(X: Array, g: Array) -> Array:
        return jax.ops.segment_sum(X, g, num_segments=count)

    ways: Ways = {
        "group_sums": [segment_sum, *([one_hot] if count <= MAX_ONE_HOT else [])],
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
        times[peer] = min(per_call_ms(partial(way, *inputs)) for way in ways[kind_of(workload)])
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()
    return times


def numpy_times(workload: Json, dtype: str) -> dict[str, float]:
    inputs, times = inputs_of(numpy, workload, dtype), []
    for way in array_ways(numpy, workload.get("groups", 0))[kind_of(workload)]:
        for _ in range(2):
            start = time.perf_counter()
            way(*inputs)
            times.append((time.perf_counter() - start) * 1e3)
    return {"numpy": min(times)}


def device(on_gpu: bool) -> tuple[str, float]:
    """Its name, and the bytes that it copies in a millisecond."""
    if on_gpu:
        import peers

        # isort: split
        import torch

        return torch.cuda.get_device_name(), peers.copy_bytes_per_ms()
    source, target = numpy.ones((2, 1 << 25))
    start = time.perf_counter()
    target[:] = source
    return f"NumPy {numpy.__version__}", 2 * source.nbytes / (time.perf_counter() - start) / 1e3


def main(out: Path, on_gpu: bool) -> None:
    (card, bandwidth), rows = device(on_gpu), []
    for workload in WORKLOADS:
        for dtype, size in (("f32", 4), ("f64", 8)):
            times = gpu_times(workload, dtype) if on_gpu else numpy_times(workload, dtype)
            ms = {peer: round(each, 4) for peer, each in times.items()}
            print(workload["name"], dtype, ms, flush=True)
            floor = sum(rows * cols for rows, cols in workload["traffic"]) * size / bandwidth
            rows.append({"name": workload["name"], "dtype": dtype, "floor_ms": floor, "ms": ms, "first_call_ms": {}})
            out.write_text(json.dumps({"card": card, "copy_tb_s": round(bandwidth / 1e9, 3), "rows": rows}, indent=1))


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["numpy"]):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), on_gpu=len(sys.argv) == 2)
