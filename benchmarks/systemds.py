#!/usr/bin/env python3
"""Train five of SystemDS's algorithms and a network with the agent and with its own fused Java, and compare."""

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SCRIPT = Path(__file__).resolve().with_suffix(".dml")
NETWORK = SCRIPT.with_name("systemds-batches.dml")
ALGORITHMS = ["lmCG", "l2svm", "multiLogReg", "glm", "kmeans"]
FUSED_JAVA = """<root>
  <sysds.codegen.enabled>true</sysds.codegen.enabled>
  <sysds.codegen.compiler>janino</sysds.codegen.compiler>
</root>"""
# Iterative training carries differences in the order of sums forward.
TOLERANCE = 1e-6


class Training(NamedTuple):
    first_seconds: float
    second_seconds: float
    process_seconds: float
    model_size: float


def train(options: argparse.Namespace, name: str, agent: Path | None) -> Training:
    """One JVM, with an empty kernel cache. With the agent, SystemDS gets no configuration, as a new user's does not."""
    home = options.systemds.resolve()
    command = [options.java, f"-Xmx{options.heap}", "--add-modules", "jdk.incubator.vector"]
    command += [f"-javaagent:{agent.resolve()}"] if agent else []
    command += ["-cp", f"{home}/SystemDS.jar:{home}/lib/*", "org.apache.sysds.api.DMLScript"]
    command += ["-exec", "singlenode", "-stats", *([] if agent else ["-config", "fused.xml"])]
    if name in ALGORITHMS:
        command += ["-f", SCRIPT, "-nvargs", f"rows={options.rows}", f"cols={options.cols}"]
        command += [f"only={ALGORITHMS.index(name)}"]
    else:
        command += ["-f", NETWORK, "-nvargs", f"batches={options.batches}"]
    with tempfile.TemporaryDirectory() as work:
        Path(work, "fused.xml").write_text(FUSED_JAVA)
        environment = os.environ | {"FUSELAGE_CACHE_DIR": f"{work}/kernels"}
        began = time.perf_counter()
        run = subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - began
    lines = re.findall(r"^trained \S+ (\S+) (\S+)$", run.stdout, re.MULTILINE)
    if run.returncode != 0 or len(lines) != 2:
        sys.exit(f"SystemDS failed:\n{run.stdout[-2000:]}{run.stderr[-2000:]}")
    training = Training(float(lines[0][0]), float(lines[1][0]), seconds, float(lines[1][1]))
    notes = re.findall(r"^Fuselage.*", run.stderr + run.stdout, re.MULTILINE)
    print(f"{name}, {'with' if agent else 'without'} the agent: {training}", *notes, sep="\n", flush=True)
    return training


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systemds", type=Path, help="the folder with SystemDS.jar and lib/")
    parser.add_argument("agent", type=Path, help="fuselage-systemds.jar")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--cols", type=int, default=128)
    parser.add_argument("--batches", type=int, default=256, help="of 1024 rows each, for the network")
    parser.add_argument("--java", default="java")
    parser.add_argument("--heap", default="20g")
    options = parser.parse_args()

    names = [*ALGORITHMS, "network"]
    ours = {name: train(options, name, options.agent) for name in names}
    theirs = {name: train(options, name, None) for name in names}
    speeds = {name: [theirs[name][at] / ours[name][at] for at in range(3)] for name in names}
    print("\n| Model | SystemDS: first run, second run, process, s | With Fuselage, s | Speed |")
    print("|---|---|---|---|")
    for name in names:
        times = [", ".join(f"{seconds:.3g}" for seconds in side[name][:3]) for side in (theirs, ours)]
        print(f"| {name} | {times[0]} | {times[1]} | {', '.join(f'{speed:.1f}' for speed in speeds[name])} |")
    means = [statistics.geometric_mean(speeds[name][at] for name in ALGORITHMS) for at in range(3)]
    print(f"| geometric mean of the five | | | {', '.join(f'{mean:.1f}' for mean in means)} |")

    sizes = {name: (ours[name].model_size, theirs[name].model_size) for name in ours}
    different = {name: pair for name, pair in sizes.items() if not math.isclose(*pair, rel_tol=TOLERANCE)}
    if different:
        sys.exit(f"the models' sums of magnitudes differ, with Fuselage and without: {different}")


if __name__ == "__main__":
    main()
