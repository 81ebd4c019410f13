"""A stored model in version 2: an index, then only the tensors that changed, in order of name.

That is also the order in which they are digested and fused. Each tensor has a key of its own, so a
global model can point to one in an earlier envelope and open nothing else there.

An update or an area model simply leaves out what equals its base. A global model names where each
such tensor lies, so that its readers need no earlier round's key. The bytes are in
docs/formats-content.md.
"""

import math
import secrets
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from numpy.typing import NDArray

from fedtrail.errors import InputError
from fedtrail.protocol import tensors
from fedtrail.protocol.envelopes import WRAP_BYTES, SealError, unwrap_secret, wrap_secret
from fedtrail.protocol.tensors import DTYPES, Tensors
from fedtrail.support.streams import ByteReader, Chunk

_MAGIC = b"FTM\x02"
_FRONT = struct.Struct(f">4s{WRAP_BYTES}sI")  # The magic, the wrapped key, the index's length.
_ENTRY = struct.Struct(">?BBH")  # Whether it points, dtype, rank, the name's length.
_POINTER = struct.Struct(">IQ32s32s")  # A `Place`, and the tensor's digest.
_DTYPES = tuple(DTYPES)
_SEGMENT, _TAG_BYTES = 1 << 20, 16
_MAX_TENSORS, _MAX_NAME_BYTES, _MAX_RANK = 100_000, 1024, 32
_MAX_INDEX_BYTES = 32 << 20


class Place(NamedTuple):
    """Where a tensor is stored: in the global model of a round, or the first model of round 0."""

    round: int
    offset: int
    key: bytes


class Model(dict[str, NDArray[Any]]):
    """Tensors that have been hashed, and so must not be changed. Stored ones know their places."""

    def __init__(self) -> None:
        super().__init__()
        self.digests: dict[str, bytes] = {}
        self.places: dict[str, Place] = {}

    @property
    def digest(self) -> bytes:
        return tensors.joined_digest(self.digests)


class _Entry(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    size: int
    stored_size: int  # With each segment's tag.
    place: Place | None = None  # None if this envelope holds it.
    digest: bytes = b""

    @staticmethod
    def of(name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> "_Entry":
        size = math.prod(shape) * dtype.itemsize
        return _Entry(name, dtype, shape, size, size + _TAG_BYTES * -(-size // _SEGMENT))


def require_storable(model: Tensors) -> None:
    """Refuse a first model whose successors would not fit this format, or a safetensors file."""
    for name, tensor in model.items():
        if (
            name == tensors.METADATA
            or len(name.encode()) > _MAX_NAME_BYTES
            or tensor.ndim > _MAX_RANK
        ):
            raise InputError(
                f"The tensor {name[:60]!r} cannot be stored. Change its name, or lower its rank."
            )
    index = sum(
        _ENTRY.size + len(n.encode()) + 8 * t.ndim + _POINTER.size for n, t in model.items()
    )
    if len(model) > _MAX_TENSORS or index >= _MAX_INDEX_BYTES:
        raise InputError(
            f"A model has at most {_MAX_TENSORS:,} tensors, listed in under 32 MiB. Join some."
        )


def hashed(given: Tensors, base: Tensors | None = None) -> Model:
    """The tensors with their digests. One that equals the base's is the base's, and not hashed."""
    if isinstance(given, Model):
        return given
    model = Model()
    for name in sorted(given):
        tensor = given[name]
        if isinstance(base, Model) and name in base and tensors.is_same(tensor, base[name]):
            model[name], model.digests[name] = base[name], base.digests[name]
        else:
            model[name], model.digests[name] = tensor, tensors.tensor_digest(tensor)
    return model


def seal(
    model: Model,
    public_key: bytes,
    bound_to: bytes,
    base: Model | None = None,
    *,
    round_number: int | None = None,
) -> tuple[Callable[[], Iterator[Chunk]], dict[str, Place]]:
    """Seal a model, without the tensors that it shares with `base`.

    Args:
        round_number: Given for a first or a global model, which must open without its base.

    Returns:
        A function that yields the envelope, the same each time; and each tensor's place.
    """
    base = base or Model()
    kept = {name for name, digest in model.digests.items() if base.digests.get(name) == digest}
    on_base = round_number is None and bool(kept) and base.keys() <= model.keys()
    entries = []
    for name, tensor in sorted(model.items()):
        entry = _Entry.of(name, tensor.dtype, tensor.shape)
        # A pointer is never larger than what it stands for, so no model outgrows the first.
        if round_number and name in kept and entry.stored_size > _POINTER.size:
            entries.append(entry._replace(place=base.places[name], digest=model.digests[name]))
        elif not (on_base and name in kept):
            entries.append(entry)
    secret, index = secrets.token_bytes(32), bytes([on_base]) + b"".join(map(_packed, entries))
    front = _FRONT.pack(_MAGIC, wrap_secret(secret, public_key, bound_to), len(index))
    places = _places(entries, secret, len(index), round_number or 0)

    def envelope() -> Iterator[Chunk]:
        yield front + AESGCM(_key_at(secret, 0)).encrypt(bytes(12), index, None)
        for name in (entry.name for entry in entries if entry.place is None):
            cipher, values = AESGCM(places[name].key), tensors.bytes_of(model[name])
            for number, start in enumerate(range(0, len(values), _SEGMENT)):
                yield cipher.encrypt(number.to_bytes(12), values[start : start + _SEGMENT], None)

    return envelope, places


class Envelope:
    """A stored model as it is read. Every fault of its author's is a SealError."""

    def __init__(
        self,
        stored: Iterable[Chunk],
        size: int,
        key: X25519PrivateKey,
        bound_to: bytes,
        round_: int,
    ) -> None:
        self._stream = ByteReader(stored)
        magic, wrap, length = _FRONT.unpack(_read(self._stream, _FRONT.size))
        if magic != _MAGIC or not 1 <= length <= min(size, _MAX_INDEX_BYTES):
            raise SealError("the content is not a model of version 2")
        secret = unwrap_secret(wrap, key, bound_to)
        try:
            sealed = _read(self._stream, length + _TAG_BYTES)
            index = AESGCM(_key_at(secret, 0)).decrypt(bytes(12), sealed, None)
            self.on_base, self._entries = (
                (False, True)[index[0]],
                _parsed(index),
            )
        except (InvalidTag, IndexError, ValueError, struct.error):
            raise SealError("its index was altered, or is malformed") from None
        held = sum(entry.stored_size for entry in self._entries if entry.place is None)
        if self._stream.position + held != size:  # Before any memory is taken for them.
            raise SealError("its tensors do not fill it exactly")
        if len(self._entries) > _MAX_TENSORS:
            raise SealError("it has too many tensors")
        if any(first.name >= second.name for first, second in pairwise(self._entries)):
            raise SealError("its tensors are not in order of name")
        self._places = _places(self._entries, secret, length, round_)
        self._pointers = sorted(
            ((entry.place, entry) for entry in self._entries if entry.place), key=lambda p: p[0]
        )
        for (place, entry), (following, _) in pairwise(self._pointers):
            if (
                place.round == following.round
                and place.offset + entry.stored_size > following.offset
            ):
                raise SealError("it points to one place twice")

    @property
    def sources(self) -> set[int]:
        """The rounds whose models it points into."""
        return {place.round for place, _ in self._pointers}

    @property
    def size(self) -> int:
        """The bytes of all the tensors that it holds or names."""
        return sum(entry.size for entry in self._entries)

    def points_only_to(self, model: Model) -> bool:
        return all(_is_in(entry, model) for _, entry in self._pointers)

    def read(self, known: Model, fetch: Callable[[int], Iterable[Chunk]]) -> Model:
        """Read to the end.

        Args:
            known: Its base if it is `on_base`. Else any model of its task: a tensor that this one
                points to is taken from there if it is the very same.
            fetch: Gives the envelope of an earlier round's global model.
        """
        model, elsewhere = Model(), defaultdict(list)
        if self.on_base:
            model.update(known)
            model.digests.update(known.digests)
        for entry in self._entries:
            name, place = entry.name, self._places[entry.name]
            if entry.place is None:
                model[name], model.digests[name] = _tensor(self._stream, entry, place.key)
            elif _is_in(entry, known):
                model[name], model.digests[name] = known[name], entry.digest
            else:
                elsewhere[place.round].append((place, entry))
        self._stream.skip_rest()
        for round_, wanted in elsewhere.items():
            stream = ByteReader(fetch(round_))
            for place, entry in sorted(wanted, key=lambda pair: pair[0].offset):
                if not stream.skip_to(place.offset):
                    raise SealError("it points to a place that holds no tensor")
                model[entry.name], model.digests[entry.name] = _tensor(stream, entry, place.key)
                if model.digests[entry.name] != entry.digest:
                    raise SealError("it points to another tensor than it says")
            stream.skip_rest()
        model.places = self._places
        return model


def _is_in(entry: _Entry, model: Model) -> bool:
    name = entry.name
    same_place = (model.places.get(name), model.digests.get(name)) == (entry.place, entry.digest)
    return same_place and (model[name].dtype, model[name].shape) == (entry.dtype, entry.shape)


def _places(entries: Iterable[_Entry], secret: bytes, index: int, round_: int) -> dict[str, Place]:
    places, offset = {}, _FRONT.size + index + _TAG_BYTES
    for entry in entries:
        places[entry.name] = entry.place or Place(round_, offset, _key_at(secret, offset))
        offset += 0 if entry.place else entry.stored_size
    return places


def _key_at(secret: bytes, offset: int) -> bytes:
    """The key of the tensor at this offset, or with 0 of the index. It reveals no other."""
    return blake3(offset.to_bytes(8), key=secret).digest()


def _packed(entry: _Entry) -> bytes:
    name, code = entry.name.encode(), _DTYPES.index(tensors.dtype_name(entry.dtype))
    fixed = _ENTRY.pack(bool(entry.place), code, len(entry.shape), len(name))
    pointer = _POINTER.pack(*entry.place, entry.digest) if entry.place else b""
    return fixed + name + struct.pack(f">{len(entry.shape)}Q", *entry.shape) + pointer


@lru_cache(maxsize=1)  # A round's updates mostly have one index.
def _parsed(index: bytes) -> tuple[_Entry, ...]:
    return tuple(islice(_entries(index), _MAX_TENSORS + 1))


def _entries(index: bytes) -> Iterator[_Entry]:
    at = 1
    while at < len(index):
        points, code, rank, length = _ENTRY.unpack_from(index, at)
        name, *shape = struct.unpack_from(f">{length}s{rank}Q", index, at + _ENTRY.size)
        at += _ENTRY.size + length + 8 * rank
        if rank > _MAX_RANK or math.prod(filter(None, shape)) > 2**48:
            raise ValueError("a shape is impossible")
        entry = _Entry.of(name.decode(), tensors.dtype_of(_DTYPES[code]), tuple(shape))
        if points:
            *place, digest = _POINTER.unpack_from(index, at)
            entry, at = entry._replace(place=Place(*place), digest=digest), at + _POINTER.size
        yield entry


def _tensor(stream: ByteReader, entry: _Entry, key: bytes) -> tuple[NDArray[Any], bytes]:
    """The next tensor and its digest. Each segment is hashed while it is still in the cache."""
    tensor = np.empty(entry.shape, entry.dtype)
    values, cipher, hasher = tensors.bytes_of(tensor), AESGCM(key), tensors.hasher_for(tensor)
    for number, start in enumerate(range(0, len(values), _SEGMENT)):
        segment = values[start : start + _SEGMENT]
        sealed = _read(stream, len(segment) + _TAG_BYTES)
        try:
            cipher.decrypt_into(number.to_bytes(12), sealed, None, segment)
        except InvalidTag:
            raise SealError("a tensor was altered") from None
        hasher.update(segment)
    if tensor.dtype == np.bool_ and tensor.view(np.uint8).max(initial=0) > 1:
        raise SealError("a boolean is neither 0 nor 1")
    return tensor, hasher.digest()


def _read(stream: ByteReader, size: int) -> Chunk:
    if len(data := stream.read(size)) < size:
        raise SealError("it is cut short")
    return data
