"""The kinds of array that calls take and give: NumPy, pandas, SciPy, DLPack and `asarray`."""

import gc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fuselage as fl

RANDOM = np.random.default_rng(0)
X, V = RANDOM.normal(size=(6, 4)), RANDOM.normal(size=4)
A = scipy.sparse.csr_array(X * (X > 0))
UNALIGNED = np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape)
FIELD = np.rec.fromarrays([V, np.zeros(4, "i1")]).f0.view(np.ndarray)


def test_any_strides_give_numpys_values():
    function = fl.jit(lambda a: a * 2 + 1)
    views = [X, X[::-1], X[:, ::2], X.T, X[1:, 1:3], X.T[1:], np.broadcast_to(V, X.shape), X[:, ::-1], X[::2], X[:0]]
    views += [X[:, 1], V[::-1], X[:1], X[:, :1], np.array(2.0), X.astype(">f8"), UNALIGNED, FIELD, X[:, :0]]
    views += [np.lib.stride_tricks.sliding_window_view(V, 2), np.broadcast_to(2.0, 5), X.astype("f2")]
    for view in views * 2:
        assert_array_equal(function(view), view * 2 + 1, strict=True)


def test_dense_inputs_are_not_copied():
    function, before = fl.jit(lambda a: a.sum(0)), fl.statistics()
    for view in [X, X.T, X[1:, 1:3], X[:, 1], pd.DataFrame(X)] * 2:
        function(view)
    assert fl.statistics()["uploads"] == before["uploads"]


def test_each_result_has_cells_of_its_own():
    x = X.copy()
    for function in [fl.jit(lambda a: (a, a, a.T))] * 2:
        first, second, third = function(x)
        first[:] = 0
        assert_array_equal([x, second, third.T], [X] * 3)


def test_results_keep_pandas_labels():
    frame = pd.DataFrame(X, index=list("uvwxyz"), columns=list("abcd"))
    centred, means, scores, total = fl.jit(lambda X, v: (X - X.mean(0), X.mean(0), X @ v, X.sum()))(frame, V)
    pd.testing.assert_frame_equal(centred, frame - frame.mean())
    pd.testing.assert_series_equal(means, frame.mean())
    pd.testing.assert_series_equal(scores, frame @ V)
    assert total == pytest.approx(X.sum())
    for moved in np.sort, lambda a: a[::-1], lambda a: np.roll(a, 1):
        assert list(fl.jit(moved)(frame["a"]).index) == list(range(6))
    with pytest.raises(fl.ArgumentError, match="align"):
        fl.jit(np.add)(frame["a"], frame["b"][::-1])


def test_pandas_columns_of_several_types():
    frame = pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": [True, False], "c": [0.5, 2]})
    assert_array_equal(fl.jit(lambda X: X + 1)(frame), [[2, 2, 1.5], [np.nan, 1, 3]])
    with pytest.raises(fl.ArgumentError, match="object"):
        fl.jit(np.sum)(frame.assign(d=["x", "y"]))


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "lil", "dia", "bsr", "dok"])
def test_scipy_formats(format):
    for a in A.asformat(format), scipy.sparse.csr_matrix(A).asformat(format):
        assert_allclose(fl.jit(lambda A, v: A.T @ (A @ v))(a, V), A.T @ (A @ V), strict=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda A: A * 2,
        lambda A: A.T,
        lambda A: A + A,
        lambda A: A * X,
        lambda A: A.multiply(V),
        lambda A: A.power(2).sqrt().maximum(0),
        lambda A: A.count_nonzero(),
        lambda A: abs(-A) / 3,
        lambda A: A > 0.5,
        lambda A: A[1:4],
        lambda A: A[[3, 0]],
        lambda A: A @ A.T,
        lambda A: (2 * A).T @ A[:, 1:],
        lambda A: A @ X.T,
        lambda A: X.T @ A,
        lambda A: A + X,
        lambda A: A.sum(0),
        lambda A: A.mean(1),
        lambda A: A.max(),
        lambda A: A.toarray(),
        lambda A: A.diagonal(),
        lambda A: A.astype(np.float32),
        lambda A: A * 2 if scipy.sparse.issparse(A) else A,
    ],
)
def test_sparse_functions_give_what_scipy_does(function):
    result, expected = fl.jit(function)(A), function(A)
    assert scipy.sparse.issparse(result) == scipy.sparse.issparse(expected)
    dense = [each.toarray() if scipy.sparse.issparse(each) else each for each in (result, expected)]
    assert_allclose(*dense, strict=True)


def test_repeated_and_unsorted_entries_add_up():
    a = scipy.sparse.csr_array(([1.0, 2.0, 3.0], [2, 0, 2], [0, 3, 3]), shape=(2, 3))
    assert_array_equal(fl.jit(lambda A: A**2)(a).toarray(), [[4, 0, 16], [0, 0, 0]])
    assert list(a.indices) == [2, 0, 2]


def test_a_large_sparse_matrix_is_never_dense():
    eye, x = scipy.sparse.eye_array(200_000), np.arange(200_000.0)
    assert fl.jit(lambda A: A @ A)(eye).nnz == 200_000
    assert_array_equal(fl.grad(lambda A, x: (A @ x).sum())(eye, x).diagonal(), x)


def test_the_star_of_a_scipy_matrix_is_refused():
    for function in lambda A: A * V, lambda A: (2 * A).T * X, lambda A: (A + A) ** 2, lambda A: A[:4] * V:
        with pytest.raises(fl.TraceError, match="SciPy matrix"):
            fl.jit(function)(scipy.sparse.csr_matrix(A))


def test_kept_arrays_are_analysed_once_and_give_kept_arrays():
    kept, function = fl.asarray(A, "cpu"), fl.jit(lambda A, v: (A @ v, A * 2, (A @ v).argmax()))
    before = fl.statistics()["uploads"]
    product, doubled, position = function(kept, V)
    assert fl.statistics()["uploads"] == before
    assert (product.shape, product.device, doubled.is_sparse, position.dtype) == ((6,), "cpu", True, np.int64)
    assert_allclose(np.asarray(product), A @ V)
    assert_allclose(doubled.to_scipy().toarray(), A.toarray() * 2)
    assert int(position) == (A @ V).argmax()


def test_warm_calls_tell_kept_arrays_apart():
    def function(A, v):
        return A @ v, (A * A).sum(0)

    jitted = fl.jit(function)
    for a in [A, X, X[:1], X.astype("f4"), X > 0, X.astype(int), A.astype("f4")] * 3:
        for v in V, V.astype("f4"), V[:, None]:
            for given in v, fl.asarray(v):
                for result, expected in zip(jitted(fl.asarray(a), given), function(a, v), strict=True):
                    assert isinstance(result, fl.Array)
                    assert_allclose(np.asarray(result), expected, rtol=1e-5, strict=True)
    with pytest.raises(fl.ShapeError):
        jitted(fl.asarray(X), fl.asarray(V[:3]))


class Foreign:
    """An array of a library that has nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__
        self.shape, self.dtype = array.shape, array.dtype


def test_dlpack_shares_memory_both_ways():
    for array in X, X.T, V, np.broadcast_to(V, 4):
        assert np.shares_memory(np.from_dlpack(fl.asarray(Foreign(array))), array)
    for array in X, X[::-1], np.arange(3):
        assert_array_equal(np.asarray(fl.jit(lambda a: a + 1)(Foreign(array))), array + 1, strict=True)
    assert not np.from_dlpack(fl.asarray(np.broadcast_to(V, 4))).flags.writeable


def test_exports_outlive_their_arrays_and_unused_capsules_free_them():
    function = fl.jit(lambda a: a * 2)
    exported = np.from_dlpack(function(fl.asarray(X)))
    gc.collect()
    live = fl.statistics()["live_bytes"]
    for version in [None, (1, 0)] * 20:
        function(fl.asarray(X + 1)).__dlpack__(max_version=version)
    assert fl.statistics()["live_bytes"] == live
    del function
    gc.collect()
    fl.release_memory()
    assert_array_equal(exported, X * 2)
