#!/usr/bin/env python3
"""Time the workloads of sparse_products.json on cuSPARSE, through CuPy, or on SciPy.

usage: sparse_product_peers.py OUT.json cusparse|scipy [f32|f64|WORKLOAD ...]

Each call finds the product's pattern anew. SciPy uses one core, and leaves the columns of its result unsorted.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy
import scipy.sparse

Json = dict[str, Any]
Csr = Any  # a matrix of SciPy or CuPy

SUITE = json.loads(Path(__file__).with_name("sparse_products.json").read_text())
DTYPES = {"f32": numpy.float32, "f64": numpy.float64}
FUNCTIONS: dict[str, Callable[[Csr], object]] = {
    "square": lambda A: A @ A,
    "triangles": lambda A: (A @ A).multiply(A).sum(),
}
CALLS = 3


def pattern(spec: Json) -> Csr:
    """One of the suite's matrices, with other random draws than Fuselage's."""
    if spec["kind"] == "stencil":
        line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(spec["side"],) * 2)
        return scipy.sparse.csr_matrix(scipy.sparse.kronsum(scipy.sparse.kronsum(line, line), line))
    random = numpy.random.default_rng(0)
    if spec["kind"] == "rmat":
        nodes = 1 << spec["scale"]
        quarters = random.choice(4, (nodes * spec["per_row"], spec["scale"]), p=[0.57, 0.19, 0.19, 0.05])
        bits = 1 << numpy.arange(spec["scale"])
        places = quarters // 2 @ bits, quarters % 2 @ bits
        return scipy.sparse.csr_matrix((random.random(len(quarters)) + 0.5, places), (nodes, nodes))
    shape = (spec["rows"], spec["cols"])
    if spec["kind"] == "uniform":
        lengths = numpy.full(shape[0], spec["per_row"])
    else:
        lengths = numpy.minimum(4 / (1 - random.random(shape[0])) ** (1 / 1.2), 200_000).astype(int)
    starts = numpy.concatenate([[0], lengths.cumsum()])
    values, columns = random.random(starts[-1]) + 0.5, random.integers(shape[1], size=starts[-1])
    A = scipy.sparse.csr_matrix((values, columns, starts), shape)
    A.sum_duplicates()
    return A


def per_call_ms(call: Callable[[], object], wait: Callable[[], object], calls: int) -> float:
    """The median of so many calls, after one that is not timed if there are several."""
    times = []
    for _ in range(calls + (calls > 1)):
        start = time.perf_counter()
        call()
        wait()
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times[-calls:])


def time_peer(peer: str, function: Callable[[Csr], object], A: Csr) -> float:
    if peer == "scipy":
        return per_call_ms(partial(function, A), lambda: None, 1)
    import cupy
    import cupyx.scipy.sparse

    on_device = cupyx.scipy.sparse.csr_matrix(A)
    return per_call_ms(partial(function, on_device), cupy.cuda.Device().synchronize, CALLS)


def main(out: str, peer: str, words: list[str]) -> None:
    dtypes, names = [dtype for dtype in DTYPES if dtype in words] or list(DTYPES), set(words) - set(DTYPES)
    workloads = [workload for workload in SUITE["sparse"] if not names or workload["name"] in names]
    patterns = {name: pattern(SUITE["patterns"][name]) for name in {workload["pattern"] for workload in workloads}}
    rows: list[Json] = []
    for workload in workloads:
        for dtype in dtypes:
            ms = time_peer(peer, FUNCTIONS[workload["peer"]], patterns[workload["pattern"]].astype(DTYPES[dtype]))
            rows.append({"name": workload["name"], "dtype": dtype, "ms": {peer: round(ms, 3)}})
            print(*rows[-1].values(), flush=True)
            Path(out).write_text(json.dumps({"rows": rows}, indent=1))


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[2] not in ("cusparse", "scipy"):
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2], sys.argv[3:])
