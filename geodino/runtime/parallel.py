"""Mapping a function over many items, in local threads or on a dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice

from geodino.errors import GeoDinoError

MAX_LOCAL_THREADS = 8  # more would mostly wait for the GIL, each holding a task's memory
CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 60


def map_in_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], scheduler: str | None = None
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order.

    Args:
        function: Must be picklable if there is a `scheduler`.
        items: Consumed in the calling thread, at most two for each worker ahead of the results.
            A generator that reads files thus bounds memory, and workers need no access to them.
        scheduler: The address of a dask scheduler; None for local threads.
    """
    items = iter(items)
    first_items = list(islice(items, 2))
    if scheduler is None and len(first_items) < 2:
        yield from map(function, first_items)  # a single task keeps all of torch's threads
        return
    items = chain(iter(first_items), items)
    del first_items
    with _connect_cluster(scheduler) if scheduler else _start_threads() as (executor, worker_count):
        # dask's executor overrides `map` with one that consumes all items at once.
        yield from Executor.map(executor, function, items, buffersize=2 * worker_count - 1)


@contextmanager
def _start_threads() -> Iterator[tuple[Executor, int]]:
    """Yield a thread pool and its size, with torch's intra-op threads divided among its workers."""
    import dask.system
    import torch

    worker_count = dask.config.get("num_workers", min(dask.system.CPU_COUNT, MAX_LOCAL_THREADS))
    torch_thread_count = torch.get_num_threads()
    torch.set_num_threads(max(1, torch_thread_count // worker_count))
    try:
        with ThreadPoolExecutor(worker_count) as pool:
            yield pool, worker_count
    finally:
        torch.set_num_threads(torch_thread_count)


@contextmanager
def _connect_cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """Yield the cluster's executor and its total thread count."""
    import dask
    from distributed import Client, KilledWorker
    from distributed.client import ClosedClientError

    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GeoDinoError(
            f"No dask scheduler answers at {address}; check `scheduler`, or omit it."
        ) from error
    # Items are embedded in their tasks: scattered data would be lost with a killed worker.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}):
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise GeoDinoError(f"The scheduler at {address} has no workers; start some.") from error
        try:
            yield client.get_executor(pure=False), max(1, sum(client.nthreads().values()))
        except KilledWorker as error:
            raise GeoDinoError(
                "One task killed several dask workers in turn; give each worker more memory."
            ) from error
        except (CancelledError, ClosedClientError) as error:
            raise GeoDinoError(f"The scheduler at {address} disconnected; restart it.") from error
