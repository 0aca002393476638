"""Each function of `idioms.txt` gives NumPy's values, shapes and types, also when its trace meets other arguments."""

import copy
import math
import os
from pathlib import Path

import numpy as np
import pytest
from comparison import assert_same, quietly
from scipy import special

import fuselage as fl

DEVICE = os.environ.get("FUSELAGE_TEST_DEVICE")
LINES = dict(enumerate(Path(__file__).with_name("idioms.txt").read_text().splitlines(), 1))
SHAPES = [(7, 5, 3), (9, 6, 4), (4, 4, 4), (2, 3, 2), (1, 4, 1), (5, 1, 2)]


def arguments(seed, shape, kind):
    """Cells are multiples of a quarter, so that ties and zeros are common."""
    random, (m, n, p) = np.random.default_rng(seed), shape

    def draw(*shape):
        if kind == "special":
            return random.choice([np.nan, np.inf, -np.inf, 0, *random.integers(-12, 12, 24) / 4], shape)
        return (random.integers(-12, 12, shape) / 4).astype(kind)

    arrays = draw(m, n), draw(m, n), draw(p, n), draw(n, n), draw(m), draw(n), draw(n)
    return *arrays, random.integers(n, size=m), random.random((m, n)) < 0.5, random.uniform(0.9, 1), seed % 2 + 1


@pytest.mark.parametrize("kind", ["float64", "float32", "int64", "special"])
@pytest.mark.parametrize("line", [number for number, text in LINES.items() if text and text[0] != "#"])
def test_an_idiom(line, kind):
    *statements, value = LINES[line].split("; ")
    scope = {"copy": copy, "fl": fl, "math": math, "np": np, "special": special}
    exec(f"def function(X, Y, Z, S, u, v, w, i, M, a, k): {'; '.join([*statements, f'return {value}'])}", scope)
    jitted, compared = fl.jit(scope["function"], device=DEVICE), 0
    for seed, shape in enumerate(SHAPES if kind == "float64" else SHAPES[:1]):
        given = arguments(seed, shape, kind)
        try:
            expected = quietly(scope["function"], *given)
        except (IndexError, ValueError):
            with pytest.raises((IndexError, ValueError)):
                jitted(*given)
            continue
        assert_same(jitted(*given), expected, f"{LINES[line]} for {shape}", 4 if kind == "float32" else 8)
        compared += 1
    assert compared
