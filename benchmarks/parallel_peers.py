#!/usr/bin/env python3
"""Time a large suite as peers.py does, but compile in several processes at once.

usage: SUITE=SUITE.json parallel_peers.py OUT.json PROCESSES

Compiling takes most of the peers' time. Here all processes compile their share, and then they take turns to
time it while the others wait. First calls are not reported. Each process holds a few GiB of device memory.
"""

import json
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from threading import Barrier, Lock

import peers  # before JAX, whose settings it makes

# isort: split
import jax
import torch

CALLS, BATCHES = 10, 3


def inputs(workload: peers.Json, dtype: torch.dtype) -> dict[str, list[peers.Array]]:
    tensors = [peers.uniform(shape, dtype) for shape in workload["inputs"].values()]
    return {"eager": tensors, "inductor": tensors, "xla": [jax.dlpack.from_dlpack(tensor) for tensor in tensors]}


def compile_dense(workload: peers.Json, dtype: torch.dtype) -> Callable[[], tuple[int, peers.Times]]:
    """Compile a workload, and give the function that times it."""
    name = peers.peer_name(workload, peers.dense_functions(torch))
    eager = peers.dense_functions(torch)[name]
    functions = {
        "eager": eager,
        "inductor": torch.compile(eager, dynamic=False),
        "xla": jax.jit(peers.dense_functions(jax.numpy)[name]),
    }
    for peer, arrays in inputs(workload, dtype).items():
        peers.wait(functions[peer](*arrays))
    torch.cuda.empty_cache()

    def time() -> tuple[int, peers.Times]:
        calls = {peer: partial(functions[peer], *arrays) for peer, arrays in inputs(workload, dtype).items()}
        return peers.dense_bytes(workload, dtype), {
            peer: peers.per_call_ms(call, CALLS, BATCHES) for peer, call in calls.items()
        }

    return time


def work(share: list[tuple[peers.Json, str]], compiled: Barrier, turn: Lock) -> list[peers.Json]:
    # One function is compiled for many shapes, and must never fall back to eager mode.
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 1 << 20
    try:
        timers = [
            partial(peers.time_sparse, workload, peers.DTYPES[dtype])
            if "pattern" in workload
            else compile_dense(workload, peers.DTYPES[dtype])
            for workload, dtype in share
        ]
    finally:
        compiled.wait()
    rows = []
    with turn:
        for (workload, dtype), timer in zip(share, timers, strict=True):
            traffic, times, *_ = timer()
            rows.append({"name": workload["name"], "dtype": dtype, "bytes": traffic, "ms": times, "first_call_ms": {}})
        torch.cuda.empty_cache()
    return rows


def main(out: Path, processes: int) -> None:
    workloads = peers.SUITE.get("dense", []) + peers.SUITE.get("sparse", [])
    cases = [(workload, dtype) for dtype in peers.DTYPES for workload in workloads]
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(processes, context) as pool:
        compiled, turn = manager.Barrier(processes), manager.Lock()
        shares = [pool.submit(work, cases[first::processes], compiled, turn) for first in range(processes)]
        rows = [row for share in shares for row in share.result()]
    bandwidth = peers.copy_bytes_per_ms()
    for row in rows:
        row["floor_ms"] = row.pop("bytes") / bandwidth
    report = {"card": torch.cuda.get_device_name(), "copy_tb_s": round(bandwidth / 1e9, 3), "rows": rows}
    out.write_text(json.dumps(report, indent=1))


if __name__ == "__main__":
    if len(sys.argv) != 3 or not sys.argv[2].isdecimal() or int(sys.argv[2]) == 0:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int(sys.argv[2]))
