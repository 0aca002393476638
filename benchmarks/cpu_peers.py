#!/usr/bin/env python3
"""Time the suite in f64 on the same cores with Fuselage, NumPy, numexpr, SciPy, JAX and SystemDS; print a table.

It needs Linux and NumPy. A peer that is not installed is skipped with a note. For all of them:
    pip install numpy numexpr scipy jax systemds==3.4.0      (SystemDS also needs Java 17)
"""

import argparse
import json
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import TypeVar

from cpu.libraries import PEERS
from cpu.suite import Json, save_patterns, scaled, traffic_bytes, workloads
from cpu.systemds import time_systemds
from cpu.timing import bandwidth, time_library
from report import KEY, line

Result = TypeVar("Result")
Times = dict[str, float]  # milliseconds, by workload

HERE = Path(__file__).resolve().parent
ALL_PEERS = [*PEERS, "systemds"]
# Fuselage is compared with the best peer of each group.
GROUPS = {
    "NumPy, numexpr and SciPy": ["numpy", "einsum", "numexpr", "scipy"],
    "JAX": ["jax"],
    "SystemDS": ["systemds"],
}
CHECKSUM_TOLERANCE = 1e-9


def alone(work: Callable[[], Result]) -> Result:
    """Does `work` in a new process, so that no library's threads or memory are left to disturb the next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work).result()


def keep_to_cores(count: int) -> None:
    """Holds for every process that is started from now on."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])
    for setting in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS", "NUMEXPR_MAX_THREADS"):
        os.environ[setting] = str(count)


def run_fuselage(binary: Path, suite: Json, cores: int, *more: str, dtype: str = "f64") -> Json:
    with tempfile.TemporaryDirectory() as folder:
        given, figures = Path(folder, "suite.json"), Path(folder, "figures.json")
        given.write_text(json.dumps(suite))
        options = ["--device", "cpu", "--dtype", dtype, "--threads", str(cores), "--json", str(figures), *more]
        if subprocess.run([binary.resolve(), "bench", given, *options], stdout=sys.stderr, check=False).returncode:
            sys.exit("`fuselage bench` failed")
        result: Json = json.loads(figures.read_text())
    return result


def run_peers(arguments: argparse.Namespace, suite: Json, patterns: Path) -> tuple[dict[str, Times], list[str]]:
    """The times of each peer, and notes on those that were skipped."""
    times: dict[str, Times] = {}
    notes, checksums = [], dict[str, float]()
    for name in [peer for peer in ALL_PEERS if peer not in arguments.skip]:
        print(f"timing {name}", file=sys.stderr)
        try:
            if name == "systemds":
                times[name] = time_systemds(suite, patterns, arguments.systemds)
                notes += [
                    f"SystemDS failed on {each['name']}."
                    for each in workloads(suite)
                    if each["name"] not in times[name]
                ]
                continue
            timings = alone(partial(time_library, name, suite, patterns, arguments.calls))
        except ImportError as error:
            notes.append(f"Skipped {name}: {error}.")
            continue
        times[name] = {workload: timing.ms for workload, timing in timings.items()}
        for workload, timing in timings.items():
            expected = checksums.setdefault(workload, timing.checksum)
            if not math.isclose(timing.checksum, expected, rel_tol=CHECKSUM_TOLERANCE):
                sys.exit(
                    f"{workload}: the checksum of {name} is {timing.checksum}, but an earlier peer's is {expected}"
                )
    return times, notes


def table(rows: list[Json], peers: list[str]) -> Iterator[str]:
    groups = {label: members for label, members in GROUPS.items() if set(members) & set(peers)}
    speeds: dict[str, list[float]] = {label: [] for label in groups}
    over = [f"speed over {label}" for label in groups]
    yield line("workload", "Fuselage ms", "floor ms", "time over floor", *(f"{peer} ms" for peer in peers), *over)
    yield "|---|" + "---:|" * (3 + len(peers) + len(groups))
    for row in rows:
        ms, floor = row["ms"], row["floor_ms"]
        cells = [f"{ms[KEY]:.2f}", f"{floor:.2f}", f"{ms[KEY] / floor:.2f}"]
        cells += [f"{ms[peer]:.2f}" if peer in ms else "" for peer in peers]
        for label, members in groups.items():
            if theirs := [ms[peer] for peer in members if peer in ms]:
                speeds[label].append(min(theirs) / ms[KEY])
            cells.append(f"{speeds[label][-1]:.2f}" if theirs else "")
        yield line(f"`{row['name']}`", *cells)
    over_floor = geometric_mean(row["ms"][KEY] / row["floor_ms"] for row in rows)
    means = [f"{geometric_mean(each):.2f}" if each else "" for each in speeds.values()]
    yield line("geometric mean", "", "", f"{over_floor:.2f}", *[""] * len(peers), *means)
    least = [f"{min(each):.2f}" if each else "" for each in speeds.values()]
    yield line("least", "", "", "", *[""] * len(peers), *least)


def read_arguments() -> tuple[argparse.Namespace, Json]:
    """The options, and the scaled suite with only the chosen workloads."""
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="default: all")
    parser.add_argument("--fuselage", type=Path, default=HERE.parent / "target/release/fuselage", metavar="BINARY")
    parser.add_argument("--suite", type=Path, default=HERE / "workloads.json", metavar="FILE")
    parser.add_argument("--scale", type=int, default=8, metavar="N", help="divide the rows by N (default: 8)")
    parser.add_argument("--cores", type=int, default=cores, metavar="N", help=f"use the first N (default: {cores})")
    parser.add_argument("--calls", type=int, default=5, metavar="N", help="timed calls of each library (default: 5)")
    parser.add_argument("--no-check", action="store_true", help="time Fuselage without checking its results")
    parser.add_argument("--systemds", type=Path, metavar="FOLDER", help="its jars (default: those of its wheel)")
    parser.add_argument("--skip", action="append", default=[], choices=ALL_PEERS, help="leave out a peer")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the figures")
    arguments = parser.parse_args()
    if min(arguments.scale, arguments.calls) < 1 or not 1 <= arguments.cores <= cores:
        parser.error(f"--scale and --calls must be at least 1, and --cores from 1 to {cores}")
    if not arguments.fuselage.is_file():
        parser.error(f"no {arguments.fuselage}: run `cargo build --release`, or give --fuselage")
    try:
        suite = scaled(json.loads(arguments.suite.read_text(encoding="utf-8-sig")), arguments.scale)
    except (OSError, ValueError) as error:
        parser.error(f"{arguments.suite}: {error}")
    except KeyError as error:
        parser.error(f"{arguments.suite}: {error} is missing")
    if unknown := set(arguments.workloads) - {workload["name"] for workload in workloads(suite)}:
        parser.error(f"the suite has no {', '.join(sorted(unknown))}")
    for group in ("dense", "sparse") if arguments.workloads else ():
        suite[group] = [workload for workload in suite.get(group, ()) if workload["name"] in arguments.workloads]
    return arguments, suite


def measure(arguments: argparse.Namespace, suite: Json) -> Json:
    keep_to_cores(arguments.cores)
    options = ["--calls", "1", *(["--no-check"] if arguments.no_check else [])]
    ours = run_fuselage(arguments.fuselage, suite, arguments.cores, *options)
    rates = alone(partial(bandwidth, arguments.cores))
    with tempfile.TemporaryDirectory() as folder:
        patterns = Path(folder)
        save_patterns(suite, patterns)
        times, notes = run_peers(arguments, suite, patterns)
        traffic = {workload["name"]: traffic_bytes(suite, workload, patterns) for workload in workloads(suite)}
    for row in ours["rows"]:
        row["floor_ms"] = traffic[row["name"]] / max(rates.values())
        row["ms"] |= {peer: ms[row["name"]] for peer, ms in times.items() if row["name"] in ms}
    gb_s = {kind: round(rate / 1e6, 1) for kind, rate in rates.items()}
    return {"card": ours["card"], "scale": arguments.scale, "gb_s": gb_s, "notes": notes, "rows": ours["rows"]}


def show(figures: Json) -> None:
    gb_s, rows = figures["gb_s"], figures["rows"]
    print(f"{figures['card']}; rows divided by {figures['scale']}.")
    print(f"Memory copies at {gb_s['copy']} GB/s and is read at {gb_s['read']} GB/s; the floor takes the faster.\n")
    peers = [peer for peer in ALL_PEERS if any(peer in row["ms"] for row in rows)]
    print(*table(rows, peers), "", *figures["notes"], sep="\n")


def main() -> None:
    arguments, suite = read_arguments()
    figures = measure(arguments, suite)
    show(figures)
    if arguments.json:
        arguments.json.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
