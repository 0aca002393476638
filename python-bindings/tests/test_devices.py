"""PyTorch, CuPy and JAX, on the CPU and on a GPU. Each test skips where its library or device is missing."""

import gc
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

import fuselage as fl

RANDOM = np.random.default_rng(0)
X, W, Y = RANDOM.normal(size=(50, 4)), RANDOM.normal(size=4), RANDOM.integers(2, size=50).astype(float)
SLOW_CYCLES = 200_000_000


def loss(w, X, y):
    z = X @ w
    return np.mean(np.logaddexp(0, z) - y * z)


def several(X, w):
    return np.exp(X * w), (X @ w).argmax(), X.sum(0) > 0, X.min(1)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")


@pytest.fixture(params=["cpu", "cuda"])
def device(request, torch):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return request.param


@pytest.fixture
def gpu():
    try:
        return fl.asarray(np.zeros(1), "cuda").device
    except fl.MissingLibraryError:
        pytest.skip("there is no GPU")


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy", reason="CuPy is not installed")


@pytest.fixture(params=["cpu", "gpu"])
def jax_device(request):
    jax = pytest.importorskip("jax", reason="JAX is not installed")
    try:
        return jax, jax.devices(request.param)[0]
    except RuntimeError:
        pytest.skip("JAX has no GPU")


def check(results, expected, kind, to_numpy):
    for result, wanted in zip(results, expected, strict=True):
        assert isinstance(result, kind)
        np.testing.assert_allclose(to_numpy(result), wanted, rtol=1e-5, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_tensors_come_back_as_tensors_and_are_not_copied(torch, device, dtype):
    arrays = X.astype(dtype), W.astype(dtype)
    tensors, function = [torch.tensor(array, device=device) for array in arrays], fl.jit(several)
    before = fl.statistics()
    for _ in range(3):
        results = function(*tensors)
        assert {result.device.type for result in results} == {device}
        check(results, several(*arrays), torch.Tensor, lambda result: result.cpu().numpy())
    assert [fl.statistics()[name] - before[name] for name in ("uploads", "downloads")] == [0, 0]


def test_tensors_of_any_strides_and_types(torch, device):
    base, function = torch.arange(24.0, device=device).reshape(4, 6), fl.jit(lambda a: a * 2.5 + 1)
    views = [base, base.T, base[:, ::2], base[1:, 2:5], base[0].expand(3, 6), base[:, 1], base[:0], base[1, 1]]
    for view in [*views, base.half(), base.bfloat16(), base.long(), base > 5, torch._neg_view(base)] * 2:
        torch.testing.assert_close(function(view).double(), view.double() * 2.5 + 1)


def test_a_device_can_be_chosen(torch, device, gpu):
    for chosen in "cpu", gpu:
        function = fl.jit(loss, device=chosen)
        result = function(*(torch.tensor(array, device=device) for array in (W, X, Y)))
        assert (result.device.type, result.item()) == (device, pytest.approx(loss(W, X, Y)))
        assert function(W, X, Y) == pytest.approx(loss(W, X, Y))


def test_scripts_and_solvers_take_tensors(torch, device):
    a, b = torch.tensor(X.T @ X, device=device), torch.tensor(W, device=device)
    target = torch.zeros(4, 1, dtype=a.dtype, device=device)
    fl.run("R = A %*% b", A=a, b=b, out={"R": target})
    torch.testing.assert_close(target[:, 0], a @ b)
    torch.testing.assert_close(fl.run("R = A %*% b", A=a, b=b)["R"], target)
    torch.testing.assert_close(fl.solvers.cg(a, b, tolerance=1e-12).x, torch.linalg.solve(a, b))
    torch.testing.assert_close(fl.solvers.lu(a).solve(a), torch.eye(4, dtype=a.dtype, device=device))


def test_a_kept_sparse_matrix_meets_tensors(torch, device):
    sparse = scipy.sparse.csr_array(X * (X > 0))
    kept, w, function = fl.asarray(sparse, device), torch.tensor(W, device=device), fl.jit(lambda A, w: A.T @ (A @ w))
    function(kept, w)
    before = fl.statistics()["uploads"]
    np.testing.assert_allclose(function(kept, w).cpu(), sparse.T @ (sparse @ W))
    np.testing.assert_allclose(function(kept, 2 * w).cpu(), 2 * sparse.T @ (sparse @ W))
    assert fl.statistics()["uploads"] == before


def test_a_bad_index_is_an_error_of_its_call(torch, device):
    function, x = fl.jit(lambda x, at: x[at]), torch.arange(5.0, device=device)
    with pytest.raises(fl.ShapeError, match="test_devices.py"):
        function(x, torch.tensor([1, 7], device=device))
    assert function(x, torch.tensor([1, -1], device=device)).tolist() == [1, 4]


@pytest.mark.parametrize(
    "function",
    [
        loss,
        lambda w, X, y: (np.tanh(X * w), (X @ w * y).cumsum(), X.argmax(1)),
        lambda w, X, y: np.exp(-((X[:, None] - X * w) ** 2).sum(-1)) @ y,
    ],
)
def test_gradcheck(torch, device, function):
    tensors = [torch.tensor(array, device=device, requires_grad=True) for array in (W, X[:5], Y[:5])]
    assert torch.autograd.gradcheck(fl.jit(function), tensors)


def test_second_derivatives_and_a_fused_backward_pass(torch, device):
    w, function = torch.tensor(W, device=device, requires_grad=True), fl.jit(loss)
    data = [torch.tensor(array, device=device) for array in (X, Y)]
    assert torch.autograd.gradgradcheck(lambda w: function(w, *data), [w])
    function(w, *data).backward()
    np.testing.assert_allclose(w.grad.cpu(), X.T @ (1 / (1 + np.exp(-X @ W)) - Y) / len(Y))
    with torch.no_grad():
        assert not function(w, *data).requires_grad


def test_torch_streams_never_see_a_stale_cell(torch, gpu):
    function, side = fl.jit(lambda x: x + 1), torch.cuda.Stream()
    x = torch.zeros(1 << 22, device="cuda")
    torch.cuda.synchronize()
    for turn in range(1, 5):
        with torch.cuda.stream(side):
            torch.cuda._sleep(SLOW_CYCLES)
            x.fill_(turn)
            assert function(x).min().item() == turn + 1
        # The engine's stream is late, and the side stream reads its result at once.
        torch.cuda._sleep(SLOW_CYCLES)
        with torch.cuda.stream(side):
            assert function(x).min().item() == turn + 1
            # A result is dropped while a read of it is still queued, and another call wants its memory.
            result = function(x)
            torch.cuda._sleep(SLOW_CYCLES)
            least = result.min()
            del result
        function(torch.full_like(x, -5))
        torch.cuda.synchronize()
        assert least.item() == turn + 1


def test_cupy_arrays_and_streams(cupy):
    check(fl.jit(several)(cupy.asarray(X), cupy.asarray(W)), several(X, W), cupy.ndarray, cupy.asnumpy)
    function, base = fl.jit(lambda x: x + 1), cupy.arange(24.0).reshape(4, 6)
    for view in (
        base[::-1],
        base[:, ::-1],
        base[0, ::-1].astype("f4")[::-1],
        base[:, ::2],
        base.T,
        base.astype(int),
        base > 3,
    ):
        cupy.testing.assert_array_equal(function(view), view + 1)
    fill = cupy.ElementwiseKernel(
        "float64 v", "float64 x", f"long long t = clock64(); while (clock64() - t < {SLOW_CYCLES}); x = v"
    )
    x = cupy.zeros(1000)
    cupy.cuda.Device().synchronize()
    for turn in range(1, 4):
        with cupy.cuda.Stream(non_blocking=True):
            fill(turn, x)
            result = function(x)
            assert float(result.min()) == turn + 1
        gc.collect()


def test_jax_arrays(jax_device):
    jax, device = jax_device
    arrays, before = (X.astype("float32"), W.astype("float32")), fl.statistics()
    results = fl.jit(several)(*jax.device_put(arrays, device))
    assert fl.statistics()["uploads"] == before["uploads"]
    assert all(result.device == device for result in results)
    exponentials, position, signs, least = several(*arrays)
    check(results, (exponentials, position.astype("int32"), signs, least), jax.Array, np.asarray)
    assert fl.jit(lambda a: a.mean())(jax.device_put(np.arange(4), device)) == 1.5


def test_results_outlive_their_calls_and_the_process_ends_well(torch, device):
    script = f"""if True:
        import gc, torch, fuselage as fl
        function, x = fl.jit(lambda x: x * 2), torch.ones(1000, device="{device}")
        kept = function(x), function(x), torch.from_dlpack(fl.asarray(x)), fl.asarray(x).__dlpack__()
        live = fl.statistics()["live_bytes"]
        for _ in range(100):
            function(x)
        assert fl.statistics()["live_bytes"] == live
        del function, x
        gc.collect()
        assert [each.sum().item() for each in kept[:3]] == [2000, 2000, 1000]
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_kept_arrays_stay_on_the_gpu(gpu):
    data, gradient = [fl.asarray(array, gpu) for array in (X, Y)], fl.grad(loss)
    step = fl.jit(lambda w, X, y: fl.fori_loop(0, 5, lambda _, w: w - gradient(w, X, y), w))
    w, expected = step(W, *data), W
    for _ in range(5):
        expected = expected - gradient(expected, X, Y)
    assert w.device == gpu
    for _ in range(2):
        np.testing.assert_allclose(np.asarray(gradient(w, *data)), gradient(expected, X, Y))
    np.testing.assert_allclose(np.asarray(w), expected)
    laplacian = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(50, 50))
    np.testing.assert_allclose(laplacian @ fl.solvers.cg(laplacian, Y, device=gpu).x, Y, atol=1e-6)
    single = fl.asarray(X.astype("float32"), gpu)
    np.testing.assert_allclose(np.asarray(fl.jit(np.dot)(single, W)), X.astype("float32") @ W)
