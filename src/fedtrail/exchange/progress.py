"""Saying how far a long transfer has come."""

import logging
import time
from collections.abc import Iterable, Iterator

from rich.filesize import decimal

from fedtrail.support.streams import Chunk

_EVERY_SECONDS = 10.0

log = logging.getLogger(__name__)


def reported(content: Iterable[Chunk], verb: str, total: int) -> Iterator[Chunk]:
    """Pass `content` through, and log its progress now and then. A quick one logs nothing."""
    done, last = 0, time.monotonic()
    for chunk in content:
        yield chunk
        done += len(chunk)
        if (now := time.monotonic()) - last >= _EVERY_SECONDS:
            log.info("%s %s of %s", verb, decimal(done), decimal(total))
            last = now
