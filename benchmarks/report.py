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
SHORT_RUN = 100  # calls


@dataclass(frozen=True)
class Row:
    """One workload in one type, as both sides measured it."""

    name: str
    dtype: str
    ms: float
    floor_ms: float
    peer: str
    peer_ms: float
    sparse: Json | None
    peer_short_run_ms: float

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
    times = ours["ms"][KEY], theirs["floor_ms"]
    short_run = min(theirs.get("set_up_ms", {}).get(way, 0) + SHORT_RUN * ms for way, ms in theirs["ms"].items())
    row = Row(ours["name"], ours["dtype"], *times, peer, theirs["ms"][peer], ours.get("sparse"), short_run)
    if min(row.ms, row.floor_ms, row.peer_ms) <= 0:
        sys.exit(f"{row.name} {row.dtype}: a time was rounded to 0; the workload is too small to compare")
    return row


def line(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def mean_line(label: str, dtype: str, rows: list[Row]) -> str:
    over_floor = geometric_mean(row.over_floor for row in rows)
    over_peer = geometric_mean(row.over_peer for row in rows)
    return line(label, dtype, "", "", f"{over_floor:.2f}", "", "", f"{over_peer:.2f}")


def analysis(row: Row) -> list[str]:
    if not (sparse := row.sparse):
        return []
    stored = sparse["format"] + (", atomics allowed" if sparse["allow_atomics"] else "")
    cells = [stored, f"{sparse['analysis_ms']:.1f}", f"{sparse['analysis_bytes'] / 2**20:.0f}"]
    ms = sparse.get("short_run_ms")  # older files lack it
    return cells + ([f"{ms:.1f}", f"{row.peer_short_run_ms / ms:.2f}"] if ms else ["", ""])


def table(rows: list[Row], groups: list[list[str]]) -> Iterator[str]:
    """The lines for rows that are all dense or all sparse."""
    more = ["format", "analysis ms", "analysis MiB", "short run ms", "short run over peer"] if rows[0].sparse else []
    peers = "best peer", "peer ms", "speed over peer"
    yield line("workload", "type", "ms", "floor ms", "time over floor", *peers, *more)
    yield "|---|---|---:|---:|---:|---|---:|---:|" + ("---|---:|---:|---:|---:|" if more else "")
    for row in rows:
        ours = f"{row.ms:.3f}", f"{row.floor_ms:.3f}", f"{row.over_floor:.2f}"
        theirs = row.peer, f"{row.peer_ms:.3f}", f"{row.over_peer:.2f}"
        yield line(f"`{row.name}`", row.dtype, *ours, *theirs, *analysis(row))
    dtypes = sorted({row.dtype for row in rows})
    for dtype in dtypes:
        yield mean_line("geometric mean", dtype, [row for row in rows if row.dtype == dtype])
    if len(dtypes) > 1:
        yield mean_line("geometric mean", "all", rows)
    for names in groups:
        yield mean_line(f"geometric mean of {', '.join(names)}", "all", [row for row in rows if row.name in names])


def tables(rows: list[Row], groups: list[list[str]]) -> list[str]:
    """One table for the dense rows and one for the sparse, each with the means of its own groups."""
    texts = []
    for kind in ([row for row in rows if not row.sparse], [row for row in rows if row.sparse]):
        own = [names for names in groups if set(names) <= {row.name for row in kind}]
        groups = [names for names in groups if names not in own]
        if kind:
            texts.append("\n".join(table(kind, own)))
    for names in groups:
        unknown = ", ".join(sorted(set(names) - {row.name for row in rows}))
        sys.exit(f"--mean: no figures for {unknown}" if unknown else "--mean: dense and sparse workloads are mixed")
    return texts


def first_calls(pairs: list[tuple[Json, Json]]) -> list[str]:
    """The median over the workloads whose first call the peers time too, if there are any."""
    times: dict[str, list[float]] = {}
    for ours, theirs in pairs:
        if theirs["first_call_ms"]:
            for who, ms in {**ours["first_call_ms"], **theirs["first_call_ms"]}.items():
                times.setdefault(who, []).append(ms)
    medians = ", ".join(f"{who} {median(ms):.0f} ms" for who, ms in times.items())
    return [f"Median first call: {medians}."] if times else []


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
    texts = tables([joined(*pair) for pair in pairs], [group.split(",") for group in arguments.mean])
    heading = f"{peers['card']}; the floor is a copy at {peers['copy_tb_s']} TB/s."
    print(heading, *texts, *first_calls(pairs), sep="\n\n")


if __name__ == "__main__":
    main()
