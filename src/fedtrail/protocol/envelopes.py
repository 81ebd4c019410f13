"""Sealing content to a channel's key, and wrapping that key to its readers.

A release's envelope is a content key under HPKE, then the content in AES-GCM segments whose
nonces count up and mark the last one, so that it streams and cannot be cut, reordered or extended.
"""

import secrets
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fedtrail.errors import FedtrailError
from fedtrail.protocol.bodies import Keyring
from fedtrail.protocol.members import Members
from fedtrail.protocol.records import Record
from fedtrail.support.streams import Chunk, rechunk

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_ENVELOPE = b"FTE\x01"
_KEYRING = b"FTK\x01"
WRAP_BYTES = 80
_SEGMENT = 1 << 20
_TAG_BYTES = 16
_CURVE_POINTS = 8 * (2**252 + 0x14DEF9DEA2F79CD65812631A5CF5D3ED)
_KEYRING_ENTRY = struct.Struct(f">I{WRAP_BYTES}s")


class SealError(FedtrailError):
    """An envelope or a keyring does not open, or a key cannot be sealed to."""


def seal(content: Iterable[Chunk], public_key: bytes, bound_to: bytes) -> Iterator[bytes]:
    """The envelope of `content`, piece by piece."""
    key = secrets.token_bytes(32)
    yield _ENVELOPE + wrap_secret(key, public_key, bound_to)
    cipher = AESGCM(key)
    for number, segment in enumerate(rechunk(content, _SEGMENT)):
        yield cipher.encrypt(_nonce(number, len(segment) < _SEGMENT), segment, None)


def unseal(envelope: Iterable[Chunk], key: X25519PrivateKey, bound_to: bytes) -> Iterator[bytes]:
    """The content, piece by piece. It is whole only if the iterator ends without an error."""
    full = _SEGMENT + _TAG_BYTES
    pieces = rechunk(envelope, full, first=len(_ENVELOPE) + WRAP_BYTES)
    header = bytes(next(pieces))
    if not header.startswith(_ENVELOPE) or len(header) < len(_ENVELOPE) + WRAP_BYTES:
        raise SealError("the content is not an envelope of version 1")
    cipher = AESGCM(unwrap_secret(header[len(_ENVELOPE) :], key, bound_to))
    for number, segment in enumerate(pieces):
        try:
            yield cipher.decrypt(_nonce(number, len(segment) < full), segment, None)
        except InvalidTag:
            raise SealError("the envelope was altered or cut short") from None


def can_seal_to(public_key: bytes) -> bool:
    """False for a key of low order, such as all zeros, which HPKE refuses."""
    try:
        wrap_secret(bytes(32), public_key, b"")
    except SealError:
        return False
    return True


def keyring_size(readers: int) -> int:
    return len(_KEYRING) + readers * _KEYRING_ENTRY.size


def keyring_flaw(channel: Record, members: Members, named: Sequence[int]) -> str | None:
    """Why a key that is shared with the `named` members cannot be used, where anyone can tell."""
    if not can_seal_to(channel.body_as(Keyring).public_key):
        return "it has low order, so nothing can be sealed to it"
    readers = members.encryption_keys(named, channel.index)
    if channel.size != keyring_size(len(readers)):
        return f"its size does not fit its {len(readers)} readers"
    return None


def make_keyring(key: X25519PrivateKey, readers: Mapping[int, bytes], bound_to: bytes) -> bytes:
    """A channel's private key, wrapped to each reader's encryption key."""
    entries = []
    for member in sorted(readers):
        try:
            wrap = wrap_secret(key.private_bytes_raw(), readers[member], bound_to)
        except SealError:
            wrap = b""  # A member that certified a useless key must not stop the others.
        entries.append(_KEYRING_ENTRY.pack(member, wrap))
    return _KEYRING + b"".join(entries)


def read_keyring(keyring: bytes) -> dict[int, bytes]:
    """Each reader's wrap."""
    entries = keyring[len(_KEYRING) :]
    if not keyring.startswith(_KEYRING) or len(entries) % _KEYRING_ENTRY.size:
        raise SealError("the content is not a keyring of version 1")
    return dict(_KEYRING_ENTRY.iter_unpack(entries))


def unwrap_key(
    wrap: bytes, own: X25519PrivateKey, public_key: bytes, bound_to: bytes
) -> X25519PrivateKey:
    """The private half of `public_key`. Checking the pair makes all readers see one content."""
    key = _canonical(unwrap_secret(wrap, own, bound_to))
    if key.public_key().public_bytes_raw() != public_key:
        raise SealError("the wrapped key is not the one on the record")
    return key


def _canonical(secret: bytes) -> X25519PrivateKey:
    """One private key for each public key, so that an owner cannot give readers different ones.

    The library keeps the bits that RFC 9180 has clamped. A few scalars also have a negative that
    is a clamped scalar too, with the same public key and other results on the curve's twist.
    """
    scalar = int.from_bytes(secret, "little") & (2**254 - 8) | 2**254
    if 2**254 <= (negative := _CURVE_POINTS - scalar) < scalar:
        scalar = negative
    return X25519PrivateKey.from_private_bytes(scalar.to_bytes(32, "little"))


def wrap_secret(secret: bytes, public_key: bytes, bound_to: bytes) -> bytes:
    try:
        return _SUITE.encrypt(secret, X25519PublicKey.from_public_bytes(public_key), info=bound_to)
    except ValueError:
        raise SealError("the recorded X25519 key has low order and cannot be used") from None


def unwrap_secret(wrap: bytes, key: X25519PrivateKey, bound_to: bytes) -> bytes:
    try:
        return _SUITE.decrypt(wrap, key, info=bound_to)
    except (InvalidTag, ValueError):
        raise SealError("it was not sealed to this key for this statement") from None


def _nonce(number: int, last: bool) -> bytes:
    return number.to_bytes(11) + bytes([last])
