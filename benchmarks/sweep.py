#!/usr/bin/env python3
"""Write the suites that sweep widths, side widths, ranks and the shapes of wide products, or show their figures."""

import argparse
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from report import KEY, Json, joined, line, load, matched

CELLS = 10**8
# The longest row that stays on the chip of an H100 or H200, and what a second read of longer rows does to the floor.
SECOND_READ = {"softmax": (640 << 10, 3 / 2), "mm_chain": (64 << 10, 2)}
# Powers of two at which kernels change, the odd widths and primes beside them, and the extremes.
WIDTHS = (1, 2, 3, 7, 16, 17, 31, 64, 101, 127, 128, 129, 257, 511, 513, 1031, 2048, 2053, 4096, 4099, 8192, 8209)
LONG_WIDTHS = (16384, 16411, 40000, 100003, 131072, 131101, 262144, 262147, 1000000)
SIDE_WIDTHS = (1, 2, 4, 5, 7, 8, 10, 16, 17, 32, 64)
# The sizes that are swept unless all are asked for.
FEW_WIDTHS = (3, 17, 101, 513, 4099, 16384, 100003, 131072, 1000000)
FEW_SIDE_WIDTHS = (2, 7, 16, 32, 64)
RANKS = (4, 8, 16, 32, 50, 64, 128, 256)
INNER_WIDTHS = (2, 17, 64, 200, 1024)
SIDES = ((8, 100000), (100000, 8), (1001, 100000), (100000, 1001))
DTYPES = {"f32": 4, "f64": 8}
TITLES = {
    "row_sum_narrow": "rowSums(X * Y), by width",
    "col_var": "colSums((X - m) ^ 2), by width",
    "softmax": "softmax, by width",
    "mm_chain": "t(X) %*% (w * (X %*% v)), by width",
    "mlogreg_hessian": "mlogreg_hessian, by side width",
    "kmeans_cost": "kmeans_cost, by side width",
    "outer_loss": "outer_loss, by rank",
    "als_update": "als_update, by rank",
}


def suite(full: bool) -> Json:
    """Each workload is one of workloads.json at another size, and is named `WORKLOAD:SIZE`."""
    base = json.loads(Path(__file__).with_name("workloads.json").read_text())
    originals = {workload["name"]: workload for workload in base["dense"] + base["sparse"]}

    def point(name: str, size: int, traffic: list[list[int]], **inputs: list[int]) -> Json:
        return {**originals[name], "name": f"{name}:{size}", "peer": name, "inputs": inputs, "traffic": traffic}

    def dense() -> Iterator[Json]:
        for width in WIDTHS + LONG_WIDTHS if full else FEW_WIDTHS:
            X, column = [CELLS // width, width], [CELLS // width, 1]
            yield point("row_sum_narrow", width, [X, X, column], X=X, Y=X)
            yield point("col_var", width, [X], X=X, m=[1, width])
            yield point("softmax", width, [X, X], X=X)
            yield point("mm_chain", width, [X, column], X=X, w=column, v=[width, 1])
        for side in SIDE_WIDTHS if full else FEW_SIDE_WIDTHS:
            X, P = [CELLS // 90, 90], [CELLS // 90, side]
            yield point("mlogreg_hessian", side, [X, P], X=X, P=P, V=[90, side])
            X = [CELLS // 128, 128]
            yield point("kmeans_cost", side, [X], X=X, Ct=[128, side], n=[1, side])

    def sparse() -> Iterator[Json]:
        for rank in RANKS:
            U, V = [ratings["rows"], rank], [ratings["cols"], rank]
            yield point("outer_loss", rank, [U, V], U=U, V=V)
            yield point("als_update", rank, [U, V, U], U=U, V=V)

    ratings = base["patterns"]["ratings"]
    return {"dense": list(dense()), "patterns": {"ratings": ratings}, "sparse": list(sparse()) if full else []}


def wide_suite() -> Json:
    """Each workload is one of wide.json at another size, and is named `WORKLOAD:ROWSxCOLUMNS:INNER`."""
    base = json.loads(Path(__file__).with_name("wide.json").read_text())
    scripts = {workload["name"]: workload["script"] for workload in base["dense"]}

    def points(rows: int, cols: int, inner: int) -> Iterator[Json]:
        left, right = [rows, inner], [cols, inner]
        for name, inputs in (
            ("kmeans_assign", {"X": left, "C": right}),
            ("attention", {"Q": left, "K": right, "V": right}),
        ):
            yield {
                "name": f"{name}:{rows}x{cols}:{inner}",
                "peer": name,
                "script": scripts[name],
                "inputs": inputs,
                "traffic": list(inputs.values()),
                "flops": 2 * rows * cols * inner * (len(inputs) - 1),
            }

    return {"dense": [point for sides in SIDES for inner in INNER_WIDTHS for point in points(*sides, inner)]}


def over_floor(row: Json) -> float:
    """The time over the floor, with a second read of X where a row is needed twice and leaves the chip."""
    name, size = row["name"].split(":")
    longest, factor = SECOND_READ.get(name, (0, 1))
    return float(row["ms"][KEY] / row["floor_ms"] / (factor if int(size) * DTYPES[row["dtype"]] > longest else 1))


def over_peers(ours: Json, peers: Json) -> dict[tuple[str, str], float]:
    """The speed over the best peer, by workload and type."""
    return {(row.name, row.dtype): row.over_peer for row in (joined(*pair) for pair in matched(ours, peers))}


def plot(ours: Json, peers: Json | None, picture: Path) -> None:
    """Draw a panel for each workload, and print its worst points."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    leads = over_peers(ours, peers) if peers else {}
    curves: dict[str, dict[str, list[tuple[int, float, float]]]] = defaultdict(lambda: defaultdict(list))
    for row in ours["rows"]:
        name, size = row["name"].split(":")
        lead = leads.get((row["name"], row["dtype"]), math.inf)
        curves[name][row["dtype"]].append((int(size), over_floor(row), lead))

    heading = ["Sweep", "Type", "Most time over the floor", "At"]
    heading += ["Least speed over the best peer", "At"] if peers else []
    print(line(*heading), "|---" * len(heading) + "|", sep="\n")
    titles = {name: title for name, title in TITLES.items() if name in curves}
    panel_rows = math.ceil(len(titles) / 2)
    figure = Figure(figsize=(11, 2.75 * panel_rows), layout="constrained")
    figure.suptitle(f"Time over the floor on an {ours['card']}; lower is better")
    for axes, (name, title) in zip(figure.subplots(panel_rows, 2).flat, titles.items(), strict=False):
        for colour, (dtype, points) in enumerate(curves[name].items()):
            sizes, times, speeds = zip(*sorted(points), strict=True)
            axes.plot(sizes, times, f"C{colour}.-", label=f"Fuselage, {dtype}")
            slowest, weakest = max(points, key=lambda at: at[1]), min(points, key=lambda at: at[2])
            cells = [f"`{name}`", dtype, f"{slowest[1]:.2f}", str(slowest[0])]
            if peers:
                theirs = [time * speed for time, speed in zip(times, speeds, strict=True)]
                axes.plot(sizes, theirs, f"C{colour}:", label=f"best peer, {dtype}")
                cells += [f"{weakest[2]:.2f}", str(weakest[0])]
            print(line(*cells))
        axes.set(title=title, xscale="log", ylim=(0, 1.1 * axes.get_ylim()[1]))
        axes.xaxis.set_minor_formatter("")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        if sizes[-1] <= RANKS[-1]:
            axes.set_xticks(sizes)
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(picture)


def wide_tables(ours: Json, peers: Json) -> None:
    """Print the speed over the best peer at each point of the wide sweep, for f32 and f64."""
    speeds = over_peers(ours, peers)
    for workload in ("kmeans_assign", "attention"):
        print(line(f"`{workload}`", *map(str, INNER_WIDTHS)), "|---" * (1 + len(INNER_WIDTHS)) + "|", sep="\n")
        for rows, cols in SIDES:
            names = [f"{workload}:{rows}x{cols}:{inner}" for inner in INNER_WIDTHS]
            pairs = [" / ".join(f"{speeds.get((name, dtype), math.nan):.2f}" for dtype in DTYPES) for name in names]
            print(line(f"{rows} x {cols}", *pairs))
        print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    sizes = commands.add_parser("suite")
    sizes.add_argument("out", type=Path)
    sizes.add_argument("--full", action="store_true", help="three times as many widths, and the sparse ranks")
    commands.add_parser("wide-suite").add_argument("out", type=Path)
    tables = commands.add_parser("wide-tables")
    tables.add_argument("fuselage", type=Path, help="written by `fuselage bench --json`")
    tables.add_argument("peers", type=Path, help="written by wide_peers.py")
    plotting = commands.add_parser("plot")
    plotting.add_argument("fuselage", type=Path, help="written by `fuselage bench --json`")
    plotting.add_argument("peers", type=Path, nargs="?", help="written by peers.py or parallel_peers.py")
    plotting.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    if arguments.command == "suite":
        arguments.out.write_text(json.dumps(suite(arguments.full)))
    elif arguments.command == "wide-suite":
        arguments.out.write_text(json.dumps(wide_suite()))
    elif arguments.command == "wide-tables":
        wide_tables(load(arguments.fuselage), load(arguments.peers))
    else:
        plot(load(arguments.fuselage), load(arguments.peers) if arguments.peers else None, arguments.picture)


if __name__ == "__main__":
    main()
