"""Cutting a stream of bytes into pieces of one size."""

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
