"""A lock between processes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from fedtrail.errors import FedtrailError

log = logging.getLogger(__name__)


@contextmanager
def locked(path: Path, work: str, limit_s: float) -> Iterator[None]:
    """Hold the lock at `path`, which the system releases if its holder is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path, poll_interval=0.01)
    try:
        try:
            lock.acquire(timeout=1)
        except filelock.Timeout:
            log.info("Waiting for another command that is %s", work)
            lock.acquire(timeout=limit_s)
    except filelock.Timeout:
        raise FedtrailError(
            f"Another command has been {work} for over {limit_s:.0f} s. Stop it and try again."
        ) from None
    try:
        yield
    finally:
        lock.release()
