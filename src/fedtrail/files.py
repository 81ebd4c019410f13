"""Writing files and folders so that they appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fedtrail.errors import InputError

SMALL_BYTES = 1 << 20


def read_small(path: Path) -> str:
    """The text of a key, terms, checkpoint or other file that has no reason to be large."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(SMALL_BYTES + 1)
    if len(text) > SMALL_BYTES:
        raise InputError(f"{path} is over 1 MiB, too large for its kind. Is it the right file?")
    return text


@contextmanager
def atomic_file(path: Path, *, overwrite: bool = True, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a file that becomes `path`, synced to disk, only if the block succeeds."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    taken = InputError(f"{path} already exists. Name another file.")
    if not overwrite and os.path.lexists(path):
        raise taken
    draft = _draft_beside(path)
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if overwrite:
            draft.replace(path)
        else:
            try:
                os.link(draft, path)
            except FileExistsError:
                raise taken from None
        _sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, content: bytes, *, overwrite: bool = True, mode: int = 0o666) -> None:
    """Write `content` to `path` atomically."""
    with atomic_file(path, overwrite=overwrite, mode=mode) as file:
        file.write(content)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a folder that becomes `path`, which must be new or empty, if the block succeeds."""
    require_vacant(path)
    draft = _draft_beside(path.resolve())
    draft.mkdir()
    try:
        yield draft
        require_vacant(path)
        if path.is_dir():  # It may be a mount point or a shell's working folder, so it stays.
            for entry in list(draft.iterdir()):
                shutil.move(entry, path / entry.name)
        else:
            draft.rename(path)
        _sync(draft.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def require_vacant(path: Path) -> None:
    """Refuse a path that is neither new nor an empty folder."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not an empty folder. Name a new one.")


def _draft_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
