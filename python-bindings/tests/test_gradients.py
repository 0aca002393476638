"""`grad` and `value_and_grad`, against differences of the same functions on NumPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fuselage as fl

RANDOM = np.random.default_rng(0)
X, W, LABELS = RANDOM.normal(size=(5, 3)), RANDOM.normal(size=3), np.array([0, 2, 1, 1, 0])


def differences(function, x):
    steps = np.eye(x.size).reshape(x.size, *x.shape) * 1e-6
    return np.reshape([(function(x + step) - function(x - step)) / 2e-6 for step in steps], x.shape)


def written(X, w):
    R = X * w
    R[0] = w**2
    R[R < 0] *= 3
    R[np.arange(5), LABELS] -= w[0]
    return R


@pytest.mark.parametrize(
    "function",
    [
        lambda X, w: np.logaddexp(0, X @ w) + np.logaddexp(X, w).sum(1),
        lambda X, w: np.hypot(X, w) + np.arcsinh(X) * np.cbrt(w) + np.arctanh(X / 9) + np.fmax(X, w),
        lambda X, w: (X - X.mean(0)) / X.std(0) * w + X.var(1, keepdims=True, ddof=1),
        lambda X, w: fl.logsumexp(X * w, 1) - (X * w)[np.arange(5), LABELS],
        lambda X, w: np.exp(-((X[:, None] - X * w) ** 2).sum(-1)) + abs(X[:, None] - w).sum(-1),
        lambda X, w: np.where(X > 0, X, w).max(0) + X.cumsum(0)[-2] + np.sort(w) + np.median(X, 0) + np.sort(X)[0],
        lambda X, w: np.concatenate([X.ravel()[::2], np.take(w, LABELS), X[X > 0], np.diff(w)]),
        lambda X, w: np.linalg.solve(X.T @ X, w) + np.linalg.slogdet(X.T @ X)[1] + np.linalg.eigvalsh(X.T @ X),
        lambda X, w: np.einsum("ij,j,ik->k", X, w, X) / np.linalg.norm(w) + np.trace(np.tril(X)) + np.roll(w, 1),
        lambda X, w: fl.cond(w.sum() > 0, lambda: X * w, lambda: X / w),
        written,
    ],
)
def test_gradients_agree_with_differences(function):
    def total(X, w):
        return np.sin(function(X, w)).sum()

    value, (by_x, by_w) = fl.value_and_grad(total, (0, 1))(X, W)
    assert value == pytest.approx(total(X, W))
    assert_allclose(by_x, differences(lambda X: total(X, W), X), atol=1e-5, strict=True)
    assert_allclose(by_w, differences(lambda w: total(X, w), W), atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda x: np.logaddexp(0, x), 0.5),
        (lambda x: np.logaddexp(x, 0 * x), 0.5),
        (np.arcsinh, 1),
        (np.sinc, 0),
        (lambda x: np.hypot(x, x), 0),
        (lambda x: np.hypot(x + 1, 1), 0.5**0.5),
        (lambda x: np.fmod(x + 1, 3), 1),
        (lambda x: fl.stop_gradient(x + 2) * x, 2),
    ],
)
def test_slopes_at_zero(function, slope):
    assert_allclose(fl.grad(lambda x: function(x).sum())(np.zeros(2)), slope)


def test_nests_numbers_types_and_second_derivatives():
    def function(parameters, X):
        return ((X @ parameters["w"] + parameters["b"]) ** 2).sum(), X.shape[0]

    slopes, rows = fl.grad(function, has_aux=True)({"w": W.astype("f4"), "b": 1.0}, X)
    assert_allclose(slopes["w"], (2 * X.T @ (X @ W + 1)).astype("f4"), rtol=1e-5, strict=True)
    assert (slopes["b"], rows) == (pytest.approx(2 * (X @ W + 1).sum()), 5)
    assert [fl.grad(fl.grad(lambda a: a**3))(a) for a in (1.0, 2.0)] == [6, 12]
    assert_allclose(fl.grad(lambda a, b: (a * b).sum())(W, W), W)


def test_a_loss_and_its_gradient_are_one_pass():
    loss = fl.jit(lambda w, X, y: np.mean(np.logaddexp(0, X @ w) - y * (X @ w)))
    plan = fl.value_and_grad(loss).explain(np.ones(64), np.ones((2000, 64)), np.ones(2000))
    assert sum("reads" in line and "X (" in line for line in plan.splitlines()) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fl.grad(np.sin)(X), "one float"),
        (lambda: fl.grad(np.sum)(LABELS), "argument of floats"),
        (lambda: fl.grad(np.sum, 1)(X), "argnums"),
        (lambda: fl.grad(lambda a: a * math.exp(a))(1.0), "`float`"),
        (lambda: fl.grad(lambda w: fl.fori_loop(0, 3, lambda _, w: w * w, w).sum())(W), "loop"),
    ],
)
def test_what_has_no_gradient_is_an_error(call, message):
    with pytest.raises(fl.Error, match=message):
        call()
