#!/usr/bin/env python3
"""Time operations.json on PyTorch, torch.compile, XLA and CuPy, or on NumPy.

usage: operation_peers.py OUT.json [numpy]     (without `numpy` it needs what peers.py needs)

SUITE in the environment names another suite file, such as factors.json. The peers get positions and groups ready as
integers, do not check them, and may add by atomics. Each peer's fastest way counts, and is timed as in peers.py.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy

from cpu.timing import bandwidth, times_ms
from dense import Array
from operations import FUSIBLE, array_ways, torch_ways, xla_ways

os.environ.setdefault("SUITE", str(Path(__file__).with_name("operations.json")))

Json = dict[str, Any]
Timing = tuple[str, float, float]  # a peer, and the milliseconds of its first call and of a warm one

CELL_BYTES = {"f32": 4, "f64": 8}
CALLS, BATCHES = 10, 3
# On a GPU, a way whose second call takes longer than this is timed by that call alone.
SLOW_MS = 10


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


def gpu_timing(call: Callable[[], object]) -> tuple[float, float]:
    """The first call, and a warm one."""
    import peers

    first, second = peers.first_call_ms(call), peers.first_call_ms(call)
    return first, second if second > SLOW_MS else peers.per_call_ms(call, CALLS, BATCHES)


def time_on_gpu(workload: Json, dtype: str) -> Iterator[Timing]:
    from peers import cupy, jax, torch

    arrays, kind, groups = inputs_of(cupy, workload, dtype), kind_of(workload), workload.get("groups", 0)
    tensors, eager = [torch.from_dlpack(array) for array in arrays], torch_ways(torch, groups)[kind]
    for peer, ways, inputs in [
        ("eager", eager, tensors),
        ("inductor", [torch.compile(way, dynamic=False) for way in eager if kind in FUSIBLE], tensors),
        ("xla", xla_ways(jax, groups, kind), [jax.dlpack.from_dlpack(tensor) for tensor in tensors]),
        ("cupy", array_ways(cupy, groups)[kind], arrays),
    ]:
        for way in ways:
            yield peer, *gpu_timing(partial(way, *inputs))
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()


def time_on_numpy(workload: Json, dtype: str) -> Iterator[Timing]:
    inputs = inputs_of(numpy, workload, dtype)
    for way in array_ways(numpy, workload.get("groups", 0))[kind_of(workload)]:
        times = times_ms(partial(way, *inputs), 2)
        yield "numpy", times[0], min(times)


def row_of(workload: Json, dtype: str, timings: list[Timing], bytes_per_ms: float) -> Json:
    # A peer's fastest way comes last, and so stays in the dictionaries.
    timings = sorted(timings, key=lambda timing: -timing[2])
    return {
        "name": workload["name"],
        "dtype": dtype,
        "floor_ms": sum(rows * cols for rows, cols in workload["traffic"]) * CELL_BYTES[dtype] / bytes_per_ms,
        "ms": {peer: round(warm, 4) for peer, _, warm in timings},
        "first_call_ms": {peer: round(first) for peer, first, _ in timings},
    }


def main(out: Path, on_gpu: bool) -> None:
    if on_gpu:
        import peers

        card, bytes_per_ms, timer = peers.torch.cuda.get_device_name(), peers.copy_bytes_per_ms(), time_on_gpu
    else:
        card, bytes_per_ms, timer = f"NumPy {numpy.__version__}", bandwidth(os.cpu_count() or 1)["copy"], time_on_numpy
    rows = []
    for workload in json.loads(Path(os.environ["SUITE"]).read_text())["dense"]:
        for dtype in CELL_BYTES:
            rows.append(row_of(workload, dtype, list(timer(workload, dtype)), bytes_per_ms))
            print(workload["name"], dtype, rows[-1]["ms"], flush=True)
            report = {"card": card, "copy_tb_s": round(bytes_per_ms / 1e9, 3), "rows": rows}
            out.write_text(json.dumps(report, indent=1))


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["numpy"]):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), on_gpu=len(sys.argv) == 2)
