"""When a function is traced again, and what it may not do."""

import dataclasses
import functools
import gc
import math
import pickle
import random
import weakref

import numpy as np
import pytest
from comparison import assert_same
from numpy.testing import assert_array_equal
from scipy import special

import fuselage as fl

X = np.arange(12.0).reshape(4, 3)
RATE = 2.0


def counted(function):
    traces = []

    @fl.jit
    def jitted(*args, **kwargs):
        traces.append(None)
        return function(*args, **kwargs)

    return jitted, traces


def test_numbers_and_row_counts_are_neither_traced_nor_planned_again():
    def function(X, a, k):
        return ((X - X.mean(0)) ** 2).sum(1) * (1 - a) / X.shape[0] + X[k, 0]

    jitted, traces = counted(function)
    jitted(X, 0.5, 0)
    plans = fl.statistics()["plans"]
    for rows in range(2, 30):
        given = np.random.default_rng(rows).random((rows, 3)), rows / 7, rows - 1
        assert_same(jitted(*given), function(*given))
    assert (len(traces), fl.statistics()["plans"]) == (1, plans)


def test_what_python_reads_is_traced_for_each_value():
    jitted, traces = counted(lambda X, k, mode="sum": getattr(X, mode)() * (k if k > 2 else len(X)))
    results = [jitted(X, 3), jitted(X, 1), jitted(X[:2], 1), jitted(X, 3), jitted(X, 3, mode="max"), jitted(X, 1)]
    assert (results, len(traces)) == ([198, 264, 30, 198, 33, 264], 4)
    assert [jitted(X, k) for k in [*range(3, 80)] * 2] == [66 * k for k in range(3, 80)] * 2


def test_numbers_keep_pythons_precision_and_types():
    ones = np.ones(2, np.float32)
    difference, power = fl.jit(lambda x, a, b: x * (a - b)), fl.jit(lambda x, k: x * 2**k)
    assert [difference(ones, 1e9 + step, 1e9)[0] for step in (1, 2, 3)] == [1, 2, 3]
    for k in 2, 3, -1, 4:
        assert_array_equal(power(np.arange(3), k), np.arange(3) * 2**k, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_narrow_floats_round_as_numpys_do_in_a_wider_program(dtype):
    tiny, most = float(np.finfo(dtype).smallest_subnormal), float(np.finfo(dtype).max)
    edges = [0, -0.0, np.inf, np.nan, tiny / 2, tiny * 1.5, -tiny * 7.3, most, -most * 1.0004, most * 1.01, 1e300]
    cells = np.concatenate([edges, 1 + np.arange(64) * float(np.finfo(dtype).eps) / 4, np.arange(100) / 100])
    with np.errstate(over="ignore"):
        assert_array_equal(
            fl.jit(lambda x: x.astype(dtype) + x * 0)(cells[4:]), cells[4:].astype(dtype) + cells[4:] * 0
        )
        assert_array_equal(fl.jit(lambda x: x.astype(dtype).astype(float))(cells), cells.astype(dtype))
    for function in lambda x: (x * 10).astype(int), lambda x: (x <= 0.1).sum(), lambda x: (x + 0.2 == 0.3).sum():
        assert_same(fl.jit(function)(cells[-100:].astype(dtype)), function(cells[-100:].astype(dtype)))


def test_float32_stays_the_precision_beside_labels_and_positions():
    def function(X, y):
        return X[np.arange(len(X)), y].mean(), X.argmax(1), X[y]

    jitted, given = fl.jit(function), (X.astype(np.float32), np.array([0, 2, 1, -1]))
    assert_same(jitted(*given), function(*given))
    assert jitted(fl.asarray(given[0]), given[1])[0]._engine.is_single


def test_changed_globals_and_closures_are_seen(monkeypatch):
    shift, settings, weights = 1.0, {"power": 1}, np.ones(3)

    def scaled(X):
        return X * RATE

    def function(X):
        return (scaled(X) + shift) ** sum(settings.values()) @ (weights / 2)

    jitted, gradient = fl.jit(function), fl.grad(lambda X: function(X).sum())

    def check():
        for _ in range(2):
            assert_same(jitted(X), function(X))
            assert_same(gradient(X), fl.grad(lambda X: function(X).sum())(X))

    check()
    shift = 5.0
    check()
    settings["power"] = 2
    check()
    weights[1] = 7
    check()
    monkeypatch.setitem(globals(), "RATE", 3.0)
    check()


class Model:
    def __init__(self):
        self.w, self.b = np.ones(3), 0.5

    def plain(self, X):
        return X @ self.w + self.b

    predict = fl.jit(plain)

    @fl.jit
    def step(self, X):
        self.w = self.w + X[0]
        return self.w


def test_methods_see_their_objects_as_they_are_now():
    model = Model()
    for function in model.predict, fl.jit(model.plain), fl.jit(functools.partial(Model.plain, model)):
        for _ in range(3):
            assert_same(function(X), model.plain(X))
            model.w += 1
            assert_same(function(X), model.plain(X))
            model.b *= 2
    with pytest.raises(fl.TraceError, match="return a new one"):
        model.step(X)


def test_class_attributes_are_watched_and_names_that_are_not_read_are_not(monkeypatch):
    class Settings:
        shift = 1

    jitted, traces = counted(lambda X: {"RATE": X + Settings.shift})
    jitted(X)
    monkeypatch.setitem(globals(), "RATE", 3.0)
    jitted(X)
    assert len(traces) == 1
    Settings.shift = 2
    assert_same(jitted(X)["RATE"], X + 2)


def test_an_object_that_holds_its_own_jitted_method_is_freed():
    model = Model()
    model.b, model.owner = 1.0, model
    model.jitted = fl.jit(lambda X, model=model: model.plain(X) + model.owner.b)
    model.jitted(X)
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_nests_of_arguments_and_results():
    @dataclasses.dataclass
    class Layer:
        w: np.ndarray
        activation: object

    def function(layers, *, data):
        return {"out": [layer.activation(data["X"] @ layer.w) for layer in layers], "name": "x", "none": None}

    layers = [Layer(X[0], np.tanh), Layer(X.T, np.exp)]
    result = fl.jit(function)(layers, data={"X": X / 50})
    assert_same(result.pop("out"), function(layers, data={"X": X / 50})["out"])
    assert result == {"name": "x", "none": None}


@fl.jit
def doubled(X):
    """Twice as much."""
    return X * 2


def test_jitted_functions_nest_pickle_and_explain():
    assert pickle.loads(pickle.dumps(doubled)) is doubled and doubled.__doc__ == "Twice as much."
    assert pickle.loads(pickle.dumps(fl.jit(np.sum)))(X) == 66
    plan = fl.jit(lambda X, v: X.T @ doubled(X @ v)).explain(X, X[0])
    assert plan.startswith("1. row") and "\n2. " not in plan and "t(X) %*%" in plan


def write(array, key, value):
    array[key] = value
    return array


def stale_view(X):
    row = (copy := X.copy())[0]
    copy += 1
    return row


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (lambda X: X if X.sum() > 0 else -X, fl.TraceError, "fl.cond"),
        (lambda X: max(X[0]), fl.TraceError, "the truth"),
        (lambda X: math.exp(X[0, 0]), fl.TraceError, "`float`"),
        (lambda X: np.fft.fft(X), fl.TraceError, "numpy.fft.fft"),
        (lambda X: np.asarray(X), fl.TraceError, "np.asarray"),
        (lambda X: np.array([X.min(), X.max()]), fl.TraceError, "np.stack"),
        (lambda X: special.softmax(X), fl.TraceError, "SciPy"),
        (lambda X: special.j0(X), fl.TraceError, "`j0`"),
        (lambda X: X.tolist(), fl.TraceError, "`tolist`"),
        (lambda X: X * 1j, fl.TraceError, "complex"),
        (lambda X: X.mean(where=X > 0), fl.TraceError, "where"),
        (lambda X: X.reshape(3, 4, order="F"), fl.TraceError, "order"),
        (lambda X: X.reshape(2, 2, 3), fl.TraceError, "3 dimensions"),
        (lambda X: X[:, None] - X, fl.TraceError, "three dimensions"),
        (lambda X: np.zeros(X[X > 0].shape), fl.TraceError, "Python integer"),
        (lambda X: np.arange(5)[X.argmax(1)], fl.TraceError, "as an argument"),
        (lambda X: write(X, 0, 1), fl.TraceError, "writing to an argument"),
        (lambda X: write(X[1:], 0, 1), fl.TraceError, "writing to an argument"),
        (lambda X: write(X.copy().T, 0, 1), fl.TraceError, "through this view"),
        (lambda X: write(np.zeros((4, 3)), 0, X[0]), fl.TraceError, "like="),
        (lambda X: write(np.zeros(3), 0, X.sum()), fl.TraceError, "traced arrays"),
        (lambda X: stale_view(X), fl.TraceError, "written since"),
        (lambda X: X + np.random.normal(size=X.shape), fl.TraceError, "random numbers"),
        (lambda X: X + random.random(), fl.TraceError, "random numbers"),
        (lambda X, source=np.random.default_rng(): X + source.random(), fl.TraceError, "random numbers"),  # noqa: B008
        (lambda X: X @ X, fl.ShapeError, r"\(4, 3\) and \(4, 3\)"),
        (lambda X: X + X[:, 0], fl.ShapeError, "broadcast"),
        (lambda X: X[4], IndexError, "out of bounds"),
        (lambda X: X[X.argmax(0) + 1], fl.ShapeError, "row"),
        (lambda X: X[[0, 1], [0, 3]], fl.ShapeError, "row"),
        (lambda X: X[X > 99].max(), fl.ShapeError, "no cells"),
        (lambda X: np.linalg.inv(X[:3]), fl.ShapeError, "singular"),
        (lambda X: X.astype(int) ** 19 % 7 > 3, OverflowError, r"2\^53"),
        (lambda X: X.astype(np.uint8) + 300, OverflowError, "uint8"),
        (lambda X: X.astype(int) ** -X.astype(int), ValueError, "negative"),
    ],
)
def test_an_error_names_its_cause_and_the_users_line(function, kind, message):
    jitted = fl.jit(function)
    for _ in range(2):
        with pytest.raises(kind, match=message) as caught:
            jitted(X)
        assert 'test_tracing.py", line' in str(caught.value)


def test_a_value_may_not_outlive_its_loop():
    def function(X):
        first = []

        def body(_, total):
            first.append(X.sum())
            return total + first[0]

        return fl.fori_loop(0, 3, body, 0)

    with pytest.raises(fl.TraceError, match="outlived"):
        fl.jit(function)(X)


def test_a_warm_function_refuses_shapes_that_do_not_fit():
    function = fl.jit(lambda X, v, k: (X + v)[k])
    function(X, X[0], 0)
    with pytest.raises(fl.ShapeError, match=r"\(4, 3\) and \(4,\)"):
        function(X, X[:, 0], 0)
    with pytest.raises(IndexError, match="out of bounds"):
        function(X, X[0], 9)
    assert_same(function(X, X[0], -1), X[-1] + X[0])


@pytest.mark.parametrize("function", [lambda X, Y: abs(X[:, None] - Y).sum(-1), lambda X, Y: X[Y > 2]])
def test_lengths_that_were_equal_must_stay_so(function):
    jitted = fl.jit(function)
    assert_same(jitted(X, X), function(X, X))
    with pytest.raises(fl.ShapeError):
        jitted(X, X.T)


def test_random_numbers_follow_their_seed():
    draw = fl.jit(lambda seed: (fl.uniform((500, 4), seed), fl.normal(2000, seed)))
    (uniform, normal), again, other = draw(1), draw(1), draw(2)
    assert_same(again, (uniform, normal))
    assert (other[0] != uniform).all() and abs(uniform.mean() - 0.5) < 0.03 and abs(normal.std() - 1) < 0.1
