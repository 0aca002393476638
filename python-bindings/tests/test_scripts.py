"""Scripts, graph JSON, the solvers and the command."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import fuselage as fl

RANDOM = np.random.default_rng(0)
X, W, V = RANDOM.normal(size=(30, 4)), RANDOM.random(30), RANDOM.normal(size=4)
CHAIN = "R = t(X) %*% (w * (X %*% v))"
LAPLACIAN = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(30, 30))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_script_runs_in_the_precision_of_its_inputs(dtype):
    result = fl.run(CHAIN, X=X.astype(dtype), w=W.astype(dtype), v=V.astype(dtype))["R"]
    assert_allclose(result, (X.T @ (W * (X @ V)))[:, None].astype(dtype), rtol=1e-4, strict=True)


def test_a_program_has_names_json_and_a_plan():
    program = fl.compile("S = `a b` * k; R = sum(S)", outputs=["R", "S"], dtype=np.float32)
    assert (program.inputs, program.outputs) == (["a b", "k"], ["R", "S"])
    assert program({"a b": X}, k=2)["S"].dtype == np.float32
    assert_allclose(fl.from_json(program.to_json())({"a b": X}, k=2)["R"], [[2 * X.sum()]])
    assert "R = sum(" in program.explain({"a b": X}, k=2)


def test_a_script_may_loop_and_print(capfd):
    assert fl.run("for (i in 1:3) { x = x * 2; print(x) }", x=1)["x"] == 8
    assert capfd.readouterr().err.splitlines() == ["x = 2", "x = 4", "x = 8"]


def test_outputs_are_written_in_place():
    x, target = X.copy(), np.zeros((4, 30)).T
    assert fl.run("R = X + 1", X=x, out={"R": target})["R"] is target
    fl.run("X = X * 2", X=x, out={"X": x})
    assert_allclose([target, x], [X + 1, X * 2])


def test_read_only_arrays_are_read_and_never_written(tmp_path):
    np.save(tmp_path / "w.npy", W)
    for array in np.load(tmp_path / "w.npy", mmap_mode="r"), pd.DataFrame({"w": W})["w"]:
        assert_allclose(np.asarray(fl.run("R = w * 2", w=array)["R"])[:, 0], W * 2)
        with pytest.raises(fl.ArgumentError, match="read-only"):
            fl.run("R = w * 2", w=W, out={"R": array})
        assert_allclose(array, W)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: fl.run("R = X +"), fl.ScriptError, "expected"),
        (lambda: fl.from_json("{"), fl.ScriptError, "JSON"),
        (lambda: fl.run("R = X %*% X", X=X), fl.ShapeError, "30 x 4"),
        (lambda: fl.run("R = X + Y", X=X), fl.ArgumentError, "`Y`"),
        (lambda: fl.run("R = X", X=X + 1j), fl.ArgumentError, "complex128"),
        (lambda: fl.run("R = X", X="text"), fl.ArgumentError, "`X` holds"),
        (lambda: fl.run("R = X", X=np.zeros((2, 2, 2))), fl.ArgumentError, "3 dimensions"),
        (lambda: fl.run("R = X", X=np.ma.masked_less(X, 0)), fl.ArgumentError, "MaskedArray"),
        (lambda: fl.run("R = X", X=np.array([2**53 + 1])), fl.ArgumentError, "2\\^53"),
        (lambda: fl.run("R = X", X=X, device="tpu"), fl.ArgumentError, "tpu"),
        (lambda: fl.run("R = X", X=X, out={"R": np.zeros((30, 4), int)}), fl.ArgumentError, "dense floats"),
        (lambda: fl.run("R = X", X=X, out={"R": np.zeros((3, 4))}), fl.ShapeError, "3 x 4"),
        (lambda: fl.run("R = rand(1e7, 1e7)"), fl.OutOfMemoryError, "cannot allocate"),
        (lambda: fl.compile("R = X", dtype=int), fl.ArgumentError, "float32 or float64"),
        (lambda: (fl.run("R = 1"), fl.configure(threads=1)), fl.ArgumentError, "before the first"),
        (lambda: fl.solvers.lu(np.ones((3, 3))), fl.SolverError, "singular"),
        (lambda: fl.solvers.cg(LAPLACIAN, W, preconditioner="best"), fl.ArgumentError, "best"),
        (lambda: fl.solvers.cg(LAPLACIAN, W, max_iterations=-1), fl.ArgumentError, "-1"),
        (lambda: fl.solvers.power(LAPLACIAN, W, -1), fl.ArgumentError, "-1"),
    ],
)
def test_errors_have_their_types(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_conjugate_gradients():
    for a in LAPLACIAN, LAPLACIAN.toarray():
        x, iterations, residual = fl.solvers.cg(a, W, tolerance=1e-11, preconditioner="jacobi")
        assert_allclose(a @ x, W, strict=True)
        assert 0 < iterations <= 40 and residual <= 1e-11
    with pytest.raises(fl.NotConvergedError) as caught:
        fl.solvers.cg(LAPLACIAN, W, max_iterations=2)
    assert caught.value.iterations == 2 and caught.value.residual > 1e-3


def test_lu_powers_and_pairs():
    a = X[:4]
    factors = fl.solvers.lu(a)
    for b in V, X.T:
        assert_allclose(factors.solve(b), np.linalg.solve(a, b), strict=True)
    assert factors.condition() == pytest.approx(np.linalg.cond(a, 1), rel=0.5)
    assert_allclose(fl.solvers.power(a, V, 3), a @ a @ a @ V, strict=True)
    assert_allclose(fl.solvers.pairs(X), X @ X.T, atol=1e-5, strict=True)
    assert list(fl.solvers.lu(pd.DataFrame(a, columns=list("abcd"))).solve(V).index) == list("abcd")


def test_the_command():
    def command(script):
        line = [sys.executable, "-m", "fuselage", "run", "-e", script, "--device", "cpu"]
        done = subprocess.run(line, capture_output=True, text=True)
        return done.returncode, done.stdout

    assert [command("1 + 2"), command("1 +")] == [(0, "3\n"), (1, "")]
