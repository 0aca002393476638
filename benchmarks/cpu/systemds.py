"""Times the workloads' own scripts in Apache SystemDS with its fused Java operators, one JVM for each."""

import importlib.util
import json
import re
import shutil
import statistics
import struct
import subprocess
import sys
from pathlib import Path

import numpy

from .suite import Json, load_pattern, pattern_file, workloads

# The passes in which the JVM compiles, and those that count.
WARMING_PASSES = 6
TIMED_PASSES = 5
# The heap starts large, so that no timed pass pays for its growth.
JAVA_OPTIONS = [
    "--add-modules=jdk.incubator.vector",
    "-XX:InitialRAMPercentage=5",
    "-XX:MaxRAMPercentage=60",
    "-XX:+UseTransparentHugePages",
]
SETTINGS = {
    "sysds.codegen.enabled": "true",
    "sysds.codegen.api": "java",
    "sysds.codegen.compiler": "janino",
    "sysds.localtmpdir": "local",
    "sysds.scratch": "scratch",
}
# An empty loop ends a block of statements, and SystemDS fuses nothing across blocks.
FENCE = "while (FALSE) {}"
# The head of a Hadoop sequence file: the classes of its keys and values, no compression, no metadata, a marker.
CLASSES = [b"org.apache.sysds.runtime.matrix.data." + name for name in (b"MatrixIndexes", b"MatrixBlock")]
SEQUENCE_FILE = b"SEQ\x06" + b"".join(bytes([len(name)]) + name for name in CLASSES) + bytes(2 + 4 + 16)
SPARSE_BLOCK = 2


def class_path(home: Path | None) -> str:
    """The jars in and under a folder, by default that of the `systemds` wheel."""
    if home is None:
        package = importlib.util.find_spec("systemds")
        if package is None or package.origin is None:
            raise ImportError("No module named 'systemds'")
        home = Path(package.origin).parent
    jars = sorted(home.resolve().rglob("*.jar"), key=lambda jar: (jar.name != "SystemDS.jar", jar))
    if not jars:
        raise ImportError(f"no jars in {home}")
    if shutil.which("java") is None:
        raise ImportError("no `java` on the PATH")
    return ":".join(map(str, jars))


def outputs(workload: Json) -> list[str]:
    """Those that the workload names, or else what its script assigns and does not read again."""
    script = workload["script"]
    assignments = re.finditer(r"(?:^|[;\n])\s*(\w+)\s*=(?!=)", script)
    unread = [found[1] for found in assignments if not re.search(rf"\b{found[1]}\b", script[found.end() :])]
    return list(workload.get("outputs", unread))


def timed_script(workload: Json, sparse_file: str | None) -> str:
    inputs = {"A": f'read("{sparse_file}")'} if sparse_file else {}
    for seed, (name, value) in enumerate(workload["inputs"].items(), 1):
        is_matrix = isinstance(value, list)
        inputs[name] = f"rand(rows={value[0]}, cols={value[1]}, min=0.5, max=1.5, seed={seed})" if is_matrix else value
    # Printing the results keeps SystemDS from dropping the work that makes them.
    used = f"toString(list({', '.join(outputs(workload))}), rows=1, cols=1)"
    passes = WARMING_PASSES + TIMED_PASSES
    one_pass = [
        "\n".join(f"{name} = given_{name}" for name in inputs),
        "started = time()",
        workload["script"],
        'print("ms " + (time() - started) / 1e6)',
        f'if (pass == {passes}) print("total " + {used})',
    ]
    given = [f"given_{name} = {value}" for name, value in inputs.items()]
    return "\n".join([*given, FENCE, f"for (pass in 1:{passes}) {{", f"\n{FENCE}\n".join(one_pass), "}\n"])


def binary_file(suite: Json, workload: Json, patterns: Path) -> str:
    """Writes the sparse matrix as SystemDS's own format holds one block, since it is very slow to read text."""
    path = pattern_file(suite, workload["pattern"], patterns).with_suffix(".bin")
    if not path.exists():
        (values, columns, starts), (rows, cols) = load_pattern(suite, workload, patterns)
        entries = numpy.empty(len(values), [("column", ">i4"), ("value", ">f8")])
        entries["column"], entries["value"] = columns, values
        # Each row is its length and then its entries, which are three words each.
        words = numpy.insert(entries.view(">i4"), 3 * starts[:-1].astype(int), numpy.diff(starts))
        count = struct.pack(">q" if rows * cols >= 2**31 else ">i", len(values))
        key, block = struct.pack(">qq", 1, 1), struct.pack(">iiB", rows, cols, SPARSE_BLOCK) + count
        with path.open("wb") as file:
            file.write(SEQUENCE_FILE + struct.pack(">ii", len(key + block) + words.nbytes, len(key)) + key + block)
            words.tofile(file)
        facts = {"data_type": "matrix", "format": "binary", "rows": rows, "cols": cols, "nnz": len(values)}
        facts |= dict.fromkeys(("rows_in_block", "cols_in_block"), max(rows, cols))
        path.with_suffix(".bin.mtd").write_text(json.dumps(facts))
    return path.name


def time_systemds(suite: Json, patterns: Path, home: Path | None) -> dict[str, float]:
    """The median warm pass of each workload that SystemDS can run, in milliseconds."""
    command = ["java", *JAVA_OPTIONS, "-cp", class_path(home), "org.apache.sysds.api.DMLScript"]
    command += ["-f", "timed.dml", "-config", "fused.xml", "-exec", "singlenode"]
    settings = "".join(f"<{key}>{value}</{key}>" for key, value in SETTINGS.items())
    Path(patterns, "fused.xml").write_text(f"<root>{settings}</root>")
    times = {}
    for workload in workloads(suite):
        sparse_file = binary_file(suite, workload, patterns) if "pattern" in workload else None
        Path(patterns, "timed.dml").write_text(timed_script(workload, sparse_file))
        run = subprocess.run(command, cwd=patterns, capture_output=True, text=True, check=False)
        if re.search(r"^total ", run.stdout, re.MULTILINE):
            passes = re.findall(r"^ms (\S+)", run.stdout, re.MULTILINE)
            times[workload["name"]] = statistics.median(map(float, passes[WARMING_PASSES:]))
        else:
            print(f"systemds failed on {workload['name']}:\n{(run.stderr + run.stdout)[-1000:]}", file=sys.stderr)
    return times
