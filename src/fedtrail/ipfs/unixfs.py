"""The one UnixFS layout that fedtrail stores files in, so that bytes alone give their CID.

Raw leaves of 1 MiB under a balanced tree of 174 links a node: what `ipfs add` makes with
`ADD_OPTIONS`. Content stored any other way does not match its CID here, and is never used.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from fedtrail.protocol.cids import CID_BYTES, DAG_PB, RAW, cid_of, read_varint, varint
from fedtrail.support.streams import Chunk, rechunk

LEAF_BYTES = 1 << 20
_MAX_LINKS = 174
ADD_OPTIONS = {
    "cid-version": "1",
    "hash": "sha2-256",
    "raw-leaves": "true",
    "trickle": "false",
    "chunker": f"size-{LEAF_BYTES}",
    "max-file-links": str(_MAX_LINKS),
}


@dataclass(frozen=True, slots=True)
class Block:
    """One block of a file's tree."""

    cid: bytes
    data: Chunk
    file_bytes: int  # Of the file, below this block.
    tree_bytes: int  # Of this block and all below it.

    @property
    def is_leaf(self) -> bool:
        return self.cid[1] == RAW


def blocks_of(content: Iterable[Chunk]) -> Iterator[Block]:
    """The file's leaves in order, then its nodes; the root comes last."""
    level: list[Block] = []
    for data in rechunk(content, LEAF_BYTES):
        if data or not level:
            leaf = Block(cid_of(data, RAW), data, len(data), len(data))
            yield leaf
            level.append(Block(leaf.cid, b"", len(data), len(data)))
    yield from _nodes(level)


def root_of(leaves: Sequence[bytes], size: int) -> bytes | None:
    """The CID of a file of this size with these leaves; None if they cannot be its leaves."""
    sizes = [min(LEAF_BYTES, size - start) for start in range(0, size, LEAF_BYTES)]
    if len(sizes) != len(leaves) or any(leaf[1:2] != bytes([RAW]) for leaf in leaves):
        return None
    level = [Block(leaf, b"", length, length) for leaf, length in zip(leaves, sizes, strict=True)]
    return [*level, *_nodes(level)][-1].cid


def _nodes(level: list[Block]) -> Iterator[Block]:
    while len(level) > 1:
        level = [_node(level[at : at + _MAX_LINKS]) for at in range(0, len(level), _MAX_LINKS)]
        yield from level


class Hashed:
    """Passes a file through once, leaf by leaf; afterwards `cid` and `size` are the file's."""

    cid, size = b"", 0

    def __init__(self, content: Iterable[Chunk]) -> None:
        self._content = content
        self.leaves: list[bytes] = []  # The CIDs of those that have passed.

    def __iter__(self) -> Iterator[Chunk]:
        for block in blocks_of(self._content):
            self.cid, self.size = block.cid, block.file_bytes
            if block.is_leaf:
                self.leaves.append(block.cid)
                yield block.data


def links_of(node: Chunk) -> list[bytes]:
    """The CIDs that a node links to. Raises ValueError if it is not laid out as `_node` does."""
    links, at = [], 0
    while node[at : at + 1] == b"\x12":
        length, start = read_varint(node, at + 1)
        links.append(bytes(node[start + 2 : start + 2 + CID_BYTES]))
        at = start + length
    if not 1 <= len(links) <= _MAX_LINKS:
        raise ValueError("a node has too few or too many links")
    return links


def _node(children: list[Block]) -> Block:
    file_bytes = sum(child.file_bytes for child in children)
    links = (_field(1, c.cid) + _field(2, b"") + _field(3, c.tree_bytes) for c in children)
    sizes = b"".join(_field(4, child.file_bytes) for child in children)
    is_file = _field(1, 2)
    data = b"".join(_field(2, link) for link in links)
    data += _field(1, is_file + _field(3, file_bytes) + sizes)
    tree_bytes = len(data) + sum(child.tree_bytes for child in children)
    return Block(cid_of(data, DAG_PB), data, file_bytes, tree_bytes)


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return bytes([number << 3]) + varint(value)
    return bytes([number << 3 | 2]) + varint(len(value)) + value
