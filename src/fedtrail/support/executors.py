"""Where heavy work runs: on this machine's cores, or on a Dask cluster."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

from fedtrail.errors import FedtrailError, InputError
from fedtrail.support.watchdog import exit_with_parent

_CONNECT_SECONDS = 10


@contextmanager
def cluster_executor(scheduler: str | None) -> Iterator[Executor | None]:
    """The executor of the Dask scheduler at this address, if there is an address."""
    if scheduler is None:
        yield None
        return
    try:
        import distributed
    except ImportError:
        raise InputError('--scheduler needs Dask. Install it with: pip install ".[dask]"') from None
    dask: Any = distributed
    try:
        client = dask.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise FedtrailError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError:
            raise FedtrailError(
                f"{scheduler} has no workers. Start one with `dask worker`."
            ) from None
        try:
            yield client.get_executor(pure=False)
        except Exception as error:
            lost = isinstance(error, dask.KilledWorker | CancelledError)
            if not lost and client.status == "running":
                raise
            raise FedtrailError(
                f"The Dask cluster at {scheduler} lost the work ({type(error).__name__}). "
                "Its logs say why; then try again."
            ) from None


@contextmanager
def local_executor(most: int) -> Iterator[Executor | None]:
    """A process for each core, up to `most`; none if that makes one. They die with this one."""
    count = min(most, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else most)
    if (count := min(count, os.cpu_count() or 1)) < 2:
        yield None
        return
    before = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), exit_with_parent)
    try:
        yield pool
    except BrokenExecutor:
        raise FedtrailError(
            "A worker process was killed, most likely for lack of memory. Free some, and try again."
        ) from None
    finally:
        for worker in set(multiprocessing.active_children()) - before:
            worker.kill()
        pool.shutdown(cancel_futures=True)
