#!/usr/bin/env python3
"""Time wide.json on PyTorch, its fused attention, torch.compile, XLA and KeOps, none of them with TF32.

usage: wide_peers.py OUT.json [SECONDS]     (needs what peers.py needs; KeOps is timed if pykeops is installed)

Each peer compiles in a process of its own for each type, or in several for a long suite, all at once. Then they take
turns at the device, and are timed as in peers.py. No compile starts after SECONDS (600), and what is not compiled is
left out, with a note. SUITE in the environment names another suite file: neighbours.json, on which CuPy is timed too,
or the wide sweep.
The figures also have the rate of a large product by cuBLAS.
"""

import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

os.environ.setdefault("SUITE", str(Path(__file__).with_name("wide.json")))

import peers  # before JAX, whose settings it makes

# isort: split
import cupy
import jax
import torch

from dense import Array, Functions
from wide import NEIGHBOURS, neighbours_function, wide_functions

CALLS, BATCHES = 5, 3
# XLA keeps the memory that it has used until its process ends, so it goes first.
PEERS = ["xla", "inductor", "eager", "fused attention", "cupy", *(["keops"] if find_spec("pykeops") else [])]
# The most workloads that XLA or torch.compile compiles in one process.
MAX_SHARE = 14
# How long after the deadline a compile may end. A process that takes longer is lost with all of its workloads.
GRACE_SECONDS = 25
# XLA takes many minutes to compile a product of 3 columns, and KeOps has no fast way for long rows.
INNER_WIDTHS = {"xla": range(4, sys.maxsize), "keops": range(129)}
Call = Callable[[], object]


def keops_functions() -> Functions:
    from pykeops.torch import Vi, Vj

    def kmeans_assign(X: Array, C: Array) -> tuple[Array, Array]:
        distances, positions = Vi(X).sqdist(Vj(C)).min_argmin(1)
        return positions, distances.sum()

    def gauss(X: Array, Y: Array, b: Array) -> Array:
        kernel = (-Vi(X).sqdist(Vj(Y))).exp()
        return (kernel * Vj(b)).sum(1)

    def attention(Q: Array, K: Array, V: Array) -> Array:
        scores = (Vi(Q) | Vj(K)) / 8
        return scores.sumsoftmaxweight(Vj(V), axis=1)

    def log_sum_exp(X: Array, W: Array) -> Array:
        scores = (Vi(X) | Vj(W)) / 16
        return scores.logsumexp(1)

    def neighbours(Q: Array, X: Array) -> Array:
        return Vi(Q).sqdist(Vj(X)).argKmin(NEIGHBOURS, 1)

    return {function.__name__: function for function in (kmeans_assign, gauss, attention, log_sum_exp, neighbours)}


def fused_attention(*operands: Array) -> Array:
    heads = [operand[None, None] for operand in operands]
    return torch.nn.functional.scaled_dot_product_attention(*heads, scale=1 / 8)


def functions_of(peer: str) -> Functions:
    if peer == "keops":
        return keops_functions()
    if peer == "fused attention":
        return {"attention": fused_attention}
    if peer == "cupy":
        return neighbours_function(lambda D: cupy.argpartition(D, NEIGHBOURS, axis=1)[:, :NEIGHBOURS].copy())
    if peer == "xla":
        softmax, log_sum_exp = partial(jax.nn.softmax, axis=1), partial(jax.nn.logsumexp, axis=1)
        functions = wide_functions(jax.numpy, softmax, log_sum_exp, lambda D: (D.min(1), D.argmin(1)))
        neighbours = neighbours_function(lambda D: jax.lax.top_k(-D, NEIGHBOURS)[1], jax.jit)
        return {name: jax.jit(function) for name, function in functions.items()} | neighbours
    functions = wide_functions(torch, lambda S: S.softmax(1), lambda S: S.logsumexp(1), lambda D: D.min(1))
    if peer == "eager":
        return functions | neighbours_function(lambda D: D.topk(NEIGHBOURS, 1, largest=False).indices)
    # One function may be compiled for many shapes, and must never fall back to eager mode.
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 1 << 20
    return {name: torch.compile(function, dynamic=False) for name, function in functions.items()}


def each_call(peer: str, functions: Functions, dtype: str, workloads: list[peers.Json]) -> Iterator[tuple[str, Call]]:
    """Each workload that the peer has a function for, and its call on fresh inputs."""
    for workload in workloads:
        function = functions.get(str(workload.get("peer", workload["name"])))
        shapes = list(workload["inputs"].values())
        if function is None or shapes[0][1] not in INNER_WIDTHS.get(peer, range(sys.maxsize)):
            continue
        inputs = [peers.uniform(shape, peers.DTYPES[dtype]) for shape in shapes]
        convert = {"xla": jax.dlpack.from_dlpack, "cupy": cupy.from_dlpack}.get(peer, lambda tensor: tensor)
        yield workload["name"], partial(function, *map(convert, inputs))
        del inputs
        torch.cuda.empty_cache()


def work(peer: str, dtype: str, workloads: list[peers.Json], deadline: float, parent: Connection) -> None:
    """Compiles, tells the parent so, waits for its turn, and sends its times."""
    functions = functions_of(peer)

    def attempt(measure: Callable[[Call], float], until: float = math.inf) -> peers.Times:
        times = {}
        for name, call in each_call(peer, functions, dtype, workloads):
            if time.monotonic() > until:
                print(f"{peer} had no time to compile {name} in {dtype}", file=sys.stderr)
                continue
            try:
                times[name] = round(measure(call), 4)
            except RuntimeError as error:
                print(f"{peer} failed on {name} in {dtype}: {str(error)[:200]}", file=sys.stderr)
        return times

    if peer in ("xla", "inductor", "keops"):
        compiled = attempt(peers.first_call_ms, deadline)
        workloads = [workload for workload in workloads if workload["name"] in compiled]
    parent.send(None)
    parent.recv()
    parent.send(attempt(lambda call: peers.per_call_ms(call, CALLS, BATCHES)))


def time_peers(seconds: float) -> dict[tuple[str, str], peers.Times]:
    """The times of each peer in each type."""
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    if "keops" in PEERS:
        # Its first import builds a library, which two processes must not do at once.
        import_module("pykeops.torch")
    context, deadline = get_context("spawn"), time.monotonic() + seconds
    workers: dict[tuple[str, str, int], Any] = {}
    workloads = peers.SUITE["dense"]
    for peer in PEERS:
        shares = math.ceil(len(workloads) / MAX_SHARE) if peer in ("xla", "inductor") else 1
        for dtype, share in product(peers.DTYPES, range(shares)):
            pipe, other_end = context.Pipe()
            process = context.Process(target=work, args=(peer, dtype, workloads[share::shares], deadline, other_end))
            process.start()
            other_end.close()
            workers[peer, dtype, share] = process, pipe
    for key, (process, pipe) in list(workers.items()):
        try:
            if not pipe.poll(max(deadline + GRACE_SECONDS - time.monotonic(), 0)):
                raise EOFError
            pipe.recv()
        except EOFError:
            print("left out, since it failed or was still compiling:", *key, file=sys.stderr)
            process.kill()
            del workers[key]
    times: dict[tuple[str, str], peers.Times] = {}
    for (peer, dtype, _), (process, pipe) in workers.items():
        pipe.send(None)
        own = pipe.recv()
        times.setdefault((peer, dtype), {}).update(own)
        # KeOps writes its cache as the process ends, and a kill would leave that unreadable.
        process.join()
        print(peer, dtype, own, flush=True)
    return times


def product_tflops(dtype: torch.dtype) -> float:
    side = 8192
    square = peers.uniform((side, side), dtype)
    return round(2 * side**3 / peers.per_call_ms(lambda: square @ square, CALLS, BATCHES) / 1e9, 1)


def main(out: Path, seconds: float) -> None:
    times, bandwidth = time_peers(seconds), peers.copy_bytes_per_ms()
    rows = [
        {
            "name": workload["name"],
            "dtype": dtype,
            "floor_ms": round(peers.dense_bytes(workload, peers.DTYPES[dtype]) / bandwidth, 6),
            "ms": {peer: ms for peer in PEERS if (ms := times.get((peer, dtype), {}).get(workload["name"]))},
            "first_call_ms": {},
        }
        for workload in peers.SUITE["dense"]
        for dtype in peers.DTYPES
    ]
    rates = {name: product_tflops(dtype) for name, dtype in peers.DTYPES.items()}
    report = {"card": torch.cuda.get_device_name(), "copy_tb_s": round(bandwidth / 1e9, 3), "gemm_tflops": rates}
    print(report)
    out.write_text(json.dumps(report | {"rows": rows}, indent=1))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3) or not all(word.isdecimal() for word in sys.argv[2:]):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 600)
