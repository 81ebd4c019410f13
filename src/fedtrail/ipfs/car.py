"""CAR files, version 1: a header that names one root, then blocks."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import libipld

from fedtrail.errors import FedtrailError, InputError, Unavailable
from fedtrail.ipfs.unixfs import LEAF_BYTES, Hashed, blocks_of, links_of
from fedtrail.protocol.cids import CID_BYTES, DAG_CBOR, RAW, cid_of, cid_text, read_varint, varint
from fedtrail.support.streams import Chunk

MAX_BLOCKS = 5_000_000
_MAX_DECODED_BYTES = 4096
_MAX_DEPTH = 4  # 174⁴ leaves: more than any disk holds.


class DamagedCar(FedtrailError):
    """A CAR file's framing or a block is not what it should be."""


def encode(value: Any) -> bytes:
    """DAG-CBOR, in which bytes that spell a CID are a link."""
    return bytes(libipld.encode_dag_cbor(value))


def decode(block: bytes) -> Any:
    """The value that `encode` made a small block from. Its size is what bounds its nesting."""
    try:
        if (
            len(block) <= _MAX_DECODED_BYTES
            and encode(value := libipld.decode_dag_cbor(block)) == block
        ):
            return value
    except (ValueError, RecursionError):
        pass
    raise DamagedCar("its root is not a small DAG-CBOR block")


def decode_links(block: bytes) -> list[bytes]:
    """The list of CIDs that `encode` made this block from."""
    # Each link is five bytes of framing and the CID, after a header of up to three bytes.
    ends = range(len(block), CID_BYTES + 5, -(CID_BYTES + 5))
    links = [block[end - CID_BYTES : end] for end in reversed(ends)]
    if encode(links) != block:
        raise DamagedCar("its list of content is malformed")
    return links


def _header(root: bytes) -> bytes:
    body = encode({"roots": [root], "version": 1})
    return varint(len(body)) + body


_VERSION_2 = b"\x0a" + encode({"version": 2})
_ANY_ROOT = cid_of(b"", DAG_CBOR)
_HEADER_BYTES = len(_header(_ANY_ROOT))
_ROOT_AT = _header(_ANY_ROOT).index(_ANY_ROOT)


class CarWriter:
    """Writes blocks as they come, each once, and the header last."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._written = file, set[bytes]()
        file.write(bytes(_HEADER_BYTES))

    def add_block(self, cid: bytes, data: Chunk) -> bytes:
        if cid not in self._written:
            self._written.add(cid)
            self._file.write(varint(CID_BYTES + len(data)) + cid)
            self._file.write(data)
        return cid

    def add_file(self, content: Iterable[Chunk]) -> bytes:
        """Add a file and return its CID. If `content` raises, none of it stays."""
        start, added = self._file.tell(), []
        try:
            for block in blocks_of(content):
                if block.cid not in self._written:
                    added.append(self.add_block(block.cid, block.data))
        except FedtrailError:
            self._written.difference_update(added)
            self._file.seek(start)
            self._file.truncate()
            raise
        return block.cid

    def finish(self, root: bytes) -> None:
        self._file.seek(0)
        self._file.write(_header(root))


class CarReader:
    """Reads blocks by CID, checking each. Memory holds their places, never their bytes."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._descriptor = file.fileno()
        self.size = os.fstat(self._descriptor).st_size
        header = os.pread(self._descriptor, _HEADER_BYTES, 0)
        self.root = header[_ROOT_AT : _ROOT_AT + CID_BYTES]
        if header.startswith(_VERSION_2):
            raise InputError(
                f"{name} is a CAR file of version 2, and a bundle is of version 1. Give the file "
                "as fedtrail wrote it."
            )
        if header != _header(self.root):
            cause = "is not a bundle" if header else "is empty"
            raise InputError(
                f"{name} {cause}. Give a run's run.car, or a file from `fedtrail export`."
            )
        self.places: dict[bytes, tuple[int, int]] = {}
        at = _HEADER_BYTES
        while at < self.size:
            front = os.pread(self._descriptor, 9 + CID_BYTES, at)
            try:
                length, start = read_varint(front, 0)
            except ValueError as error:
                raise DamagedCar(f"at byte {at}, {error}") from None
            cid = front[start : start + CID_BYTES]
            if not 0 <= length - CID_BYTES <= LEAF_BYTES or at + start + length > self.size:
                raise DamagedCar(f"the block at byte {at} is cut short or oversized")
            if cid in self.places or len(self.places) >= MAX_BLOCKS:
                raise DamagedCar(f"the block at byte {at} is repeated, or one too many")
            self.places[cid] = (at + start + CID_BYTES, length - CID_BYTES)
            at += start + length

    def block(self, cid: bytes) -> bytes:
        if cid_of(data := self._unchecked(cid), cid[1]) != cid:
            raise DamagedCar(f"the block {cid_text(cid)} was altered")
        return data

    def tree(self, root: bytes, seen: set[bytes], depth: int = 0) -> None:
        """Check every block below `root` that is not in `seen`, and add it there."""
        if root not in seen:
            seen.add(root)
            for child in self._children(root, self.block(root), depth):
                self.tree(child, seen, depth + 1)

    def stream(self, cid: bytes, size: int) -> Iterator[Chunk]:
        """A file's bytes, under the same terms as from Kubo."""
        hashed, left = Hashed(self._leaves(cid, 0)), size
        for leaf in hashed:
            if (left := left - len(leaf)) < 0:
                break
            yield leaf
        if (hashed.cid, left) != (cid, 0):
            raise Unavailable(f"the bytes held for {cid_text(cid)} do not match it")

    def _unchecked(self, cid: bytes) -> bytes:
        if cid not in self.places:
            raise DamagedCar(f"the block {cid_text(cid)} is missing")
        at, length = self.places[cid]
        return os.pread(self._descriptor, length, at)

    def _leaves(self, cid: bytes, depth: int) -> Iterator[bytes]:
        if cid[1] == RAW:
            yield self._unchecked(cid)  # `stream` hashes it, on the way to the file's CID.
            return
        last = len(children := self._children(cid, self.block(cid), depth)) - 1
        for number, child in enumerate(children):
            # Only a file's last leaf is short, so a small tree cannot stand for endless work.
            for leaf in self._leaves(child, depth + 1):
                if not leaf or (len(leaf) < LEAF_BYTES and number < last):
                    raise DamagedCar(f"the file {cid_text(cid)} has a short block inside")
                yield leaf

    def _children(self, cid: bytes, data: bytes, depth: int) -> list[bytes]:
        if cid[1] == RAW:
            return []
        try:
            if depth >= _MAX_DEPTH:
                raise ValueError("its tree is too deep")
            return links_of(data)
        except ValueError as error:
            raise DamagedCar(f"the file {cid_text(cid)} is not laid out rightly: {error}") from None
