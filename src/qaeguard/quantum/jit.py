"""How kernels are compiled, cached and spread over the cores."""

import contextlib
import logging
import os
import re
import sys
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, event

from qaeguard.threads import in_pool, new_pool

# Kernels allocate nothing, so they need neither reference counts nor Numba's runtime.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_IMPORT = re.compile(rb"^from (qaeguard[\w.]*) import", re.MULTILINE)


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


class _Cache(caching.FunctionCache):
    """Loads machine code without first importing the compiler, which takes 0.4 s."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _stamp(self._py_func.__module__)


@cache
def _stamp(module: str) -> int:
    """Return a checksum of a module and of the package's modules that it imports.

    A kernel inlines their routines and constants, and Numba watches only the kernel's own file.
    """
    source = Path(sys.modules[module].__file__ or "").read_bytes()
    imported = sorted({name.decode() for name in _IMPORT.findall(source)})
    return zlib.crc32(repr([_stamp(name) for name in imported]).encode(), zlib.crc32(source))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the machine code between runs."""
    compiled = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # With no writable folder, each run compiles.
        compiled._cache = _Cache(function)
    return compiled


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)(function)


def typed(compiled: Any, *arguments: object) -> Callable[..., Any]:
    """Return a kernel for arguments of exactly these types, which it then no longer checks."""
    return compiled.compile(tuple(map(numba.typeof, arguments)))


def cores() -> int:
    """Return the number of threads to use: NUMBA_NUM_THREADS, or the cores at hand."""
    return numba.config.NUMBA_NUM_THREADS


def _new_pool() -> None:
    global _pool
    _pool = new_pool(cores())


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


def blocks(array: np.ndarray, size: int) -> list[np.ndarray]:
    """Cut an array into runs of `size` rows; an empty array gives one empty run."""
    return np.split(array, range(size, len(array), size))


def _free_cores() -> int:
    """On a thread of one of qaeguard's own pools, the other cores are busy already."""
    return 1 if in_pool() else cores()


def even_grain(total: int, fewest: int, most: int) -> int:
    """Return a grain from `fewest` to `most` that gives every free core the same work."""
    free = _free_cores()
    return max(fewest, -(-total // (free * (1 + total // (free * most)))))


def mapped[T](work: Callable[[Any], T], parts: Sequence[Any]) -> list[T]:
    """Return the work of each part, in order, from all free cores."""
    run: Any = map if len(parts) == 1 or _free_cores() == 1 else _pool.map
    return list(run(work, parts))


def spread(work: Callable[[int, int], object], total: int, *, grain: int) -> None:
    """Call work(start, stop) on all free cores, over range(total) in pieces of `grain`."""
    mapped(lambda start: work(start, min(start + grain, total)), range(0, max(total, 1), grain))
