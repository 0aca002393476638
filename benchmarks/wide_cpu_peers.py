#!/usr/bin/env python3
"""Time wide.json, scaled down, on the same cores with Fuselage, NumPy and scikit-learn; print a table.

It needs Linux, NumPy and scikit-learn. scikit-learn is timed on k-means, with `pairwise_distances_argmin`.
"""

import argparse
import json
import os
import statistics
from functools import partial
from pathlib import Path

import numpy
from sklearn.metrics import pairwise_distances_argmin

from cpu.suite import Json
from cpu.timing import times_ms
from cpu_peers import HERE, alone, keep_to_cores, run_fuselage
from dense import Array, plain
from report import KEY, line
from wide import NEIGHBOURS, neighbours_function, wide_functions

CALLS = 5
DTYPES = {"f32": numpy.float32, "f64": numpy.float64}


def scaled(workload: Json, root: int) -> Json:
    """The workload with its product `root` squared times smaller. Counts of up to 1024 stay."""

    def count(cells: int) -> int:
        return cells if cells <= 1024 else cells // root if cells < 1 << 20 else cells // root**2

    inputs = {name: [count(rows), count(cols)] for name, (rows, cols) in workload["inputs"].items()}
    return {key: value for key, value in workload.items() if key != "flops"} | {"inputs": inputs}


def log_sum_exp(S: Array) -> Array:
    peaks = S.max(1, keepdims=True)
    return peaks + numpy.log(numpy.exp(S - peaks).sum(1, keepdims=True))


def nearest(D: Array) -> tuple[Array, Array]:
    positions = D.argmin(1)
    return D[numpy.arange(len(D)), positions], positions


def smallest(D: Array) -> Array:
    positions = numpy.argpartition(D, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    return numpy.take_along_axis(positions, numpy.take_along_axis(D, positions, 1).argsort(1), 1)


def time_peers(workloads: list[Json], dtype: str) -> dict[str, dict[str, float]]:
    """For each workload, the median warm call of each peer."""
    functions = wide_functions(numpy, plain(numpy)["softmax"], log_sum_exp, nearest) | neighbours_function(smallest)
    random, times = numpy.random.default_rng(0), {}
    for workload in workloads:
        name = str(workload.get("peer", workload["name"]))
        inputs = [random.random(shape, DTYPES[dtype]) + 0.5 for shape in workload["inputs"].values()]
        calls = {"numpy": functions[name]} | ({"sklearn": pairwise_distances_argmin} if name == "kmeans_assign" else {})
        times[workload["name"]] = {
            peer: statistics.median(times_ms(partial(call, *inputs), 1 + CALLS)[1:]) for peer, call in calls.items()
        }
    return times


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fuselage", type=Path, default=HERE.parent / "target/release/fuselage", metavar="BINARY")
    parser.add_argument("--suite", type=Path, default=HERE / "wide.json", help="neighbours.json is the other one")
    parser.add_argument("--root", type=int, default=8, metavar="N", help="make products N^2 times smaller (default: 8)")
    parser.add_argument("--cores", type=int, default=cores, metavar="N", help=f"use the first N (default: {cores})")
    arguments = parser.parse_args()
    if not 1 <= arguments.root <= 32 or not 1 <= arguments.cores <= cores:
        parser.error(f"--root must be from 1 to 32, and --cores from 1 to {cores}")
    if not arguments.fuselage.is_file():
        parser.error(f"no {arguments.fuselage}: run `cargo build --release`, or give --fuselage")
    keep_to_cores(arguments.cores)
    workloads = [scaled(each, arguments.root) for each in json.loads(arguments.suite.read_text())["dense"]]

    print(line("workload", "type", "ms", "speed over NumPy", "over scikit-learn"), "|---|---|---:|---:|---:|", sep="\n")
    for dtype in DTYPES:
        ours = run_fuselage(arguments.fuselage, {"dense": workloads}, arguments.cores, "--calls", "1", dtype=dtype)
        theirs, speeds = alone(partial(time_peers, workloads, dtype)), []
        for row in ours["rows"]:
            ms, peers = row["ms"][KEY], theirs[row["name"]]
            speeds.append(peers["numpy"] / ms)
            sklearn = f"{peers['sklearn'] / ms:.2f}" if "sklearn" in peers else ""
            print(line(f"`{row['name']}`", dtype, f"{ms:.1f}", f"{speeds[-1]:.2f}", sklearn))
        print(line("geometric mean", dtype, "", f"{statistics.geometric_mean(speeds):.2f}", ""))


if __name__ == "__main__":
    main()
