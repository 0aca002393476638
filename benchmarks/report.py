#!/usr/bin/env python3
"""Join the figures of `fuselage bench --json` and peers.py into a Markdown table."""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

Json = dict[str, Any]
KEY = "fuselage"


@dataclass(frozen=True)
class Row:
    """One workload in one type, as both sides measured it."""

    name: str
    dtype: str
    ms: float
    floor_ms: float
    peer: str
    peer_ms: float

    @property
    def over_floor(self) -> float:
        return self.ms / self.floor_ms

    @property
    def over_peer(self) -> float:
        return self.peer_ms / self.ms


def load(path: Path) -> Json:
    try:
        figures: Json = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: {error}")
    if "rows" not in figures or "copy_tb_s" not in figures:
        sys.exit(f"{path}: not the figures of a suite")
    return figures


def matched(ours: Json, peers: Json) -> Iterator[tuple[Json, Json]]:
    """The rows that both files have. The others are named on standard error."""
    theirs = {(row["name"], row["dtype"]): row for row in peers["rows"]}
    for row in ours["rows"]:
        if KEY not in row["ms"]:
            sys.exit("the first file must come from `fuselage bench --json`")
        if other := theirs.pop((row["name"], row["dtype"]), None):
            yield row, other
        else:
            print(f"no peer figure: {row['name']} {row['dtype']}", file=sys.stderr)
    for name, dtype in theirs:
        print(f"no Fuselage figure: {name} {dtype}", file=sys.stderr)


def joined(ours: Json, theirs: Json) -> Row:
    peer = min(theirs["ms"], key=theirs["ms"].get)
    row = Row(ours["name"], ours["dtype"], ours["ms"][KEY], theirs["floor_ms"], peer, theirs["ms"][peer])
    if min(row.ms, row.floor_ms, row.peer_ms) <= 0:
        sys.exit(f"{row.name} {row.dtype}: a time was rounded to 0; the workload is too small to compare")
    return row


def line(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def mean_line(label: str, dtype: str, rows: list[Row]) -> str:
    over_floor = geometric_mean(row.over_floor for row in rows)
    over_peer = geometric_mean(row.over_peer for row in rows)
    return line(label, dtype, "", "", f"{over_floor:.2f}", "", "", f"{over_peer:.2f}")


def table(rows: list[Row], groups: list[str]) -> Iterator[str]:
    yield line("workload", "type", "ms", "floor ms", "time over floor", "best peer", "peer ms", "speed over peer")
    yield "|---|---|---:|---:|---:|---|---:|---:|"
    for row in rows:
        ours = f"{row.ms:.3f}", f"{row.floor_ms:.3f}", f"{row.over_floor:.2f}"
        yield line(f"`{row.name}`", row.dtype, *ours, row.peer, f"{row.peer_ms:.3f}", f"{row.over_peer:.2f}")
    dtypes = sorted({row.dtype for row in rows})
    for dtype in dtypes:
        yield mean_line("geometric mean", dtype, [row for row in rows if row.dtype == dtype])
    if len(dtypes) > 1:
        yield mean_line("geometric mean", "all", rows)
    for group in groups:
        names = group.split(",")
        if unknown := set(names) - {row.name for row in rows}:
            sys.exit(f"--mean: no figures for {', '.join(sorted(unknown))}")
        yield mean_line(f"geometric mean of {', '.join(names)}", "all", [row for row in rows if row.name in names])


def first_calls(pairs: list[tuple[Json, Json]]) -> str:
    times: dict[str, list[float]] = {}
    for ours, theirs in pairs:
        for who, ms in {**ours["first_call_ms"], **theirs["first_call_ms"]}.items():
            times.setdefault(who, []).append(ms)
    return "Median first call: " + ", ".join(f"{who} {median(ms):.0f} ms" for who, ms in times.items()) + "."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuselage", type=Path, help="written by `fuselage bench --json`")
    parser.add_argument("peers", type=Path, help="written by peers.py")
    parser.add_argument("--mean", action="append", default=[], metavar="A,B", help="add the mean of these workloads")
    arguments = parser.parse_args()
    ours, peers = load(arguments.fuselage), load(arguments.peers)
    if ours["card"] != peers["card"]:
        sys.exit(f"figures from {ours['card']} and {peers['card']} do not compare")
    pairs = list(matched(ours, peers))
    if not pairs:
        sys.exit("the two files have no workload in common")
    lines = list(table([joined(*pair) for pair in pairs], arguments.mean))
    print(f"{peers['card']}; the floor is a copy at {peers['copy_tb_s']} TB/s.\n", *lines, sep="\n")
    print(f"\n{first_calls(pairs)}")


if __name__ == "__main__":
    main()
