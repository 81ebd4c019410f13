"""Finding the files behind a path, and unpacking them within limits."""

import bz2
import copy
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Protocol

from backports import zstd

from fedtrail.errors import InputError
from fedtrail.trajectories.formats.budget import BYTE, CALL, OBJECT, ROW, Budget, OverBudgetError

MAX_BYTES = 8 << 30
MAX_GROWTH = 300  # Trajectory text packs 5 to 50 times.
FREE_GROWTH = 64 << 20  # Any file may unpack to this size.
MAX_LAYERS = 3
MAX_NAME = 1_000  # Characters. A file's name is the id of its rows, if they have no other.

_BLOCK = 4 << 20
_SAMPLE = 512 << 10  # Of each block; 16 times as far as gzip looks back.
_RECORD_ENDS = bytes.maketrans(b"\r>]}", b"\n\n\n\n")
_DOCUMENTS = {".md", ".pdf", ".html", ".png", ".jpg", ".jpeg", ".doc", ".docx", ".crc", ".py"}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
DAMAGE = (
    *(OSError, EOFError, RuntimeError, UnicodeError),
    *(zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, tarfile.TarError),
)


class _Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


_OPENERS: dict[bytes, Callable[[io.BytesIO], _Readable]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    **{b"BZh%d" % level: bz2.BZ2File for level in range(1, 10)},
    b"\xfd7zXZ\0": lzma.LZMAFile,
    b"\x28\xb5\x2f\xfd": zstd.ZstdFile,
}


def contents(path: Path, budget: Budget) -> Iterator[tuple[str, bytes]]:
    """The name and the unpacked bytes of each file in a file, an archive or a folder.

    Sets the size of `budget` to that of the files on disk.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the name.")
    found = {path.name: path}
    if path.is_dir():
        names = {entry.relative_to(path).as_posix(): entry for entry in sorted(path.rglob("*"))}
        found = {name: entry for name, entry in names.items() if _wanted(name) and entry.is_file()}
    budget.stored = sum(file.stat().st_size for file in found.values())
    for name, file in found.items():
        content = _read(file)
        if not file.is_file():  # A pipe has no size until it is read.
            budget.stored = len(content)
        limit = min(MAX_BYTES, max(FREE_GROWTH, MAX_GROWTH * len(content)))
        try:
            yield from _unpack(name, content, _UnpackedSize(file, limit, budget), MAX_LAYERS)
        except OverBudgetError as error:
            raise InputError(f"{path} {error}") from None
        except DAMAGE as error:
            raise InputError(
                f"{file} cannot be unpacked ({error}). It may be cut short, damaged or encrypted; "
                "get a whole, unencrypted copy."
            ) from None


def _read(file: Path) -> bytes:
    try:
        size = file.stat().st_size
        with file.open("rb") as stream:
            whole = io.BytesIO(stream.read(size) if size <= MAX_BYTES else b"")
            whole.seek(0, io.SEEK_END)
            while size <= MAX_BYTES and (block := stream.read(_BLOCK)):
                size += whole.write(block)
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None
    if size > MAX_BYTES:
        raise InputError(f"{file} is above the limit of {MAX_BYTES >> 30} GiB. Split it.")
    return whole.getvalue()


class _UnpackedSize:
    """Counts what one file unpacks to, over all its layers and members, against its limit."""

    def __init__(self, path: Path, limit: int, budget: Budget) -> None:
        self.path, self.limit, self.left, self.budget = path, limit, limit, budget

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise InputError(
                f"{self.path} unpacks to more than {self.limit >> 20:,} MiB, the limit for a file "
                "of its size. If you trust it, unpack it yourself."
            )

    def read(self, stream: _Readable) -> bytes:
        whole = io.BytesIO()
        while block := stream.read(_BLOCK):
            self.spend(len(block))
            whole.write(block)
            self.budget.spend(len(block) * BYTE, f"{whole.tell():,} bytes unpacked")
            if len(block) >= _SAMPLE and _repeats(block[-_SAMPLE:]):
                self.budget.spend_on_repeats(len(block) * BYTE + block.count(b"\n") * ROW)
        return whole.getvalue()


def _repeats(sample: bytes) -> bool:
    """Whether text is a few rows over and over. A parked vehicle's rows differ in their time."""
    distinct = set(sample.translate(_RECORD_ENDS).split(b"\n"))
    if len(distinct) == 1:
        return len(zstd.compress(sample)) < len(sample) / 1_000
    # In XML and JSON, most lines of a record are the same in every record.
    share = 1 / 256 if re.search(rb"[<{\[]", sample[:4096]) else 1 / 16
    return sum(map(len, distinct)) < share * len(sample)


def _unpack(
    name: str, content: bytes, unpacked: _UnpackedSize, layers: int
) -> Iterator[tuple[str, bytes]]:
    if len(name) > MAX_NAME:
        raise InputError(f"{unpacked.path} has a name of over {MAX_NAME:,} characters. Rename it.")
    if layers < MAX_LAYERS and content.startswith((b"PK\x03\x04", *_OPENERS)):
        # Python takes each of an archive's entries, or of a stream's parts, on its own.
        unpacked.budget.spend(len(content) * OBJECT // 2, "packed files within packed files")
    members = _members(name, content, unpacked)
    if members is None:
        yield name, content
        return
    if not layers:
        raise InputError(f"{unpacked.path} is packed more than {MAX_LAYERS} times. Unpack it.")
    for member, stream in members:
        unpacked.budget.spend(CALL, "too many files")
        yield from _unpack(member, unpacked.read(stream), unpacked, layers - 1)


def _members(
    name: str, content: bytes, unpacked: _UnpackedSize
) -> Iterator[tuple[str, _Readable]] | None:
    for magic, opener in _OPENERS.items():
        if content.startswith(magic):
            return iter([(name, opener(io.BytesIO(content)))])
    if content.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        if _WORKBOOK_PARTS & set(archive.namelist()):
            unpacked.spend(sum(entry.file_size for entry in archive.infolist()))
            return None
        names = sorted(n for n in archive.namelist() if _wanted(n) and not n.endswith("/"))
        return ((member, _open_member(archive, archive.getinfo(member))) for member in names)
    if content[257:262] == b"ustar":
        tar = tarfile.TarFile(fileobj=io.BytesIO(content))
        entries = []
        for entry in tar:
            unpacked.budget.spend(CALL // 10, "too many files")
            if entry.isfile() and _wanted(entry.name[-MAX_NAME:]):
                entries.append(entry)
        entries.sort(key=lambda entry: entry.name)
        return ((e.name, stream) for e in entries if (stream := tar.extractfile(e)))
    return None


def _open_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> _Readable:
    """zipfile unpacks all the bzip2 or LZMA that it has read, however little was asked for."""
    if entry.compress_type == zipfile.ZIP_BZIP2:
        packed = copy.copy(entry)
        packed.compress_type, packed.file_size = zipfile.ZIP_STORED, entry.compress_size
        del packed.CRC  # It is of the unpacked bytes, which bzip2 checks itself.
        return bz2.BZ2File(archive.open(packed))
    stream = archive.open(entry)
    return _SmallReads(stream) if entry.compress_type == zipfile.ZIP_LZMA else stream


class _SmallReads:
    """Reads a stream 4 KiB at a time. That much LZMA unpacks to about 30 MB at most."""

    def __init__(self, stream: _Readable) -> None:
        self._stream = stream

    def read(self, size: int, /) -> bytes:
        return b"".join(islice(iter(lambda: self._stream.read(4096), b""), size // 4096))


def _wanted(name: str) -> bool:
    path = PurePosixPath(name)
    hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)
    about = path.name.lower().startswith(("readme", "licen", "copyright", "thumbs.db", "_success"))
    return not (hidden or about or path.suffix.lower() in _DOCUMENTS)
