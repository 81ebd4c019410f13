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
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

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

_Stream = IO[bytes] | io.BufferedIOBase
_Blocks = Iterator[bytes]
_OPENERS: dict[bytes, Callable[[io.BytesIO], _Stream]] = {
    b"\x1f\x8b": gzip.open,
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
        try:
            yield from _Unpacker(file, len(content), budget).files(name, content)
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


class _Unpacker:
    """Unpacks one file on disk. All its layers and members count against one limit."""

    def __init__(self, path: Path, size: int, budget: Budget) -> None:
        self.path, self.budget = path, budget
        self.limit = self.left = min(MAX_BYTES, max(FREE_GROWTH, MAX_GROWTH * size))

    def files(self, name: str, content: bytes, layer: int = 0) -> Iterator[tuple[str, bytes]]:
        """The content itself if it is not packed, and otherwise the files in it."""
        if len(name) > MAX_NAME:
            raise InputError(f"{self.path} has a name of over {MAX_NAME:,} characters. Rename it.")
        if layer and content.startswith((b"PK\x03\x04", *_OPENERS)):
            # Python takes each of an archive's entries, or of a stream's parts, on its own.
            self.budget.spend(len(content) * OBJECT // 2, "packed files within packed files")
        if (members := self._members(name, content)) is None:
            yield name, content
            return
        if layer == MAX_LAYERS:
            raise InputError(f"{self.path} is packed more than {MAX_LAYERS} times. Unpack it.")
        for member, blocks in members:
            self.budget.spend(CALL, "too many files")
            yield from self.files(member, self._joined(blocks), layer + 1)

    def _members(self, name: str, content: bytes) -> Iterable[tuple[str, _Blocks]] | None:
        for magic, opener in _OPENERS.items():
            if content.startswith(magic):
                return [(name, _blocks(opener(io.BytesIO(content))))]
        if content.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            if _WORKBOOK_PARTS & set(archive.namelist()):
                self._count(sum(entry.file_size for entry in archive.infolist()))
                return None
            names = sorted(n for n in archive.namelist() if _wanted(n) and not n.endswith("/"))
            return ((member, _zip_blocks(archive, archive.getinfo(member))) for member in names)
        if content[257:262] == b"ustar":
            tar = tarfile.TarFile(fileobj=io.BytesIO(content))
            for _ in tar:
                self.budget.spend(CALL // 10, "too many files")
            entries = [e for e in tar if e.isfile() and _wanted(e.name[-MAX_NAME:])]
            entries.sort(key=lambda entry: entry.name)
            return ((e.name, _blocks(stream)) for e in entries if (stream := tar.extractfile(e)))
        return None

    def _joined(self, blocks: _Blocks) -> bytes:
        whole = io.BytesIO()
        for block in blocks:
            self._count(whole.write(block))
            self.budget.spend(len(block) * BYTE, f"{whole.tell():,} bytes unpacked")
            if len(block) >= _SAMPLE and _repeats(block[-_SAMPLE:]):
                self.budget.spend_on_repeats(len(block) * BYTE + block.count(b"\n") * ROW)
        return whole.getvalue()

    def _count(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise InputError(
                f"{self.path} unpacks to more than {self.limit >> 20:,} MiB, the limit for a file "
                "of its size. If you trust it, unpack it yourself."
            )


def _blocks(stream: _Stream, step: int = _BLOCK) -> _Blocks:
    """A stream in blocks, of which it is asked for `step` bytes at a time."""
    reads = iter(lambda: stream.read(step), b"")
    return iter(lambda: b"".join(islice(reads, _BLOCK // step)), b"")


def _zip_blocks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> _Blocks:
    """zipfile unpacks all the bzip2 or LZMA that it has read, however little was asked for."""
    if entry.compress_type == zipfile.ZIP_BZIP2:
        packed = copy.copy(entry)
        packed.compress_type, packed.file_size = zipfile.ZIP_STORED, entry.compress_size
        del packed.CRC  # It is of the unpacked bytes, which bzip2 checks itself.
        return _blocks(bz2.BZ2File(archive.open(packed)))
    # 4 KiB of LZMA unpacks to about 30 MB at most.
    return _blocks(archive.open(entry), 4096 if entry.compress_type == zipfile.ZIP_LZMA else _BLOCK)


def _repeats(sample: bytes) -> bool:
    """Whether text is a few rows over and over. A parked vehicle's rows differ in their time."""
    distinct = set(sample.translate(_RECORD_ENDS).split(b"\n"))
    if len(distinct) == 1:
        return len(zstd.compress(sample)) < len(sample) / 1_000
    # In XML and JSON, most lines of a record are the same in every record.
    share = 1 / 256 if re.search(rb"[<{\[]", sample[:4096]) else 1 / 16
    return sum(map(len, distinct)) < share * len(sample)


def _wanted(name: str) -> bool:
    path = PurePosixPath(name)
    hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)
    about = path.name.lower().startswith(("readme", "licen", "copyright", "thumbs.db", "_success"))
    return not (hidden or about or path.suffix.lower() in _DOCUMENTS)
