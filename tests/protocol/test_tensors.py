import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from fedtrail.errors import InputError
from fedtrail.protocol import tensors


@pytest.mark.parametrize("dtype", tensors.DTYPES)
def test_every_dtype_and_layout_comes_back(dtype):
    grid = np.arange(6).reshape(2, 3).astype(tensors.dtype_of(dtype))
    model = {"turned": grid.T, "scalar": grid[1, 1, ...], "empty": grid[:0]}
    back = tensors.parse(tensors.dump(model))
    assert {n: (t.dtype, t.shape, t.tolist()) for n, t in back.items()} == {
        n: (t.dtype, t.shape, t.tolist()) for n, t in model.items()
    }
    assert tensors.digest(back) == tensors.digest(model)
    by_library = dict(safetensors.deserialize(tensors.dump(model)))
    assert {n: (t["dtype"], t["data"]) for n, t in by_library.items()} == {
        n: (dtype, t.tobytes()) for n, t in model.items()
    }
    packed = safetensors.numpy.save({n: np.asarray(t, order="C") for n, t in model.items()})
    assert tensors.digest(tensors.parse(packed)) == tensors.digest(model)


@given(st.integers(0, 140), st.sampled_from(b'0129-.,:[]{}" ex'), st.integers(0, 3))
@settings(max_examples=500)
def test_damaged_file_is_read_as_the_library_reads_it_or_refused(at, byte, cut):
    content = bytearray(tensors.dump({"a": np.ones((2, 1), np.float32), "b": np.arange(3)}))
    content[at] = byte
    content = bytes(content[: len(content) - cut // 3])
    try:
        expected = tensors.digest(safetensors.numpy.load(content))
    except (safetensors.SafetensorError, ValueError):
        with pytest.raises(InputError):
            tensors.parse(content)
    else:
        assert tensors.digest(tensors.parse(content)) == expected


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
