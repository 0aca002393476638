#!/usr/bin/env python3
"""Time the workloads of workloads.json on the peers: PyTorch, torch.compile, XLA and cuSPARSE.

usage: peers.py OUT.json [f32|f64|WORKLOAD|dense|sparse|libraries ...]     (needs a GPU, torch, jax and cupy)
SUITE in the environment names another suite file. "dense" also times a tiny call, and "libraries" times
that, LU, the all-pairs product and CG instead of the suite. TUNED=1 adds torch.compile's slow-compiling
autotuned mode, which also fuses matrix-vector products.

Peers do not read a workload's script. Its "peer" key, or else its name, picks one of the functions
here and in dense.py, so one function can be timed at many shapes under different names.

Every figure is host wall time per call: a batch of calls, then one synchronisation, the
median of several batches. `fuselage bench` times the same way; run both on the same card.
"""

import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

# JAX reads these as it is imported.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["JAX_ENABLE_X64"] = "1"
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"

import cupy
import cupyx.cusparse
import cupyx.scipy.sparse
import cupyx.scipy.sparse.linalg
import jax
import torch

from dense import Functions, plain

Array = Any  # a tensor of PyTorch or JAX
Json = dict[str, Any]
Times = dict[str, float]  # milliseconds, by peer
Timing = tuple[int, Times, Times]  # the bytes that must move, warm calls, and first calls or a sparse peer's set-up

SUITE = json.loads(Path(os.environ.get("SUITE", Path(__file__).with_name("workloads.json"))).read_text())
# A batch has fewer calls if it would take longer than this.
BATCH_MS = 25
DTYPES = {"f32": torch.float32, "f64": torch.float64}
SPARSE_PEERS = ("spmv_stencil", "spmv_power_law", "sparse_mm_chain", "outer_loss", "als_update", "cg_iteration")


def peer_name(workload: Json, known: Collection[str]) -> str:
    name = str(workload.get("peer", workload["name"]))
    if name not in known:
        sys.exit(f'{workload["name"]}: set "peer" to one of {", ".join(known)}')
    return name


def dense_functions(xp: ModuleType) -> Functions:
    """The dense workloads over either torch or jax.numpy, with that library's own softmax."""

    def softmax(X: Array) -> Array:
        if xp is torch:
            return torch.softmax(X, 1)
        return jax.nn.softmax(X, 1)

    return plain(xp) | {"softmax": softmax, "softmax_narrow": softmax}


def wait(result: object) -> None:
    jax.block_until_ready(result)
    torch.cuda.synchronize()


def first_call_ms(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    wait(call())
    return (time.perf_counter() - start) * 1e3


def per_call_ms(call: Callable[[], object], calls: int = 50, batches: int = 5) -> float:
    wait(call())
    if calls > 1:
        calls = min(calls, math.ceil(BATCH_MS / first_call_ms(call)))
    times = []
    for _ in range(batches):
        start = time.perf_counter()
        for _ in range(calls):
            result = call()
        wait(result)
        times.append((time.perf_counter() - start) * 1e3 / calls)
    return statistics.median(times)


def uniform(shape: Sequence[int], dtype: torch.dtype) -> Array:
    return torch.rand(*shape, dtype=dtype, device="cuda") + 0.5


def copy_bytes_per_ms() -> float:
    source = uniform((1 << 29,), torch.float32)
    target = torch.empty_like(source)
    return 2 * int(source.nbytes) / per_call_ms(lambda: target.copy_(source))


def dense_bytes(workload: Json, dtype: torch.dtype) -> int:
    return int(sum(rows * cols for rows, cols in workload["traffic"]) * dtype.itemsize)


def time_dense(workload: Json, dtype: torch.dtype) -> Timing:
    inputs = [uniform(shape, dtype) for shape in workload["inputs"].values()]
    arrays = [jax.dlpack.from_dlpack(tensor) for tensor in inputs]
    name = peer_name(workload, dense_functions(torch))
    eager = dense_functions(torch)[name]
    torch._dynamo.reset()
    compiled = torch.compile(eager, dynamic=False)
    jitted = jax.jit(dense_functions(jax.numpy)[name])
    first = {"inductor": first_call_ms(lambda: compiled(*inputs)), "xla": first_call_ms(lambda: jitted(*arrays))}
    times = {
        "eager": per_call_ms(lambda: eager(*inputs)),
        "inductor": per_call_ms(lambda: compiled(*inputs)),
        "xla": per_call_ms(lambda: jitted(*arrays)),
    }
    if os.environ.get("TUNED"):
        torch._dynamo.reset()
        tuned = torch.compile(eager, dynamic=False, options={"coordinate_descent_tuning": True})
        times["inductor, tuned"] = per_call_ms(lambda: tuned(*inputs))
    return dense_bytes(workload, dtype), times, first


def drawn_places(spec: Json, shape: Sequence[int]) -> tuple[Array, Array]:
    """The rows and columns of a random pattern's entries, with repeats."""
    if spec["kind"] == "rmat":
        rows = columns = torch.zeros(shape[0] * spec["per_row"], dtype=torch.long, device="cuda")
        edges = torch.tensor([0.57, 0.76, 0.95], device="cuda")
        for _ in range(spec["scale"]):
            quarters = torch.bucketize(torch.rand(len(rows), device="cuda"), edges)
            rows, columns = 2 * rows + quarters // 2, 2 * columns + quarters % 2
        return rows, columns
    if spec["kind"] == "uniform":
        lengths = torch.full(shape[:1], spec["per_row"], device="cuda")
    else:
        lengths = (4 / torch.rand(shape[0], device="cuda") ** (1 / 1.2)).clamp(max=200_000).long()
    rows = torch.repeat_interleave(lengths)
    return rows, torch.randint_like(rows, shape[1])


def pattern(spec: Json, dtype: torch.dtype) -> Array:
    """One of the suite's sparse matrices, as CSR with 32-bit indices."""
    if spec["kind"] == "stencil":
        side = spec["side"]
        row = torch.arange(side**3, device="cuda")[:, None]
        steps = torch.tensor([-side * side, -side, -1, 0, 1, side, side * side], device="cuda")
        along = (row // steps.abs().clamp(min=1)) % side + steps.sign()
        keep = (along >= 0) & (along < side)
        lengths, columns = keep.sum(1), (row + steps)[keep]
        values = torch.where(steps == 0, 6.0, -1.0).to(dtype).expand_as(keep)[keep]
        shape = (side**3, side**3)
    else:
        shape = (1 << spec["scale"],) * 2 if spec["kind"] == "rmat" else (spec["rows"], spec["cols"])
        rows, columns = drawn_places(spec, shape)
        cells = torch.unique(rows * shape[1] + columns)
        lengths, columns = torch.bincount(cells // shape[1], minlength=shape[0]), cells % shape[1]
        values = uniform(columns.shape, dtype)
    starts = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
    return torch.sparse_csr_tensor(starts.int(), columns.int(), values, shape)


def time_sparse(workload: Json, dtype: torch.dtype) -> Timing:
    name, size = peer_name(workload, SPARSE_PEERS), dtype.itemsize
    A = pattern(SUITE["patterns"][workload["pattern"]], dtype)
    rows, cols = A.shape
    traffic = A._nnz() * (size + 4) + 4 * rows + dense_bytes(workload, dtype)
    if "U" in workload["inputs"]:
        U, V = (uniform(workload["inputs"][factor], dtype) for factor in "UV")
        sampled = partial(torch.sparse.sampled_addmm, A, U, V.T, beta=0)

        def outer() -> Array:
            if name == "outer_loss":
                return (A.values() * torch.log(sampled().values() + 1e-15)).sum()
            return sampled() @ V

        return traffic, {"cusparse": per_call_ms(outer, 10)}, {}

    parts = (A.values(), A.col_indices(), A.crow_indices())
    C = cupyx.scipy.sparse.csr_matrix(tuple(map(cupy.asarray, parts)), shape=A.shape)
    x, y = uniform((cols,), dtype), uniform((rows,), dtype)
    cx, cy = cupy.asarray(x), cupy.asarray(y)
    if name == "sparse_mm_chain":
        spmv, transposed = cupyx.cusparse.spmv, C.T.tocsr()
        return (
            traffic,
            {
                "cusparse": per_call_ms(lambda: spmv(C, cy * spmv(C, cx), transa=True), 10),
                "cusparse, transposed copy": per_call_ms(lambda: spmv(transposed, cy * spmv(C, cx)), 10),
            },
            {"cusparse, transposed copy": per_call_ms(lambda: C.T.tocsr(), 1)},
        )
    if name == "cg_iteration":
        p, r, q = x, y, torch.empty_like(y)
        solution, rho, cq = torch.zeros_like(x), y.dot(y), cupy.asarray(q)

        def update(p: Array, q: Array, r: Array, solution: Array) -> tuple[Array, Array, Array]:
            a = rho / (p * q).sum()
            r = r - a * q
            return solution + a * p, r, r + ((r * r).sum() / rho) * p

        compiled = torch.compile(update)

        def call() -> object:
            cupyx.cusparse.spmv(C, cx, cq)
            return compiled(p, q, r, solution)

        return traffic, {"cusparse+inductor": per_call_ms(call)}, {}
    product = partial(cupyx.cusparse.spmv, C, cx, cy, alpha=2, beta=0.3)  # in place: beta < 1 keeps y finite
    return traffic, {"cusparse": per_call_ms(product)}, {}


def time_tiny_calls() -> Times:
    x, tiny = uniform((1000,), torch.float32), torch.compile(lambda x: (x * x + 1).sum())
    return {
        "inductor call": round(per_call_ms(lambda: tiny(x), 2000), 4),
        "inductor call and read": round(per_call_ms(lambda: tiny(x).item(), 2000), 4),
    }


def time_libraries() -> Times:
    half = torch.randn(8000, 90112, device="cuda", dtype=torch.float16)
    small = half.to(torch.int8)
    A = uniform((16384, 16384), torch.float64) + 32768 * torch.eye(16384, device="cuda")
    times = {
        "all pairs f16": per_call_ms(lambda: torch.mm(half, half.T, out_dtype=torch.float32), 3),
        "all pairs int8": per_call_ms(lambda: torch._int_mm(small, small.T), 3),
        "lu f64": per_call_ms(lambda: torch.linalg.lu_factor(A), 1),
        "lu f64, no pivot": per_call_ms(lambda: torch.linalg.lu_factor(A, pivot=False), 1),
    }
    for side in (200, 4000):
        n, sparse = side * side, cupyx.scipy.sparse
        beside = -(cupy.arange(1, n) % side != 0).astype(float)
        above = cupy.full(n - side, -1.0)
        laplace = sparse.diags([above, beside, cupy.full(n, 4.0), beside, above], [-side, -1, 0, 1, side], format="csr")
        b = cupy.random.rand(n)
        solve = partial(sparse.linalg.cg, laplace, b, maxiter=200)  # far from converged, so all 200 run
        times[f"cupy cg iteration, laplace {side}"] = per_call_ms(solve, 1, 3) / 200
    return time_tiny_calls() | {name: round(ms, 4) for name, ms in times.items()}


def main(out: str, words: list[str]) -> None:
    if "libraries" in words:
        text = json.dumps({"card": torch.cuda.get_device_name(), "ms": time_libraries()}, indent=1)
        Path(out).write_text(text)
        print(text)
        return
    dtypes = [d for d in DTYPES if d in words] or list(DTYPES)
    names = set(words) - set(DTYPES)
    bandwidth = copy_bytes_per_ms()
    report: Json = {"card": torch.cuda.get_device_name(), "copy_tb_s": round(bandwidth / 1e9, 3), "rows": []}
    print(report["card"], report["copy_tb_s"], "TB/s")
    if "dense" in names:
        report["ms"] = time_tiny_calls()
        print(report["ms"])
    for group, timer in (("dense", time_dense), ("sparse", time_sparse)):
        for workload in SUITE.get(group, ()):
            for dtype in dtypes if not names or names & {group, workload["name"]} else ():
                traffic, times, first = timer(workload, DTYPES[dtype])
                row = {"name": workload["name"], "dtype": dtype, "floor_ms": round(traffic / bandwidth, 4)}
                row["ms"] = {peer: round(ms, 4) for peer, ms in times.items()}
                row["first_call_ms"] = {peer: round(ms) for peer, ms in first.items() if group == "dense"}
                if group == "sparse":
                    row["set_up_ms"] = {peer: round(ms, 4) for peer, ms in first.items()}
                report["rows"].append(row)
                print(*row.values(), flush=True)
                Path(out).write_text(json.dumps(report, indent=1))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
