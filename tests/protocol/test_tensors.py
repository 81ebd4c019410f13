import numpy as np
import pytest
import safetensors.numpy

from fedtrail.errors import InputError
from fedtrail.protocol import tensors


@pytest.mark.parametrize("dtype", tensors.DTYPES)
def test_every_dtype_and_layout_comes_back(dtype):
    grid = np.arange(6).reshape(2, 3).astype(tensors.DTYPES[dtype])
    given = {"turned": grid.T, "scalar": grid[1, 1, ...], "empty": grid[:0]}
    back = tensors.parse(tensors.dump(given))
    assert {n: (t.dtype, t.shape, t.tolist()) for n, t in back.items()} == {
        n: (t.dtype, t.shape, t.tolist()) for n, t in given.items()
    }
    assert tensors.digest(back) == tensors.digest(given)


def test_digest_covers_name_dtype_shape_and_values_but_not_the_files_metadata():
    zeros = np.zeros(4, np.float32)
    models = [
        {"a": zeros},
        {"b": zeros},
        {"a": zeros.view(np.int32)},
        {"a": zeros.reshape(2, 2)},
        {"a": -zeros},
    ]
    assert len(set(map(tensors.digest, models))) == len(models)
    annotated = safetensors.numpy.save(models[0], metadata={"note": "x"})
    assert tensors.digest(tensors.parse(annotated)) == tensors.digest(models[0])


@pytest.mark.parametrize(
    "content", [b"", b"\xff" * 20, safetensors.numpy.save({"c": np.zeros(1, np.uint16)})]
)
def test_other_files_are_refused(content):
    with pytest.raises(InputError, match="not a safetensors file"):
        tensors.parse(content)
