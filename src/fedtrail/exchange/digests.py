"""The digests that a file or a folder really has."""

import hashlib
from contextlib import suppress
from pathlib import Path

from fedtrail.errors import InputError
from fedtrail.exchange.archives import pack
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.model_formats import digests_in
from fedtrail.protocol.tensors import TensorFile


def release_digest(path: Path) -> bytes:
    """The SHA-256 that a release of this file or folder would sign."""
    hasher = hashlib.sha256()
    for chunk in pack(path):
        hasher.update(chunk)
    return hasher.digest()


def tensor_digests(path: Path, ledger: Ledger) -> set[bytes]:
    """The digests that this history's tasks would sign, if this is a safetensors file."""
    if path.is_file():
        with path.open("rb") as file, suppress(InputError):
            return digests_in(ledger, TensorFile(file))
    return set()
