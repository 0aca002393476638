"""Seeded random NumPy functions give NumPy's values, shapes and types. FUSELAGE_TEST_FUNCTIONS sets how many."""

import os
import random
import re

import numpy as np
import pytest
from comparison import assert_same, quietly

import fuselage as fl

COUNT = int(os.environ.get("FUSELAGE_TEST_FUNCTIONS", 400))
DEVICE = os.environ.get("FUSELAGE_TEST_DEVICE")
DTYPES = ["float64", "float64", "float32", "int64", "int32", "uint8", "int8", "bool"]
# A and B are earlier values. These keep small multiples of a power of two exact, so that comparisons can follow them.
EXACT = """
A + B; A - B; A * B; -A; abs(A); A * 0.5; A + 2; A * a; A - k; A ** 2; A // 2; A % 3; np.floor(A); np.sign(A)
np.rint(A); A > B; A <= 1; A == B; A != 0; A & B; A | B; ~A; np.maximum(A, B); np.minimum(A, a); np.clip(A, 0, 2)
np.where(A > 0, A, B); np.where(A, k, B); np.logical_xor(A, B); A.astype(float); A.astype(np.float32); A.astype(int)
A.astype(bool); A.copy(); A.sum(AXIS); A.max(AXIS); A.min(AXIS); A.argmax(AXIS); A.argmin(AXIS); A.any(AXIS)
A.all(AXIS); np.count_nonzero(A, AXIS); A.cumsum(0); A.cumsum(-1); np.diff(A); np.sort(A); np.sort(A, 0)
np.argsort(A, stable=True); np.median(A, AXIS); A @ B; A.T @ B; A @ B.T; np.dot(A, B); np.outer(A, B); np.diag(A)
np.trace(A); np.triu(A.T @ B); A * len(B); A + B.size; A.T; A.ravel(); A.reshape(-1, 1); A.reshape(1, -1); A.squeeze()
A[KEY]; A[KEY]; A[:, KEY]; A[KEY, KEY]; A[None]; A[..., None]; A[B > 0]; A[:, B > 0]; A[B.argmax()]
A[np.argsort(B, stable=True)]; np.roll(A, k); np.flip(A); np.tile(A, 2); np.repeat(A, k, 0); np.concatenate([A, B])
np.hstack([A, B]); np.vstack([A, B]); np.stack([A, B], -1); np.column_stack([A, B]); np.ones_like(A)
np.broadcast_to(A, B.shape); put(A, np.s_[KEY], B); put(A, np.s_[KEY, KEY], B); put(A, np.s_[:, KEY], k)
put(A, B > 0, 1); ((A[:, None] - B) ** 2).sum(-1); abs(A[:, None] * B).max(AXIS); np.flatnonzero(A); np.pad(A, 1)
"""
# These round, so they come last.
ROUNDING = """
A; A / 3; A / B; np.exp(-abs(A * 1.0)); np.tanh(A * 0.3); np.sqrt(A * 1.0); A.mean(AXIS); A.var(AXIS); A.std(0, ddof=1)
np.linalg.norm(A); np.logaddexp(A * 1.0, B); np.quantile(A * 1.0, 0.3)
"""
# NumPy takes an empty mask for any axis.
REFUSALS = [
    "a last axis of 0",
    "a length that depends on cells",
    "an index of bool in 0 dimensions",
    "mask does not match.*\\(0,",
    "not a 0 x 1 value",
]
PARTS = {
    "AXIS": ["None", "0", "1", "-1", "0, keepdims=True", "-1, keepdims=True", "None, keepdims=True"],
    "KEY": [
        "0",
        "-1",
        "k",
        "1:",
        ":-1",
        ":2",
        "-2:",
        "::2",
        "::-1",
        ":k",
        "k:",
        "1:-1",
        "[0, -1]",
        "[1]",
        "k:k + 1",
        ":",
    ],
}


def put(array, key, value):
    array = array.copy()
    array[key] = value
    return array


SCOPE = {"np": np, "put": put}


def fill(form, names, choose):
    for word, choices in {**PARTS, "A": names[-3:] + names, "B": names}.items():
        while word in form:
            form = form.replace(word, choose(choices), 1)
    return form


def draw_arguments(generator, dtypes, axes, lengths):
    arrays = []
    for dtype, shape in zip(dtypes, axes, strict=True):
        cells = generator.integers(-6 * (dtype != "uint8"), 7, [lengths[axis] for axis in shape])
        arrays.append(np.asarray(cells > 0 if dtype == "bool" else cells / 2).astype(dtype))
    return dict(
        zip(["x0", "x1", "x2"], arrays, strict=True), a=int(generator.integers(8)) / 4, k=int(generator.integers(1, 3))
    )


def evaluate(expression, values):
    """The value, if NumPy has one that has at most two dimensions and stays exact."""
    try:
        value = np.asarray(quietly(eval, expression, SCOPE | values))
    except (TypeError, ValueError, IndexError, OverflowError):
        return None
    is_small = value.ndim <= 2 and value.size <= 400 and not (abs(value.astype(float)) > 1000).any()
    return value if is_small and value.dtype != np.float16 else None


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_function(seed):
    choose, generator = random.Random(seed).choice, np.random.default_rng(seed)
    dtypes = choose([["float64"] * 3, ["float32"] * 3, [choose(DTYPES) for _ in range(3)]])
    axes = ["mn", choose(["mn", "nm", "nn", "m1", "1n"]), choose(["m", "n", "n", "1", ""])]
    sizes = [{"m": choose([1, 2, 3, 5, 8]), "n": choose([1, 2, 3, 5, 6]), "1": 1} for _ in range(3)]
    calls = [draw_arguments(generator, dtypes, axes, lengths) for lengths in sizes]
    values, names, lines = dict(calls[0]), ["x0", "x1", "x2"], []
    for forms in [EXACT] * 6 + [ROUNDING]:
        forms, value = forms.strip().replace("\n", "; ").split("; "), None
        while value is None:
            expression = fill(choose(forms), names, choose)
            value = evaluate(expression, values)
        names.append(f"x{len(names)}")
        values[names[-1]] = value[()]
        lines.append(f"{names[-1]} = {expression}")
    source = "\n    ".join(["def function(x0, x1, x2, a, k):", *lines, f"return {', '.join(names[-4:])}"])
    exec(source, scope := dict(SCOPE))
    function = fl.jit(scope["function"], device=DEVICE)
    for given in calls:
        values = dict(given)
        for name, _, expression in (line.partition(" = ") for line in lines):
            if (value := evaluate(expression, values)) is None:
                break
            values[name] = value[()]
        else:
            note = f"{source}\n{ {name: (np.shape(each), np.result_type(each)) for name, each in values.items()} }"
            itemsize = 4 if any(np.result_type(each) == np.float32 for each in values.values()) else 8
            try:
                results = function(*given.values())
            except Exception as error:
                if isinstance(error, fl.Error) and re.search("|".join(REFUSALS), str(error)):
                    return
                error.add_note(note)
                raise
            assert_same(results, [values[name] for name in names[-4:]], note, itemsize)
