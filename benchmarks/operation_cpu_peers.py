#!/usr/bin/env python3
"""Time operations.json, scaled down, with Fuselage on the CPU and with NumPy; print a table.

NumPy's figure is the best of three calls of its fastest way.
"""

import argparse
import json
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy

from cpu.timing import times_ms
from cpu_peers import HERE, run_fuselage
from operations import Json, array_ways, inputs_of, kind_of
from report import KEY, line

CALLS = 3
# Smaller counts are not scaled.
LARGE = 1_000_000


def scaled(declared: Any, divisor: int) -> Any:
    """The inputs of a workload, or a part of them, with each large count divided."""
    if isinstance(declared, dict):
        return {key: scaled(value, divisor) for key, value in declared.items()}
    if isinstance(declared, list):
        return [scaled(count, divisor) for count in declared]
    return declared // divisor if declared >= LARGE else declared


def numpy_ms(workload: Json, dtype: str) -> float:
    inputs, ways = inputs_of(numpy, workload, dtype), array_ways(numpy, workload.get("groups", 0))[kind_of(workload)]
    return min(min(times_ms(partial(way, *inputs), CALLS)) for way in ways)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="default: all")
    parser.add_argument("--fuselage", type=Path, default=HERE.parent / "target/release/fuselage", metavar="BINARY")
    parser.add_argument("--suite", type=Path, default=HERE / "operations.json", help="factors.json is the other one")
    parser.add_argument("--divisor", type=int, default=10, metavar="N", help="take 1/N of the rows (default: 10)")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), metavar="N", help="Fuselage's (default: all)")
    arguments = parser.parse_args()
    if not 1 <= arguments.divisor <= LARGE:
        parser.error(f"--divisor must be from 1 to {LARGE}")
    if not arguments.fuselage.is_file():
        parser.error(f"no {arguments.fuselage}: run `cargo build --release`, or give --fuselage")
    suite = json.loads(arguments.suite.read_text())["dense"]
    workloads = {each["name"]: each | {"inputs": scaled(each["inputs"], arguments.divisor)} for each in suite}
    time_ours = partial(run_fuselage, arguments.fuselage, {"dense": list(workloads.values())}, arguments.threads)

    print(line("workload", "type", "ms", "NumPy ms", "speed over NumPy"), "|---|---|---:|---:|---:|", sep="\n")
    for dtype in ("f32", "f64"):
        for row in time_ours("--calls", "1", *arguments.workloads, dtype=dtype)["rows"]:
            ours, theirs = row["ms"][KEY], numpy_ms(workloads[row["name"]], dtype)
            print(line(f"`{row['name']}`", dtype, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}"), flush=True)


if __name__ == "__main__":
    main()
