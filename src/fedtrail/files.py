"""Writing files and folders so that they appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fedtrail.errors import InputError


@contextmanager
def atomic_file(path: Path, *, overwrite: bool = True, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a file that becomes `path`, synced to disk, only if the block succeeds."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    draft = _draft_beside(path)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if overwrite:
            draft.replace(path)
        else:
            try:
                os.link(draft, path)
            except FileExistsError:
                raise InputError(f"{path} already exists. Name another file.") from None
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
    _require_vacant(path)
    draft = _draft_beside(path.resolve())
    draft.mkdir()
    try:
        yield draft
        _require_vacant(path)
        if path.is_dir():  # It may be a mount point or a shell's working folder, so it stays.
            for entry in list(draft.iterdir()):
                shutil.move(entry, path / entry.name)
        else:
            draft.rename(path)
        _sync(draft.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _require_vacant(path: Path) -> None:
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
