#!/usr/bin/env python3
"""Time the algorithms of programs.json as XLA compiles them, loop and all, or compare their results with Fuselage's.

usage: program_peers.py time OUT.json [f32|f64|WORKLOAD ...]        (needs a GPU, torch, jax and cupy)
       program_peers.py compare FUSELAGE [f32|f64|WORKLOAD ...]

`compare` gives both the same inputs, uniform in [0, 1) or around 0, and prints the largest difference over the
largest value.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy

from peers import DTYPES, Array, Json, first_call_ms, jax, per_call_ms, torch, uniform

jnp, lax = jax.numpy, jax.lax
HERE = Path(__file__).parent
Outputs = dict[str, Array]


def logistic(X: Array, y: Array) -> Outputs:
    def loss(w: Array) -> Array:
        z = X @ w
        return (jnp.log1p(jnp.exp(z)) - y * z).mean()

    start = jnp.zeros((X.shape[1], 1), X.dtype)
    return {"w": lax.fori_loop(0, 50, lambda _, w: w - 0.1 * jax.grad(loss)(w), start)}


def power(A: Array) -> Outputs:
    def turn(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        u = A @ state[0]
        size = jnp.sqrt((u * u).sum())
        return u / size, size, state[2] + 1

    start = (jnp.ones((len(A), 1), A.dtype), jnp.ones((), A.dtype), 0)
    v, size, _ = lax.while_loop(lambda state: (state[1] > 0) & (state[2] < 2000), turn, start)
    return {"v": v, "size": size}


def kmeans(X: Array) -> Outputs:
    def turn(_: int, C: Array) -> Array:
        nearest = ((C * C).sum(1) - 2 * (X @ C.T)).argmin(1)
        counts = jax.ops.segment_sum(jnp.ones((len(X), 1), X.dtype), nearest, len(C))
        return jnp.where(counts > 0, jax.ops.segment_sum(X, nearest, len(C)) / counts, C)

    return {"C": lax.fori_loop(0, 20, turn, X[:256])}


def sinkhorn(X: Array, Y: Array) -> Outputs:
    def softmin(P: Array, Q: Array, h: Array) -> Array:
        return -jax.nn.logsumexp(h - ((P * P).sum(1)[:, None] + (Q * Q).sum(1) - 2 * (P @ Q.T)), 1)

    return {"g": lax.fori_loop(0, 10, lambda _, g: softmin(Y, X, softmin(X, Y, g)), jnp.zeros(len(Y), X.dtype))}


def mlp(X: Array, Y: Array, W1: Array, W2: Array) -> Outputs:
    def loss(weights: Outputs, x: Array, y: Array) -> Array:
        return -(y * jax.nn.log_softmax(jnp.tanh(x @ weights["W1"]) @ weights["W2"])).sum() / 256

    def turn(batch: int, weights: Outputs) -> Outputs:
        slopes = jax.grad(loss)(weights, *(lax.dynamic_slice_in_dim(M, batch * 256, 256) for M in (X, Y)))
        return {name: W - 0.01 * slopes[name] for name, W in weights.items()}

    return dict(lax.fori_loop(0, len(X) // 256, turn, {"W1": W1, "W2": W2}))


def nmf(X: Array, W: Array, H: Array) -> Outputs:
    def turn(_: int, factors: Outputs) -> Outputs:
        W, H = factors["W"], factors["H"]
        W = W * ((X / (W @ H.T)) @ H) / H.sum(0)
        return {"W": W, "H": H * ((X / (W @ H.T)).T @ W) / W.sum(0)}

    return dict(lax.fori_loop(0, 10, turn, {"W": W, "H": H}))


PROGRAMS: dict[str, Callable[..., Outputs]] = {f.__name__: f for f in (logistic, power, kmeans, sinkhorn, mlp, nmf)}


def inputs_of(workload: Json, dtype: str, low: float) -> Outputs:
    made = {name: uniform(shape, DTYPES[dtype]) + (low - 0.5) for name, shape in workload["inputs"].items()}
    return {name: jax.dlpack.from_dlpack(tensor) for name, tensor in made.items()}


def timed(workload: Json, dtype: str) -> Json:
    call = partial(jax.jit(PROGRAMS[workload["name"]]), **inputs_of(workload, dtype, 0.5))
    return {"first_call_ms": {"xla": round(first_call_ms(call))}, "ms": {"xla": round(per_call_ms(call, 1, 3), 3)}}


def compared(fuselage: str, workload: Json, dtype: str) -> Json:
    # Positive weights would saturate every unit of the network, and leave its first layer as it is.
    inputs = inputs_of(workload, dtype, -0.5 if workload["name"] == "mlp" else 0.0)
    expected = jax.jit(PROGRAMS[workload["name"]])(**inputs)
    with tempfile.TemporaryDirectory() as folder:
        command = [fuselage, "run", str(HERE / workload["file"]), "--dtype", dtype]
        for name, array in inputs.items():
            numpy.save(f"{folder}/{name}.npy", array)
            command.append(f"{name}={folder}/{name}.npy")
        subprocess.run(command + [f"--out={name}={folder}/{name}.out.npy" for name in expected], check=True)
        found = {name: numpy.load(f"{folder}/{name}.out.npy").reshape(R.shape) for name, R in expected.items()}
    return {name: float(abs(found[name] - R).max() / abs(R).max()) for name, R in expected.items()}


def main(mode: str, target: str, *words: str) -> None:
    workloads = json.loads((HERE / "programs.json").read_text())["dense"]
    rows = []
    for workload in [each for each in workloads if each["name"] in words] or workloads:
        for dtype in [each for each in DTYPES if each in words] or DTYPES:
            figures = timed(workload, dtype) if mode == "time" else compared(target, workload, dtype)
            rows.append({"name": workload["name"], "dtype": dtype} | figures)
            print(rows[-1], flush=True)
            if mode == "time":
                Path(target).write_text(json.dumps({"card": torch.cuda.get_device_name(), "rows": rows}, indent=1))


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in ("time", "compare"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
