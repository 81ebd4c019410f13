"""Where a run is written. Nothing here replaces or deletes a file."""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from fedtrail.audit.references import BUNDLE_FILE, MODEL_FILE
from fedtrail.errors import InputError
from fedtrail.support.files import make_folder, require_vacant

MODEL, BUNDLE, CHECKPOINT = MODEL_FILE, BUNDLE_FILE, "checkpoint.txt"
KEYS, SUMMARY, REPORT, CLUSTERS = "keys", "summary.json", "report.html", "clusters.csv"
AUDITOR_KEY = f"{KEYS}/auditor.key"
_NAMES = (MODEL, BUNDLE, CHECKPOINT, KEYS, SUMMARY, REPORT, CLUSTERS)

log = logging.getLogger(__name__)


@contextmanager
def reserved(out: Path) -> Iterator[Path]:
    """Keep other runs out of a new or empty folder, and yield its absolute path.

    The folder exists during the block. If it was made here and stays empty, it is removed again.
    """
    require_vacant(out)
    folder = out.resolve()  # The user's code may change the working directory.
    is_new = not folder.exists()
    make_folder(folder, out)
    if not os.access(folder, os.W_OK):
        raise InputError(f"{out} is not a folder that you can write in. Name another.")
    with _locked(folder):
        try:
            yield folder
        finally:
            if is_new:
                with suppress(OSError):
                    folder.rmdir()


def claim(out: Path) -> Path:
    """The folder for a run's files: `out`, or a new one inside it if a file's name is taken."""
    parent = out.parent if out.is_file() else out
    folder, numbers = out, count(2)
    while not _claim(folder):
        folder = parent / f"run-{next(numbers)}"
    if folder != out:
        log.warning("A file's name is already taken in %s, so the run is in %s.", out, folder)
    return folder


def _claim(folder: Path) -> bool:
    if folder.is_file() or any(os.path.lexists(folder / name) for name in _NAMES):
        return False
    try:
        (folder / KEYS).mkdir(parents=True)  # Of two runs, only one can make it.
    except FileExistsError:
        return False
    return True


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The lock leaves no file, and ends with the process."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InputError(f"Another run is being written to {folder}. Name a new folder.") from None
    except OSError:
        pass  # NFS cannot lock a folder. There, `claim` keeps two runs apart.
    try:
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked worker may still share it.
        os.close(descriptor)
