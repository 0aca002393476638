"""The suite at a size that fits a host, and its inputs as NumPy and SciPy hold them."""

import copy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy

Array = Any  # of NumPy, SciPy or JAX
Json = dict[str, Any]
Csr = tuple[Array, Array, Array]  # values, columns and row starts

LONGEST_ROW = 200_000
VALUE_BYTES = 8
INDEX_BYTES = 4
# Dense inputs repeat so many random numbers, a prime, since copying is several times faster than drawing.
DRAWN_VALUES = 1_000_003


def workloads(suite: Json) -> list[Json]:
    return [*suite.get("dense", ()), *suite.get("sparse", ())]


def shape(pattern: Json) -> tuple[int, int]:
    return (pattern["side"] ** 3,) * 2 if pattern["kind"] == "stencil" else (pattern["rows"], pattern["cols"])


def scaled(suite: Json, divisor: int) -> Json:
    """The suite with the rows of each main input divided. Columns stay, but a square pattern stays square."""
    smaller = copy.deepcopy(suite)
    for pattern in smaller.get("patterns", {}).values():
        if pattern["kind"] == "stencil":
            pattern["side"] = max(2, round(pattern["side"] / divisor ** (1 / 3)))
        else:
            for count in ("rows", "cols") if pattern["rows"] == pattern["cols"] else ("rows",):
                pattern[count] = max(2, pattern[count] // divisor)
    for workload in workloads(smaller):
        shapes = [value for value in workload["inputs"].values() if isinstance(value, list)]
        if "pattern" in workload:
            before, after = (shape(each["patterns"][workload["pattern"]])[0] for each in (suite, smaller))
        else:
            before = max(rows for rows, _ in shapes)
            after = max(2, before // divisor)
        for counts in [*shapes, *workload["traffic"]]:
            if counts[0] == before:
                counts[0] = after
    return smaller


def make_csr(pattern: Json) -> Csr:
    random, (rows, cols) = numpy.random.default_rng(0), shape(pattern)
    if pattern["kind"] == "stencil":
        side, row = pattern["side"], numpy.arange(rows)[:, None]
        steps = numpy.array([-side * side, -side, -1, 0, 1, side, side * side])
        along = row // abs(steps).clip(1) % side + numpy.sign(steps)
        inside = (along >= 0) & (along < side)
        lengths, columns = inside.sum(1), (row + steps)[inside]
        values = numpy.broadcast_to(numpy.where(steps == 0, 6.0, -1.0), inside.shape)[inside]
    else:
        if pattern["kind"] == "uniform":
            draws = numpy.full(rows, pattern["per_row"])
        else:
            draws = (4 / (1 - random.random(rows)) ** (1 / 1.2)).clip(0, LONGEST_ROW).astype(int)
        cells = numpy.sort(numpy.repeat(numpy.arange(rows), draws) * cols + random.integers(cols, size=draws.sum()))
        cells = cells[numpy.diff(cells, prepend=-1) != 0]
        lengths, columns = numpy.bincount(cells // cols, minlength=rows), cells % cols
        values = random.random(len(cells)) + 0.5
    return values, columns.astype(numpy.int32), numpy.pad(lengths.cumsum(), (1, 0)).astype(numpy.int32)


def pattern_file(suite: Json, name: str, folder: Path) -> Path:
    return folder / f"pattern{list(suite['patterns']).index(name)}.npz"


def save_patterns(suite: Json, folder: Path) -> None:
    """Makes each sparse matrix once for all peers."""

    def save(name: str) -> None:
        numpy.savez(pattern_file(suite, name, folder), *make_csr(suite["patterns"][name]))

    with ThreadPoolExecutor() as threads:
        list(threads.map(save, {workload["pattern"] for workload in workloads(suite) if "pattern" in workload}))


def load_pattern(suite: Json, workload: Json, folder: Path) -> tuple[Csr, tuple[int, int]]:
    """The parts and the shape of a workload's sparse matrix."""
    with numpy.load(pattern_file(suite, workload["pattern"], folder)) as arrays:
        values, columns, starts = arrays.values()
    return (values, columns, starts), shape(suite["patterns"][workload["pattern"]])


def dense_inputs(workload: Json) -> dict[str, Array]:
    """The same numbers for every peer. Beside a sparse matrix a column has one dimension, as SciPy prefers."""
    random, inputs = numpy.random.default_rng(1), {}
    for name, value in workload["inputs"].items():
        if isinstance(value, list):
            counts = value[0] if "pattern" in workload and value[1] == 1 else value
            value = numpy.resize(random.uniform(0.5, 1.5, min(DRAWN_VALUES, value[0] * value[1])), counts)
        inputs[name] = value
    return inputs


def traffic_bytes(suite: Json, workload: Json, patterns: Path) -> int:
    """What must cross memory once."""
    total: int = sum(rows * cols for rows, cols in workload["traffic"]) * VALUE_BYTES
    if "pattern" in workload:
        (values, _, starts), _ = load_pattern(suite, workload, patterns)
        total += len(values) * (VALUE_BYTES + INDEX_BYTES) + len(starts) * INDEX_BYTES
    return total
