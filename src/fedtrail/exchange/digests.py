"""The digests that a file or a folder really has."""

import hashlib
from contextlib import suppress
from pathlib import Path

from fedtrail.errors import InputError
from fedtrail.exchange.archives import pack
from fedtrail.protocol import tensors


def release_digest(path: Path) -> bytes:
    """The SHA-256 that a release of this file or folder would sign."""
    hasher = hashlib.sha256()
    for chunk in pack(path):
        hasher.update(chunk)
    return hasher.digest()


def tensor_digest(path: Path) -> bytes | None:
    """The digest that a task would sign, if this is a safetensors file."""
    if path.is_file():
        with path.open("rb") as file, suppress(InputError):
            return tensors.digest(tensors.TensorFile(file))
    return None
