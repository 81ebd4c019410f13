"""Writing files and folders so that they appear whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fedtrail.errors import InputError

SMALL_BYTES = 1 << 20
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
    if not overwrite or path.is_dir():
        require_new_file(path)
    with _draft(path, path.parent) as draft:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if overwrite:
            draft.replace(path)
        else:
            try:
                os.link(draft, path)
            except OSError:  # The name was taken meanwhile, or the disk has no links, as on exFAT.
                require_new_file(path)
                draft.rename(path)
        sync(path.parent)


def write_file(path: Path, content: bytes, *, overwrite: bool = True, mode: int = 0o666) -> None:
    """Write `content` to `path` atomically."""
    with atomic_file(path, overwrite=overwrite, mode=mode) as file:
        file.write(content)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a folder that becomes `path`, which must be new or empty, if the block succeeds."""
    require_vacant(path)
    # A mounted volume may lie in a folder that is small, or not ours to write.
    place = (target := path.resolve()).parent
    inside = target.is_dir() and (target.is_mount() or not os.access(place, os.W_OK))
    with _draft(path, target if inside else place) as draft:
        draft.mkdir()
        yield draft
        require_vacant(path, but=draft.name)
        if target.is_dir():  # It may be a mount point or a shell's working folder, so it stays.
            for entry in list(draft.iterdir()):
                shutil.move(entry, target / entry.name)
        else:
            draft.rename(target)
        sync(target)
        sync(draft.parent)


def make_folder(folder: Path, named: Path) -> None:
    """Make a folder and its parents, for the path that the user `named`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{named} would lie inside a file. Name another place.") from None


def require_new_file(path: Path) -> None:
    """Refuse a path at which anything exists."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if os.path.lexists(path):
        raise InputError(f"{path} already exists. Name another file.")


def require_vacant(path: Path, *, but: str = "") -> None:
    """Refuse a path that is neither new nor a folder that is empty `but` for one name."""
    if path.exists() and (not path.is_dir() or any(p.name != but for p in path.iterdir())):
        raise InputError(f"{path} exists and is not an empty folder. Name a new one.")


def sync(path: Path) -> None:
    """Make a file's bytes, or a folder's names, outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _draft(path: Path, place: Path) -> Iterator[Path]:
    """Yield a hidden name in `place`, and remove it afterwards. Its errors are told of `path`."""
    make_folder(place, path)
    draft = place / f".{path.name[:40]}.{secrets.token_hex(4)}.part"
    try:
        yield draft
    except OSError as error:
        if draft.name in str(error.filename) or (error.errno in _NO_ROOM and not error.filename):
            error.filename = str(path)
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            draft.unlink()
