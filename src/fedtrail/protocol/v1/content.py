"""A stored model in version 1: a whole safetensors file in one envelope, and its digest."""

import hashlib
import struct
from collections.abc import Iterable

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from fedtrail.protocol import envelopes, tensors
from fedtrail.protocol.tensors import Tensors
from fedtrail.support.streams import Chunk


def digest(model: Tensors) -> bytes:
    """SHA-256 of the names, dtypes, shapes and values, whatever file they came in."""
    hasher = hashlib.sha256(b"fedtrail tensors 1")
    for name in sorted(model):
        tensor = model[name]
        for text in (name.encode(), tensors.dtype_name(tensor.dtype).encode()):
            hasher.update(struct.pack(">I", len(text)) + text)
        hasher.update(struct.pack(f">I{tensor.ndim}Q", tensor.ndim, *tensor.shape))
        hasher.update(tensors.bytes_of(tensor))
    return hasher.digest()


def unseal(envelope: Iterable[Chunk], size: int, key: X25519PrivateKey, bound_to: bytes) -> Tensors:
    """The tensors in an envelope of `size` bytes. Raises SealError or InputError."""
    # Memory is taken only as it is filled, in large pages.
    content, filled = np.empty(size, np.uint8).data, 0
    for piece in envelopes.unseal(envelope, key, bound_to):
        content[filled : (filled := filled + len(piece))] = piece
    return tensors.parse(content[:filled])
