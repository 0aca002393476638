#!/usr/bin/env python3
"""Time the gathers and draws of index.json on PyTorch, torch.compile, XLA and CuPy.

usage: index_peers.py OUT.json [f32|f64 ...]     (needs a GPU, torch, jax and cupy)

The method is that of peers.py. The peers get their positions as 32-bit integers, and do not check them.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from index_functions import index_functions
from peers import DTYPES, Array, Json, cupy, jax, per_call_ms, torch, uniform


def make_input(declared: Json, dtype: torch.dtype) -> Array:
    if isinstance(declared, list):
        return uniform(declared, dtype)
    return torch.randint(declared["up_to"], (declared["rows"],), dtype=torch.int32, device="cuda")


def calls_of(workload: Json, dtype: torch.dtype) -> dict[str, Callable[[], object]]:
    name, tensors = workload["name"], [make_input(declared, dtype) for declared in workload["inputs"].values()]
    eager = index_functions(torch.rand_like, torch.randn_like)[name]

    def on_xla(key: Array, *arrays: Array) -> Array:
        draws = [partial(like, draw, key) for draw in (jax.random.uniform, jax.random.normal)]
        return index_functions(*draws)[name](*arrays)

    def like(draw: Callable[..., Array], key: Array, X: Array) -> Array:
        return draw(key, X.shape, X.dtype)

    random = cupy.random.default_rng(0)
    on_cupy = index_functions(
        lambda X: random.random(X.shape, X.dtype), lambda X: random.standard_normal(X.shape, X.dtype)
    )[name]
    torch._dynamo.reset()
    arrays, jitted = [jax.dlpack.from_dlpack(tensor) for tensor in tensors], jax.jit(on_xla)
    return {
        "eager": partial(eager, *tensors),
        "inductor": partial(torch.compile(eager, dynamic=False), *tensors),
        "xla": partial(jitted, jax.random.key(0), *arrays),
        "cupy": partial(on_cupy, *map(cupy.from_dlpack, tensors)),
    }


def main(out: str, dtypes: list[str]) -> None:
    suite = json.loads(Path(__file__).with_name("index.json").read_text())
    report: Json = {"card": torch.cuda.get_device_name(), "rows": []}
    for workload in suite["dense"]:
        for dtype in dtypes or DTYPES:
            calls = calls_of(workload, DTYPES[dtype])
            times = {peer: round(per_call_ms(call, calls=5), 4) for peer, call in calls.items()}
            report["rows"].append({"name": workload["name"], "dtype": dtype, "ms": times})
            print(workload["name"], dtype, times, flush=True)
            Path(out).write_text(json.dumps(report, indent=1))
            del calls
            torch.cuda.empty_cache()
            cupy.get_default_memory_pool().free_all_blocks()


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
