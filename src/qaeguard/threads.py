"""Pools of threads that know each other, so that work inside one does not start another."""

import threading
from concurrent.futures import ThreadPoolExecutor

_local = threading.local()


def new_pool(workers: int) -> ThreadPoolExecutor:
    """Return a pool whose threads answer yes to `in_pool`."""
    return ThreadPoolExecutor(workers, initializer=setattr, initargs=(_local, "pooled", True))


def in_pool() -> bool:
    """Tell whether this thread belongs to a pool, whose other threads keep the cores busy."""
    return getattr(_local, "pooled", False)
