"""Named tensors: their digest, and their bytes in the safetensors format."""

import hashlib
import struct
from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from fedtrail.errors import InputError

Tensors = Mapping[str, NDArray[Any]]

_FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": ml_dtypes.bfloat16}
_INTEGERS = {"I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "i1", "U8": "u1", "BOOL": "?"}
DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(dtype) for name, dtype in (_FLOATS | _INTEGERS).items()
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def is_float(tensor: NDArray[Any]) -> bool:
    """Whether the tensor holds floating-point numbers, bfloat16 included."""
    return _NAMES[tensor.dtype] in _FLOATS


def digest(tensors: Tensors) -> bytes:
    """SHA-256 of the names, dtypes, shapes and values, whatever file they came in."""
    hasher = hashlib.sha256(b"fedtrail tensors 1")
    for name in sorted(tensors):
        tensor = tensors[name]
        for text in (name.encode(), _NAMES[tensor.dtype].encode()):
            hasher.update(struct.pack(">I", len(text)) + text)
        hasher.update(struct.pack(f">I{tensor.ndim}Q", tensor.ndim, *tensor.shape))
        hasher.update(tensor.ravel().view(np.uint8).data)
    return hasher.digest()


def dump(tensors: Tensors) -> bytes:
    """The tensors as a safetensors file."""
    return safetensors.numpy.save(
        {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    )


def parse(content: bytes) -> Tensors:
    """The tensors in a safetensors file."""
    try:
        return {
            name: np.frombuffer(entry["data"], DTYPES[entry["dtype"]]).reshape(entry["shape"])
            for name, entry in safetensors.deserialize(content)  # type: ignore[no-untyped-call]
        }
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"not a safetensors file of supported dtypes ({error})") from None
