"""How kernels are compiled, cached and spread over the cores."""

import contextlib
import logging
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
from numba.core import event

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Announcer(event.Listener):
    """Says once why the first run is slow."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].__module__.startswith("qaeguard"):
            self.said = True
            logging.getLogger("qaeguard").info(
                "Compiling the simulator for this machine; later runs reuse it."
            )

    def on_end(self, ended: event.Event) -> None:
        """Nothing is said at the end."""


event.register("numba:compile", _Announcer())


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the machine code between runs."""
    compiled = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # With no writable folder, each run compiles.
        compiled.enable_caching()
    return compiled


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It allocates nothing, so counts no references."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True, _nrt=False, forceinline=True)(function)


def cores() -> int:
    """Return the number of threads to use: NUMBA_NUM_THREADS, or the cores at hand."""
    return numba.config.NUMBA_NUM_THREADS


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(cores(), "qaeguard")


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


def spread(work: Callable[[int, int], object], total: int, *, grain: int) -> None:
    """Call work(start, stop) on all cores, over range(total) in pieces of `grain`."""
    if total <= grain:
        work(0, total)
        return
    pieces = _pool.map(lambda start: work(start, min(start + grain, total)), range(0, total, grain))
    for _ in pieces:
        pass
