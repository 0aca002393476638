"""The process's engines: one for each device and precision, opened at first use."""

import importlib.util
import json
import os
import threading
from collections import Counter
from pathlib import Path
from typing import Any, Literal

from . import _native
from ._errors import ArgumentError, MissingLibraryError
from ._native import Engine

_engines: dict[tuple[str, bool], Engine] = {}
_options: dict[str, Any] = {}
_opening = threading.RLock()

os.register_at_fork(before=_opening.acquire, after_in_parent=_opening.release, after_in_child=_opening.release)
os.register_at_fork(after_in_child=_native.after_fork)


def configure(
    *,
    threads: int | None = None,
    memory_limit: int | None = None,
    allow_atomics: bool = False,
    regroup: Literal["checked", "always", "never"] = "checked",
) -> None:
    """Sets the options of all engines. It must come before the first computation.

    Args:
        threads: The threads of a call on the CPU. The default is one for each core.
        memory_limit: The most bytes that results and scratch take, for each device and precision.
        allow_atomics: Whether sparse products may add by atomics, so that their last bits vary from run to run.
        regroup: Whether large products may run in another order than the written one.
    """
    with _opening:
        if _engines:
            raise ArgumentError("`configure` must come before the first computation")
        _options.update(threads=threads, memory_limit=memory_limit, allow_atomics=allow_atomics, regroup=regroup)


def _open(device: str, is_single: bool) -> Engine:
    """Prefers this interpreter's NVIDIA wheels, which are also the libraries that PyTorch and JAX load."""
    wheels = None if device == "cpu" or os.environ.get("FUSELAGE_CUDA_PATH") else importlib.util.find_spec("nvidia")
    for folder in (wheels and wheels.submodule_search_locations) or ():
        try:
            gpu = "cuda" if device == "auto" else device
            return Engine(gpu, is_single, cuda_path=str(Path(folder).parent), **_options)
        except MissingLibraryError:
            continue
    return Engine(device, is_single, **_options)


def engine_for(device: str, is_single: bool) -> Engine:
    key = (device, is_single)
    if key not in _engines:
        with _opening:
            if key not in _engines:
                opened = _open(device, is_single)
                # Several names, such as `cuda` and `cuda:0`, can mean one device.
                _engines[key] = _engines.setdefault((opened.device, is_single), opened)
    return _engines[key]


def _all() -> set[Engine]:
    with _opening:
        return set(_engines.values())


def synchronize() -> None:
    """Waits for all work that is queued on GPUs."""
    for engine in _all():
        engine.synchronize()


def release_memory() -> None:
    """Gives the memory that is kept for later calls back to the system, and so to other libraries."""
    for engine in _all():
        engine.release_memory()


def statistics() -> Counter[str]:
    """Totals over all devices, such as `plans`, `compiles`, `launches`, `upload_bytes` and `live_bytes`."""
    totals: Counter[str] = Counter()
    for engine in _all():
        totals.update(json.loads(engine.statistics()))
    return totals
