"""Named tensors: their digest, and their bytes in the safetensors format."""

import io
import json
import math
import struct
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import pairwise
from typing import Annotated, Any, BinaryIO, cast

import msgspec
import numpy as np
from blake3 import blake3
from numpy.typing import NDArray

from fedtrail.errors import InputError
from fedtrail.support.documents import parse_json
from fedtrail.support.streams import Chunk

Tensors = Mapping[str, NDArray[Any]]
"""A tensor source: a dict, or a mapping such as `TensorFile` that reads each tensor when asked."""
Layout = dict[str, tuple[Any, tuple[int, ...]]]  # Each tensor's dtype and shape.

_FLOATS = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_INTEGERS = {"I64": "int64", "I32": "int32", "I16": "int16", "I8": "int8", "U8": "uint8"}
DTYPES = _FLOATS | _INTEGERS | {"BOOL": "bool"}  # safetensors' names, and NumPy's and torch's.
_MAX_HEADER_BYTES = 100_000_000  # The format's own limit.
METADATA = "__metadata__"
_FIRST_LOOK, _COMPARED_AT_ONCE = 256, 1 << 20  # bytes
_Size = Annotated[int, msgspec.Meta(ge=0, le=2**48)]


class _TensorInfo(msgspec.Struct):
    dtype: str
    shape: Annotated[tuple[_Size, ...], msgspec.Meta(max_length=32)]
    data_offsets: tuple[_Size, _Size]


@cache
def dtype_of(name: str) -> np.dtype[Any]:
    """The dtype with this safetensors name."""
    if name == "BF16":
        import ml_dtypes  # It takes longer to load than NumPy does.

        return cast(np.dtype[Any], np.dtype(ml_dtypes.bfloat16))
    return np.dtype(DTYPES[name]).newbyteorder("<")


@cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    """The safetensors name of a dtype."""
    return {known: name for name, known in DTYPES.items()}[str(dtype)]


def is_float(tensor: NDArray[Any]) -> bool:
    """Whether the tensor holds floating-point numbers, bfloat16 included."""
    return dtype_name(tensor.dtype) in _FLOATS


class TensorFile(Tensors):
    """An open safetensors file as a tensor source, which holds no tensor in memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._start, self._entries = _header(self._read, file.seek(0, io.SEEK_END))
        self.layout: Layout = {n: (dtype_of(e.dtype), e.shape) for n, e in self._entries.items()}

    def __getitem__(self, name: str) -> NDArray[Any]:
        begin, end = (self._start + offset for offset in self._entries[name].data_offsets)
        return _tensor(self._entries[name], self._read(begin, end))

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._entries))

    def __len__(self) -> int:
        return len(self._entries)

    def _read(self, begin: int, end: int) -> bytes:
        self._file.seek(begin)
        return self._file.read(end - begin)


def layout_of(tensors: Mapping[str, Any]) -> Layout:
    """Each tensor's dtype and shape. A `TensorFile` gives them without reading any values."""
    if isinstance(tensors, TensorFile):
        return tensors.layout
    return {name: (tensor.dtype, tensor.shape) for name, tensor in tensors.items()}


def first_difference(first: Layout, second: Layout) -> tuple[str, str, str] | None:
    """The first tensor that differs between two layouts, and what it is in each."""
    for name in () if first == second else sorted(first.keys() | second.keys()):
        one, other = (
            f"{m[name][0]} {list(m[name][1])}" if name in m else "absent" for m in (first, second)
        )
        if one != other:
            return name, one, other
    return None


def is_same(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether two tensors have the same dtype, shape and bits. Trained ones differ at once."""
    if first is second or (first.dtype, first.shape) != (second.dtype, second.shape):
        return first is second
    one, other = bytes_of(first), bytes_of(second)
    if bytes(one[:_FIRST_LOOK]) != bytes(other[:_FIRST_LOOK]):
        return False
    starts = [*range(_FIRST_LOOK, len(one), _COMPARED_AT_ONCE), len(one)]
    return all(bytes(one[a:b]) == bytes(other[a:b]) for a, b in pairwise(starts))


def digest(tensors: Tensors) -> bytes:
    """A model's digest: of its tensors' names and digests, whatever file they came in."""
    return joined_digest({name: tensor_digest(tensors[name]) for name in tensors})


def joined_digest(digests: Mapping[str, bytes]) -> bytes:
    """A model's digest, given each of its tensors'."""
    named = ((name.encode(), digests[name]) for name in sorted(digests))
    rows = b"".join(len(name).to_bytes(4) + name + own for name, own in named)
    return blake3(b"fedtrail model 2" + rows).digest()


def tensor_digest(tensor: NDArray[Any]) -> bytes:
    """The digest of one tensor's dtype, shape and values."""
    return hasher_for(tensor).update(bytes_of(tensor)).digest()


def hasher_for(tensor: NDArray[Any]) -> blake3:
    """The hasher that gives a tensor's digest, once it has been given the values."""
    return blake3(_front(tensor.dtype, tensor.shape))


@lru_cache(maxsize=1024)
def _front(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    front = b"fedtrail tensor 2" + dtype_name(dtype).encode().ljust(4)
    front += struct.pack(f">B{len(shape)}Q", len(shape), *shape)
    return front.ljust(1024, b"\0")  # The values begin on one of BLAKE3's chunks.


def pieces(tensors: Tensors) -> Iterator[Chunk]:
    """The tensors as a safetensors file, piece by piece, with no copy of their values."""
    if METADATA in tensors:
        raise InputError(f"safetensors keeps the name {METADATA} for itself. Rename the tensor.")
    header, end, layout = {}, 0, layout_of(tensors)
    # Widest first, so that every tensor is aligned.
    names = sorted(tensors, key=lambda name: (-layout[name][0].itemsize, name))
    for name in names:
        (dtype, shape), start = layout[name], end
        end += math.prod(shape) * dtype.itemsize
        header[name] = _TensorInfo(dtype_name(dtype), shape, (start, end))
    encoded = msgspec.json.encode(header)
    encoded += b" " * (-len(encoded) % 8)
    yield len(encoded).to_bytes(8, "little") + encoded
    yield from (bytes_of(tensors[name]) for name in names)


def dump(tensors: Tensors) -> bytes:
    """The tensors as a safetensors file."""
    return b"".join(pieces(tensors))


def parse(content: Chunk) -> Tensors:
    """The tensors in a safetensors file, as views of `content`.

    The safetensors library would copy them twice, and which files it refuses may change between
    its versions, while a verdict of `unreadable` must not.
    """
    view = memoryview(content)
    start, entries = _header(lambda begin, end: view[begin:end], len(view))
    return {n: _tensor(e, view[start:][slice(*e.data_offsets)]) for n, e in entries.items()}


def _header(read: Callable[[int, int], Chunk], size: int) -> tuple[int, Mapping[str, _TensorInfo]]:
    """Where the values of a file of `size` bytes begin, and its entries once they are checked."""
    start = 8 + int.from_bytes(read(0, 8), "little")
    try:
        if start > min(size, 8 + _MAX_HEADER_BYTES):
            raise ValueError("its header is cut short or too long")
        entries = _entries(bytes(read(8, start)))
        spans = sorted(entry.data_offsets for entry in entries.values())
        if [0, *(end for _, end in spans)] != [*(begin for begin, _ in spans), size - start]:
            raise ValueError("its tensors do not fill it exactly")
        return start, entries
    except (KeyError, ValueError, msgspec.ValidationError) as error:
        raise InputError(f"not a safetensors file of supported dtypes ({error})") from None


@lru_cache(maxsize=1)  # A task's models all have one header.
def _entries(encoded: bytes) -> Mapping[str, _TensorInfo]:
    parse_json(encoded, dict[str, Any])  # Strict where `json` is lax, but blind to repeated keys.
    # The safetensors library reads -0 as a float, which is not a size.
    header = json.loads(
        encoded, object_pairs_hook=_unique, parse_int=lambda n: -0.0 if n == "-0" else int(n)
    )
    msgspec.convert(header.pop(METADATA, None), dict[str, str] | None)
    entries = msgspec.convert(header, dict[str, _TensorInfo])
    for entry in entries.values():
        (begin, end), dtype = entry.data_offsets, dtype_of(entry.dtype)
        # This takes no memory, but refuses a shape that NumPy cannot hold.
        if end - begin != np.broadcast_to(np.zeros((), dtype), entry.shape).nbytes:
            raise ValueError("a tensor's shape does not fit its bytes")
    return entries


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(unique := dict(pairs)) < len(pairs):
        raise ValueError("its header repeats a key")
    return unique


def _tensor(entry: _TensorInfo, values: Chunk) -> NDArray[Any]:
    return np.frombuffer(values, dtype_of(entry.dtype)).reshape(entry.shape)


def bytes_of(tensor: NDArray[Any]) -> memoryview:
    """The values in row-major order. They are the tensor's own memory if it is contiguous."""
    return tensor.ravel().view(np.uint8).data
