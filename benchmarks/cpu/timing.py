"""Times the Python libraries, and the memory. Each function here is run in a process of its own."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy

from .libraries import PEERS
from .suite import Json, dense_inputs, load_pattern, workloads

STREAM_CALLS = 5
# The arrays that the bandwidth is timed on lie far beyond any cache.
STREAM_BYTES = 1 << 30


@dataclass(frozen=True)
class Timing:
    ms: float
    # The sum of the magnitudes of all results, by which the libraries are checked against each other.
    checksum: float


def times_ms(call: Callable[[], object], calls: int) -> list[float]:
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        call()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def time_library(name: str, suite: Json, patterns: Path, calls: int) -> dict[str, Timing]:
    """The median warm call of each workload that the library has a function for."""
    peer, timings = PEERS[name](), {}
    for workload in workloads(suite):
        if function := peer.functions.get(str(workload.get("peer", workload["name"]))):
            inputs = {name: peer.dense(value) for name, value in dense_inputs(workload).items()}
            if "pattern" in workload:
                inputs["A"] = peer.sparse(*load_pattern(suite, workload, patterns))
            results = function(**inputs)
            checksum = sum(float(abs(result).sum()) for result in (results if type(results) is tuple else [results]))
            ms = statistics.median(times_ms(partial(function, **inputs), calls))
            timings[workload["name"]] = Timing(ms, checksum)
    return timings


def bandwidth(cores: int) -> dict[str, float]:
    """The most bytes that all cores together moved in a millisecond, by copying and by only reading."""
    sources, targets = (numpy.array_split(numpy.ones(STREAM_BYTES // 8, numpy.int64), cores) for _ in range(2))
    with ThreadPoolExecutor(cores) as threads:
        copy = min(times_ms(lambda: list(threads.map(numpy.copyto, targets, sources)), STREAM_CALLS))
        read = min(times_ms(lambda: list(threads.map(numpy.max, sources)), STREAM_CALLS))
    return {"copy": 2 * STREAM_BYTES / copy, "read": STREAM_BYTES / read}
