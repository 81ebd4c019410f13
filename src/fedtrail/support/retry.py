"""Trying again, and polling. A schedule is an iterable of pauses, in seconds."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import TypeVar

from fedtrail.errors import TransientError

T = TypeVar("T")

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8.0  # For a service that is down.

log = logging.getLogger(__name__)


def backoff(pause: float, longest: float, factor: float = 2.0) -> Iterator[float]:
    """Endless pauses that start at `pause` and grow by `factor`, up to `longest`."""
    while True:
        yield pause
        pause = min(factor * pause, longest)


def attempts(pauses: Iterable[float], timeout: float = math.inf) -> Iterator[float]:
    """Yield at once, and again after each pause, until `timeout` seconds have passed.

    Yields:
        The seconds since the first attempt, which itself gets exactly 0.
    """
    start = time.monotonic()
    yield 0.0
    for pause in pauses:
        if time.monotonic() - start >= timeout:
            return
        time.sleep(pause)
        yield time.monotonic() - start


def wait_until(condition: Callable[[], bool], pause: float, timeout: float) -> bool:
    """Poll until `condition` holds. False if it still does not after `timeout` seconds."""
    return any(condition() for _ in attempts(repeat(pause), timeout))


def retry(
    action: Callable[[], T], on: type[Exception], pauses: Iterable[float], *, warn: bool = False
) -> T:
    """Call `action` until it succeeds.

    Args:
        action: What to call. It must be safe to repeat.
        on: The error that is worth another attempt. It is raised once the pauses have run out.
        pauses: The schedule. The next pause is taken from it only after a failure.
        warn: Whether to log each failure.
    """
    remaining = iter(pauses)
    while True:
        try:
            return action()
        except on as error:
            if (pause := next(remaining, None)) is None:
                raise
            if warn:
                log.warning("%s (retrying in %g s)", error, pause)
        time.sleep(pause)


def retry_transient(action: Callable[[], T]) -> T:
    """Call `action`, and wait for as long as a service that it needs is down."""
    return retry(action, TransientError, backoff(FIRST_PAUSE, LONGEST_PAUSE), warn=True)
