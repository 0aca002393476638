#!/usr/bin/env python3
"""The workloads of index.json for any array library. As a program, it times them on NumPy.

usage: index_functions.py [f32|f64 ...]

A figure is the median of five warm calls, in milliseconds.
"""

import json
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy

from cpu.timing import times_ms
from dense import Array, Functions

CALLS = 5
DTYPES = {"f32": numpy.float32, "f64": numpy.float64}


def index_functions(uniform_like: Callable[[Array], Array], normal_like: Callable[[Array], Array]) -> Functions:
    """Each takes its inputs in the order in which the suite lists them."""
    return {
        "gather": lambda E, idx, X: (E[idx] * X).sum(),
        "gather_rows": lambda E, idx: E[idx],
        "gather_cells": lambda E, idx: E[:, 0][idx],
        "dropout": lambda X: (X * (uniform_like(X) > 0.5)).sum(),
        "dropout_column": lambda X: (X * (uniform_like(X) > 0.5)).sum(),
        "noise": lambda X: X + normal_like(X),
    }


def main(dtypes: list[str]) -> None:
    random = numpy.random.default_rng(0)
    functions = index_functions(
        lambda X: random.random(X.shape, X.dtype), lambda X: random.standard_normal(X.shape, X.dtype)
    )
    for workload in json.loads(Path(__file__).with_name("index.json").read_text())["dense"]:
        for dtype in dtypes or DTYPES:
            inputs = [
                random.random(given, DTYPES[dtype])
                if isinstance(given, list)
                else random.integers(given["up_to"], size=given["rows"])
                for given in workload["inputs"].values()
            ]
            times = times_ms(partial(functions[workload["name"]], *inputs), 1 + CALLS)[1:]
            print(workload["name"], dtype, round(statistics.median(times), 1), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
