"""A file or a folder as one stream of bytes, and back.

A file is its own bytes. A folder, version 1, is a list of paths and sizes, then the files' bytes.
It has no links, modes or times, so it can place nothing but plain files inside its target.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from fedtrail.errors import FedtrailError, InputError
from fedtrail.support.documents import parse_json
from fedtrail.support.files import sync
from fedtrail.support.streams import ByteReader, Chunk

MAX_ENTRIES = 200_000
_MAX_INDEX_BYTES = 32 << 20
_MAX_DEPTH = 64
_MAGIC = b"FTF\x01"
_READ_BYTES = 1 << 20
_SYNC_BATCH = 100

_Index = list[tuple[str, Annotated[int, msgspec.Meta(ge=0)] | None]]  # No size: a folder.


class BadArchive(FedtrailError):
    """A published folder is malformed, or names a place outside itself."""


class FolderEntry(NamedTuple):
    """A file, or a folder if it has no size, as it was when it was listed."""

    name: str  # Within the published folder; empty for a published file.
    size: int | None
    modified: int = 0


def entries(path: Path) -> list[FolderEntry]:
    """What publishing takes: the file itself, or everything in the folder but .git."""
    if not path.is_dir():
        return [_file_entry(path, "")]
    listed, followed = list[FolderEntry](), _link_targets(path)
    for place, folders, files in os.walk(path, onerror=_raise):
        folders[:] = [name for name in folders if name != ".git"]
        for inner in (Path(place, name) for name in (*folders, *files) if name != ".git"):
            name = inner.relative_to(path).as_posix()
            if not _is_safe(name):
                raise InputError(f"{inner} has a name or a depth that cannot travel. Rename it.")
            if inner.is_symlink():
                _require_followable(inner, followed)
            listed.append(FolderEntry(name, None) if inner.is_dir() else _file_entry(inner, name))
            if len(listed) > MAX_ENTRIES:
                raise InputError(f"{path} holds over {MAX_ENTRIES:,} files. Publish it in parts.")
    return sorted(listed)


def pack(path: Path, listed: list[FolderEntry] | None = None) -> Iterator[bytes]:
    """The bytes that stand for a file or a folder. The same content gives the same bytes.

    Raises before it ends unless `path` stayed as `listed`, so that no two checkpoints are mixed.
    """
    listed = entries(path) if listed is None else listed
    if path.is_dir():
        index = msgspec.json.encode([(entry.name, entry.size) for entry in listed])
        if len(index) > _MAX_INDEX_BYTES:
            raise InputError(f"The paths in {path} add up to over 32 MiB. Publish it in parts.")
        yield _MAGIC + len(index).to_bytes(4) + index
    for name, size, _ in listed:
        if size:
            yield from _read(path / name, size)
    if changed := set(entries(path)).symmetric_difference(listed):
        raise _changed(path / min(entry.name for entry in changed))


def unpack(content: Iterable[Chunk], folder: Path) -> None:
    """Write a packed folder into an empty one, reading `content` to its end."""
    stream = ByteReader(content)
    header = b"".join(_take(stream, 8))
    if header[:4] != _MAGIC or (length := int.from_bytes(header[4:])) > _MAX_INDEX_BYTES:
        raise BadArchive("The release is not a folder of format 1.")
    try:
        index = parse_json(b"".join(_take(stream, length)), _Index)
    except ValueError:
        raise BadArchive("The release's list of files is malformed.") from None
    if len(index) > MAX_ENTRIES or not all(_is_safe(name) for name, _ in index):
        raise BadArchive("The release names too many files, or a place outside its folder.")
    for name, size in index:
        try:
            if size is None:
                (folder / name).mkdir()
                continue
            with (folder / name).open("xb") as file:
                file.writelines(_take(stream, size))
        except (FileExistsError, FileNotFoundError, NotADirectoryError):
            raise BadArchive(f"The release lists {name!r} twice, or before its folder.") from None
    if stream.read(1):
        raise BadArchive("The release goes on after its last file.")
    _sync_all([folder / name for name, _ in index])


def _sync_all(paths: list[Path]) -> None:
    """A disk takes many syncs at once in little more time than one."""

    def sync_batch(start: int) -> None:
        for path in paths[start : start + _SYNC_BATCH]:
            sync(path)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(sync_batch, range(0, len(paths), _SYNC_BATCH)))


def _take(stream: ByteReader, size: int) -> Iterator[memoryview]:
    end = stream.position + size
    yield from stream.pieces(size)
    if stream.position < end:
        raise BadArchive("The release ends before its last file does.")


def _is_safe(name: str) -> bool:
    parts = name.split("/")
    return (
        len(parts) <= _MAX_DEPTH
        and not any(c in "\\\0" or "\ud800" <= c <= "\udfff" for c in name)
        and len(name.encode()) <= 2048
        # A .git folder could make git run a program.
        and all(part.lower() not in ("", ".", "..", ".git") for part in parts)
        and all(len(part.encode()) <= 255 for part in parts)
    )


def _link_targets(folder: Path) -> list[Path]:
    """The folder and, if it is in a Hugging Face snapshot, its model's and its cache's blobs."""
    root = folder.resolve()
    models = [parent.parent for parent in root.parents if parent.name == "snapshots"]
    return [root, *(place / "blobs" for model in models for place in (model, model.parent))]


def _require_followable(link: Path, places: list[Path]) -> None:
    if not link.exists():
        raise InputError(f"{link} links to nothing. Restore what it links to, or remove it.")
    if link.is_dir() or not any(map(link.resolve().is_relative_to, places)):
        raise InputError(f"{link} links to a folder, or out of {places[0]}. Copy it in.")


def _file_entry(path: Path, name: str) -> FolderEntry:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is not a plain file. Leave it out.")
    return FolderEntry(name, status.st_size, status.st_mtime_ns)


def _read(path: Path, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        while size:
            if not (chunk := file.read(min(size, _READ_BYTES))):
                raise _changed(path)
            size -= len(chunk)
            yield chunk


def _changed(path: Path) -> FedtrailError:
    return FedtrailError(f"{path} changed while it was read. Try again when it is complete.")


def _raise(error: OSError) -> None:
    raise error
