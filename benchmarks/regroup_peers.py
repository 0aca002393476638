#!/usr/bin/env python3
"""Time the expressions on square dense matrices of regroup.json, as written, on PyTorch and XLA.

usage: regroup_peers.py OUT.json [f32|f64 ...]     (needs a GPU, torch, jax and cupy)

The method is that of peers.py.
"""

import json
import sys
from functools import partial
from pathlib import Path
from types import ModuleType

from dense import Functions
from peers import DTYPES, Json, Times, jax, per_call_ms, torch, uniform


def expressions(xp: ModuleType) -> Functions:
    """Each takes its inputs in the order in which the suite lists them."""
    return {
        "gram_vector": lambda H, x: H.T @ H @ x,
        "outer_inside": lambda H, y, x: H.T @ y @ x.T @ H,
        "shared_part": lambda A, B: A.T @ B @ B.T @ A,
        "difference": lambda A, H, x: (A - H.T @ H) @ x,
        "common_factor": lambda A, B, C: A @ B + A @ C,
        "sum": lambda A, B: (A @ B).sum(),
        "row_sums": lambda X: (X @ X.T).sum(1),
        "diagonal": lambda X, Y: xp.diag(X @ Y.T),
        "column": lambda A, B: (A @ B)[:, 1],
        "scaling": lambda v, A: xp.diag(v[:, 0]) @ A @ xp.diag(v[:, 0]),
    }


def time_written(workload: Json, dtype: torch.dtype) -> Times:
    tensors = [uniform(shape, dtype) for shape in workload["inputs"].values()]
    calls = {
        "eager": partial(expressions(torch)[workload["name"]], *tensors),
        "xla": partial(jax.jit(expressions(jax.numpy)[workload["name"]]), *map(jax.dlpack.from_dlpack, tensors)),
    }
    return {peer: round(per_call_ms(call, calls=5), 4) for peer, call in calls.items()}


def main(out: str, dtypes: list[str]) -> None:
    suite = json.loads(Path(__file__).with_name("regroup.json").read_text())
    report: Json = {"card": torch.cuda.get_device_name(), "rows": []}
    for workload in suite["dense"]:
        for dtype in (dtypes or DTYPES) if workload["name"] in expressions(torch) else ():
            row = {"name": workload["name"], "dtype": dtype, "ms": time_written(workload, DTYPES[dtype])}
            report["rows"].append(row)
            print(*row.values(), flush=True)
            Path(out).write_text(json.dumps(report, indent=1))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
