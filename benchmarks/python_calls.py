#!/usr/bin/env python3
"""Time the suites as NumPy functions under `fuselage.jit`, and print Markdown tables.

`dense`, `sparse` and `wide` pass PyTorch tensors on a GPU, and compare with the same scripts through `fuselage bench`.
`cpu` compares with NumPy, numexpr and JAX in this process. `latency` times a warm call on 1000 values.
It needs the package `fuselage`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import fuselage
import numpy

import dense

HERE = Path(__file__).parent
BATCHES = 5


def functions(np: Any) -> dict[str, Callable[..., Any]]:
    """The workloads by name, written with a module like NumPy. Each takes its inputs in the suite's order."""
    softmax = dense.plain(np)["softmax"]

    def kmeans_assign(X: Any, C: Any) -> Any:
        D = (C**2).sum(1) - 2 * (X @ C.T)
        return D.argmin(1), D.min(1).sum()

    def gauss(X: Any, Y: Any, b: Any) -> Any:
        return np.exp(-((X**2).sum(1, keepdims=True) + (Y**2).sum(1) - 2 * (X @ Y.T))) @ b

    def log_sum_exp(X: Any, W: Any) -> Any:
        S = X @ W.T / 16
        m = S.max(1, keepdims=True)
        return m + np.log(np.exp(S - m).sum(1, keepdims=True))

    def cg_iteration(A: Any, p: Any, x: Any, r: Any, rho: float) -> Any:
        q = A @ p
        a = rho / (p * q).sum()
        x, r = x + a * p, r - a * q
        s = (r * r).sum()
        return x, r, r + (s / rho) * p, s

    return {
        **dense.plain(np),
        "spmv_stencil": lambda A, x, y: 2 * (A @ x) + 3 * y,
        "spmv_power_law": lambda A, x, y: 2 * (A @ x) + 3 * y,
        "sparse_mm_chain": lambda A, x, y: A.T @ (y * (A @ x)),
        "outer_loss": lambda A, U, V: (A * np.log(U @ V.T + 1e-15)).sum(),
        "als_update": lambda A, U, V: ((A != 0) * (U @ V.T)) @ V,
        "cg_iteration": cg_iteration,
        "kmeans_assign": kmeans_assign,
        "kmeans_assign_low": kmeans_assign,
        "gauss_3": gauss,
        "gauss_32": gauss,
        "attention": lambda Q, K, V: softmax(Q @ K.T / 8) @ V,
        "log_sum_exp": log_sum_exp,
        "nmf_update": lambda X, W, H: (X / (W @ H.T)) @ H,
        "mlp_forward": lambda X, W, b, V: np.maximum(X @ W.T - b, 0) @ V,
        "softmax_gradient": lambda X, W, Y: X.T @ (softmax(X @ W) - Y),
    }


def expressions(evaluate: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """The workloads that numexpr can express."""
    return {
        "cell_map": lambda X, Y: evaluate("1 / (1 + exp(-(X * Y + 2)))", {"X": X, "Y": Y}),
        "cell_sum": lambda X, Y, Z: evaluate("X * Y * Z", {"X": X, "Y": Y, "Z": Z}).sum(),
        "row_sum_narrow": lambda X, Y: evaluate("X * Y", {"X": X, "Y": Y}).sum(1),
        "col_var": lambda X, m: evaluate("(X - m) ** 2", {"X": X, "m": m}).sum(0),
    }


def workloads(suite: str, kind: str) -> list[dict[str, Any]]:
    return list(json.loads((HERE / suite).read_text())[kind])


def per_call_ms(call: Callable[[], Any], calls: int, wait: Callable[[], Any] = lambda: None) -> float:
    """The method of `fuselage bench`: the median of batches that end in a wait. Each result lives until the next."""
    times = []
    for count in (2, 1, *[calls] * BATCHES):
        start = time.perf_counter()
        for _ in range(count):
            _result = call()
        wait()
        times.append((time.perf_counter() - start) / count * 1e3)
    return median(times[2:])


def bench(suite: str, chosen: list[dict[str, Any]], *options: str) -> dict[str, float]:
    """The times of `fuselage bench`."""
    with tempfile.TemporaryDirectory() as folder:
        figures, names = Path(folder, "figures.json"), [workload["name"] for workload in chosen]
        command = [sys.executable, "-m", "fuselage", "bench", str(HERE / suite), *names, "--json", str(figures)]
        subprocess.run([*command, "--no-check", "--disk-cache", *options], stdout=subprocess.DEVNULL, check=True)
        return {row["name"]: row["ms"]["fuselage"] for row in json.loads(figures.read_text())["rows"]}


@lru_cache(maxsize=1)
def kept_pattern(name: str, dtype: Any) -> Any:
    import scipy.sparse

    import peers

    A = peers.pattern(peers.SUITE["patterns"][name], dtype)
    parts = tuple(part.cpu().numpy() for part in (A.values(), A.col_indices(), A.crow_indices()))
    return fuselage.asarray(scipy.sparse.csr_array(parts, shape=A.shape), "cuda")


def on_gpu(suite: str, kind: str, arguments: argparse.Namespace) -> None:
    import torch

    dtype, calls = {"f32": torch.float32, "f64": torch.float64}[arguments.dtype], arguments.calls or 20
    chosen = workloads(suite, kind)
    rust = bench(suite, chosen, "--device", "cuda", "--dtype", arguments.dtype, "--calls", str(calls))
    print("| Workload | Rust, ms | Python, ms | Ratio |\n|---|---|---|---|")
    for workload in sorted(chosen, key=lambda workload: workload.get("pattern", "")):
        name, inputs = workload["name"], [kept_pattern(workload["pattern"], dtype)] if kind == "sparse" else []
        for shape in workload["inputs"].values():
            inputs.append(torch.rand(shape, dtype=dtype, device="cuda").add_(0.5) if isinstance(shape, list) else shape)
        ms = per_call_ms(partial(fuselage.jit(functions(numpy)[name]), *inputs), calls, torch.cuda.synchronize)
        print(f"| `{name}` | {rust[name]:.3f} | {ms:.3f} | {ms / rust[name]:.3f} |", flush=True)
        del inputs
        torch.cuda.empty_cache()
        fuselage.release_memory()


def on_cpu(arguments: argparse.Namespace) -> None:
    import jax
    import numexpr

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    random, calls = numpy.random.default_rng(0), arguments.calls or 2
    print("| Workload | ms | Speed over NumPy | over numexpr | over JAX |\n|---|---|---|---|---|")
    for workload in workloads("workloads.json", "dense"):
        name, rows = workload["name"], workload["inputs"]["X"][0]
        shapes = [(m // arguments.scale if m == rows else m, n) for m, n in workload["inputs"].values()]
        inputs = [random.random(shape) + 0.5 for shape in shapes]
        plain, compiled = functions(numpy)[name], jax.jit(functions(jax.numpy)[name])
        ours = partial(fuselage.jit(plain), *inputs)
        ms = per_call_ms(ours, calls)
        numpy.testing.assert_allclose(ours(), plain(*inputs), rtol=1e-6, atol=1e-6)
        peers = [
            partial(plain, *inputs),
            (expression := expressions(numexpr.evaluate).get(name)) and partial(expression, *inputs),
            partial(lambda run, arrays: jax.block_until_ready(run(*arrays)), compiled, jax.device_put(inputs)),
        ]
        speeds = [f"{per_call_ms(peer, calls) / ms:.2f}" if peer else "" for peer in peers]
        print(f"| `{name}` | {ms:.2f} | {' | '.join(speeds)} |", flush=True)


def latency(arguments: argparse.Namespace) -> None:
    def function(x: Any, y: Any) -> Any:
        return x * y + 2

    def report(name: str, call: Callable[..., Any], x: Any, wait: Callable[[], Any] = lambda: None) -> None:
        print(f"| {name} | {per_call_ms(partial(call, x, x + 1), arguments.calls or 2000, wait) * 1e3:.2f} |")

    print("| Call | Microseconds |\n|---|---|")
    report("`jit`, NumPy arrays", fuselage.jit(function), numpy.ones(1000))
    report("NumPy", function, numpy.ones(1000))
    try:
        import torch
    except ImportError:
        return
    if torch.cuda.is_available():
        for name, call in ("`jit`", fuselage.jit(function)), ("`torch.compile`", torch.compile(function)):
            report(f"{name}, tensors on a GPU", call, torch.ones(1000, device="cuda"), torch.cuda.synchronize)


def main() -> None:
    parts: dict[str, Callable[[argparse.Namespace], None]] = {
        "dense": partial(on_gpu, "workloads.json", "dense"),
        "sparse": partial(on_gpu, "workloads.json", "sparse"),
        "wide": partial(on_gpu, "wide.json", "dense"),
        "cpu": on_cpu,
        "latency": latency,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", choices=parts, nargs="+")
    parser.add_argument("--dtype", choices=["f32", "f64"], default="f32", help="on the GPU (default: f32)")
    parser.add_argument("--scale", type=int, default=16, metavar="N", help="on the CPU, divide rows by N (default: 16)")
    parser.add_argument("--calls", type=int, metavar="N", help="the calls in a batch")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments)


if __name__ == "__main__":
    main()
