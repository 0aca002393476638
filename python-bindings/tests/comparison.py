"""Compares a jitted function with the same function on NumPy."""

import warnings

import numpy as np

TOLERANCES = {8: 1e-9, 4: 2e-4, 2: 2e-2}


def quietly(function, *args):
    with warnings.catch_warnings(action="ignore"):
        return function(*args)


def assert_same(result, expected, note="", itemsize=8):
    """Values, shapes and types must agree. `itemsize` is that of the narrowest float on the way."""
    if isinstance(expected, tuple | list):
        assert len(result) == len(expected), note
        for pair in zip(result, expected, strict=True):
            assert_same(*pair, note, itemsize)
        return
    expected = np.asarray(expected)
    assert isinstance(result, np.ndarray if expected.ndim else np.generic), note
    if expected.dtype.kind == "f":
        tolerance = TOLERANCES[min(itemsize, expected.itemsize)]
        np.testing.assert_allclose(result, expected, tolerance, tolerance, err_msg=note, strict=True)
    else:
        np.testing.assert_array_equal(result, expected, err_msg=note, strict=True)
