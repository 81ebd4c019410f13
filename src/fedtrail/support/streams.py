"""Reading a stream of bytes in pieces of a chosen size."""

from collections.abc import Iterable, Iterator

Chunk = bytes | memoryview


def rechunk(chunks: Iterable[Chunk], size: int, first: int | None = None) -> Iterator[Chunk]:
    """Yield pieces of `size` bytes (`first` for the first one), then what is left, even nothing."""
    parts: list[memoryview] = []
    missing = size if first is None else first
    for chunk in chunks:
        view = memoryview(chunk)
        while len(view) >= missing:
            yield b"".join([*parts, view[:missing]]) if parts else view[:missing]
            parts, view, missing = [], view[missing:], size
        if view:
            parts.append(view)
            missing -= len(view)
    yield parts[0] if len(parts) == 1 else b"".join(parts)


class ByteReader:
    """Reads a stream of chunks by the byte. It copies only where a read spans two chunks."""

    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self._chunks, self._rest, self.position = filter(None, chunks), memoryview(b""), 0

    def pieces(self, size: int) -> Iterator[memoryview]:
        """The next `size` bytes, or fewer if the stream ends."""
        while size and (view := self._rest or memoryview(next(self._chunks, b""))):
            piece, self._rest = view[:size], view[size:]
            size, self.position = size - len(piece), self.position + len(piece)
            yield piece

    def read(self, size: int) -> Chunk:
        """`pieces`, joined."""
        parts = list(self.pieces(size))
        return parts[0] if len(parts) == 1 else b"".join(parts)

    def skip_to(self, position: int) -> bool:
        """False if the stream is past that position, or ends before it."""
        for _ in self.pieces(max(0, position - self.position)):
            pass
        return self.position == position

    def skip_rest(self) -> int:
        """Read to the end, where a checked stream raises if it must. Returns the bytes skipped."""
        rest, self._rest = len(self._rest), memoryview(b"")
        return rest + sum(map(len, self._chunks))
