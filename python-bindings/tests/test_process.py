"""Threads, signals, forks and the end of the process."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fuselage as fl


def run(script):
    source = "import os, signal, threading, time\nimport numpy as np, fuselage as fl\n" + textwrap.dedent(script)
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_threads_share_a_function():
    function = fl.jit(lambda x, k: (x * k).sum())
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda k: function(np.ones(k), k), range(200))) == [k * k for k in range(200)]


@pytest.mark.parametrize(
    "endless",
    ["fl.run('while (x > 0) x = x + 1', x=1)", "fl.jit(lambda x: np.sin(x[:, None] * x).sum())(np.ones(60_000))"],
)
def test_a_thread_ticks_beside_a_long_call_and_ctrl_c_ends_it(endless):
    script = f"""
        def tick():
            for _ in range(50):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=tick).start()
        try:
            {endless}
        except KeyboardInterrupt:
            print(fl.jit(np.sum)(np.ones(5)))
    """
    assert run(script) == "5.0"


def test_a_forked_child_gets_its_sum_or_an_exception_at_once():
    script = """
        total, cells = fl.jit(np.sum), np.ones(10**7)
        for _ in range(2):
            if os.fork() == 0:
                try:
                    print(total(cells), flush=True)
                except fl.FatalError as error:
                    print("spawn" in str(error), flush=True)
                os._exit(0)
            os.wait()
            print(total(cells), flush=True)
    """
    assert run(script).split() == ["10000000.0", "10000000.0", "True", "10000000.0"]


def test_the_process_ends_well_with_imports_exports_and_calls_alive():
    script = """
        kept = fl.asarray(np.ones(5))
        exported, capsule = np.from_dlpack(fl.jit(np.exp)(kept)), kept.__dlpack__()
        function = fl.jit(np.sin)
        def work():
            while True:
                function(np.ones(1000))
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.2)
        print(exported.shape)
    """
    assert run(script) == "(5,)"


def test_options_reach_the_engine():
    script = """
        fl.configure(threads=1, memory_limit=10**6)
        try:
            fl.jit(np.exp)(np.ones(10**6))
        except fl.OutOfMemoryError:
            print(fl.jit(np.sum)(np.ones(10**6)))
    """
    assert run(script) == "1000000.0"
