"""The same work on Dask workers. Chunks of text carry their bytes, so they need no shared disk."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from qaeguard.errors import InputError, require
from qaeguard.flows import Chunk
from qaeguard.model import storage
from qaeguard.model.model import Model

PATIENCE = 30  # Seconds to wait for the scheduler, and for a worker when there is none.


@lru_cache(maxsize=4)
def _opened(content: bytes) -> Model:
    return storage.from_bytes(Model, content)


def _on_worker[T](task: Callable[[Any, Chunk], T], content: bytes | None, chunk: Chunk) -> T:
    return task(None if content is None else _opened(content), chunk)


def on_cluster[T](
    task: Callable[[Any, Chunk], T], model: Model | None, chunks: Iterator[Chunk], address: str
) -> Iterator[T]:
    """Yield task(model, chunk) for each chunk, in order.

    The scheduler holds each task until its result has been taken, so it runs a dead worker's tasks
    again, and no row is lost or repeated.
    """
    require("distributed", extra="cluster", purpose="--cluster")
    from distributed import Client, KilledWorker

    content = None if model is None else storage.pack(model)
    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None

    def threads() -> int:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise InputError(f"the scheduler at {address} has no workers") from None
        return sum(client.nthreads().values())

    def result(future: Any) -> T:
        while True:
            try:
                return future.result(timeout=PATIENCE)
            except TimeoutError:
                threads()
            except KilledWorker as error:
                raise InputError(f"workers keep dying on one chunk of the input: {error}") from None

    with client:
        ahead = 2 * threads()
        running: deque[Any] = deque()
        for chunk in chunks:
            running.append(client.submit(_on_worker, task, content, chunk, pure=False))
            if len(running) > ahead:
                yield result(running.popleft())
        while running:
            yield result(running.popleft())
