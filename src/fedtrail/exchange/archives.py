"""A file or a folder as one stream of bytes, and back.

A file is its own bytes. A folder, version 1, is a list of paths and sizes, then the files' bytes.
It has no links, modes or times, so it can place nothing but plain files inside its target.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import msgspec

from fedtrail.documents import parse_json
from fedtrail.errors import FedtrailError, InputError
from fedtrail.streams import Chunk

MAX_ENTRIES = 200_000
_MAX_INDEX_BYTES = 32 << 20
_MAX_DEPTH = 64
_MAGIC = b"FTF\x01"
_READ_BYTES = 1 << 20

_Index = list[tuple[str, Annotated[int, msgspec.Meta(ge=0)] | None]]  # No size: a folder.


class BadArchive(FedtrailError):
    """A published folder is malformed, or names a place outside itself."""


def pack(path: Path) -> Iterator[bytes]:
    """The bytes that stand for a file or a folder. The same content gives the same bytes."""
    if not path.is_dir():
        yield from _read(path, _size(path))
        return
    index = entries(path)
    encoded = msgspec.json.encode(index)
    if len(encoded) > _MAX_INDEX_BYTES:
        raise InputError(f"The paths in {path} add up to over 32 MiB. Publish it in parts.")
    yield _MAGIC + len(encoded).to_bytes(4) + encoded
    for name, size in index:
        if size is not None:
            yield from _read(path / name, size)


def entries(folder: Path) -> _Index:
    """What publishing a folder takes: everything but a .git folder."""
    index: _Index = []
    for place, folders, files in os.walk(folder, onerror=_raise):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(place, name) for name in (*folders, *files)):
            name = path.relative_to(folder).as_posix()
            if not _is_safe(name):
                raise InputError(f"{path} has a name or a depth that cannot travel. Rename it.")
            if path.is_symlink() and not _may_follow(folder, path):
                raise InputError(f"{path} links to a folder, or out of {folder}. Copy it in.")
            index.append((name, None if path.is_dir() else _size(path)))
            if len(index) > MAX_ENTRIES:
                raise InputError(f"{folder} holds over {MAX_ENTRIES:,} files. Publish it in parts.")
    return sorted(index, key=lambda entry: entry[0])


def unpack(content: Iterable[Chunk], folder: Path) -> None:
    """Write a packed folder into an empty one, reading `content` to its end."""
    stream = _Stream(content)
    header = b"".join(stream.take(8))
    if header[:4] != _MAGIC or (length := int.from_bytes(header[4:])) > _MAX_INDEX_BYTES:
        raise BadArchive("The release is not a folder of format 1.")
    try:
        index = parse_json(b"".join(stream.take(length)), _Index)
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
                file.writelines(stream.take(size))
                file.flush()
                os.fsync(file.fileno())
        except (FileExistsError, FileNotFoundError, NotADirectoryError):
            raise BadArchive(f"The release lists {name!r} twice, or before its folder.") from None
    stream.require_end()


class _Stream:
    def __init__(self, content: Iterable[Chunk]) -> None:
        self._chunks, self._rest = filter(None, content), memoryview(b"")

    def take(self, size: int) -> Iterator[memoryview]:
        while size:
            if not (view := self._rest or memoryview(next(self._chunks, b""))):
                raise BadArchive("The release ends before its last file does.")
            self._rest = view[size:]
            yield view[:size]
            size -= min(size, len(view))

    def require_end(self) -> None:
        if self._rest or any(self._chunks):
            raise BadArchive("The release goes on after its last file.")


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


def _may_follow(folder: Path, link: Path) -> bool:
    """A link to a file inside the folder, or to a blob of the Hugging Face cache that it is in."""
    root = folder.resolve()
    blobs = root.parent.with_name("blobs") if root.parent.name == "snapshots" else root
    return link.is_file() and any(link.resolve().is_relative_to(place) for place in (root, blobs))


def _size(path: Path) -> int:
    size = path.stat().st_size
    if not path.is_file():
        raise InputError(f"{path} is not a plain file. Leave it out.")
    return size


def _read(path: Path, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        before = os.fstat(file.fileno()).st_mtime_ns
        while chunk := file.read(_READ_BYTES):
            size -= len(chunk)
            yield chunk
        if size or os.fstat(file.fileno()).st_mtime_ns != before:
            raise FedtrailError(f"{path} changed while it was read. Try again when it is complete.")


def _raise(error: OSError) -> None:
    raise error
