#!/usr/bin/env python3
"""Time operations.json on PyTorch, torch.compile, XLA and CuPy.

usage: operation_peers.py OUT.json [SUITE.json]     (needs what peers.py needs; the other suite is factors.json)

The peers get positions and groups ready as integers, do not check them, and may add by atomics. Each peer's fastest
way counts, and is timed as in peers.py.
"""

import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from operations import FUSIBLE, Json, array_ways, inputs_of, kind_of, torch_ways, xla_ways
from peers import DTYPES, copy_bytes_per_ms, cupy, dense_bytes, first_call_ms, jax, per_call_ms, torch

Timing = tuple[str, float, float]  # a peer, and the milliseconds of its first call and of a warm one

SUITE = Path(__file__).with_name("operations.json")
CALLS, BATCHES = 10, 3
# A way whose second call takes longer than this is timed by that call alone.
SLOW_MS = 10


def first_and_warm(call: Callable[[], object]) -> tuple[float, float]:
    first, second = first_call_ms(call), first_call_ms(call)
    return first, second if second > SLOW_MS else per_call_ms(call, CALLS, BATCHES)


def time_on_gpu(workload: Json, dtype: str) -> Iterator[Timing]:
    arrays, kind, groups = inputs_of(cupy, workload, dtype), kind_of(workload), workload.get("groups", 0)
    tensors, eager = [torch.from_dlpack(array) for array in arrays], torch_ways(torch, groups)[kind]
    for peer, ways, inputs in [
        ("eager", eager, tensors),
        ("inductor", [torch.compile(way, dynamic=False) for way in eager if kind in FUSIBLE], tensors),
        ("xla", xla_ways(jax, groups, kind), [jax.dlpack.from_dlpack(tensor) for tensor in tensors]),
        ("cupy", array_ways(cupy, groups)[kind], arrays),
    ]:
        for way in ways:
            yield peer, *first_and_warm(partial(way, *inputs))
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()


def row_of(workload: Json, dtype: str, timings: list[Timing], bytes_per_ms: float) -> Json:
    # A peer's fastest way comes last, and so stays in the dictionaries.
    timings = sorted(timings, key=lambda timing: -timing[2])
    return {
        "name": workload["name"],
        "dtype": dtype,
        "floor_ms": dense_bytes(workload, DTYPES[dtype]) / bytes_per_ms,
        "ms": {peer: round(warm, 4) for peer, _, warm in timings},
        "first_call_ms": {peer: round(first) for peer, first, _ in timings},
    }


def main(out: Path, suite: Path = SUITE) -> None:
    bandwidth, rows = copy_bytes_per_ms(), []
    for workload in json.loads(suite.read_text())["dense"]:
        for dtype in DTYPES:
            rows.append(row_of(workload, dtype, list(time_on_gpu(workload, dtype)), bandwidth))
            print(workload["name"], dtype, rows[-1]["ms"], flush=True)
            report = {"card": torch.cuda.get_device_name(), "copy_tb_s": round(bandwidth / 1e9, 3), "rows": rows}
            out.write_text(json.dumps(report, indent=1))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
