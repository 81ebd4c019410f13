import pytest
import torch
from safetensors.torch import save, save_file

from fedtrail.detection import models
from fedtrail.detection.features import CHANNELS
from fedtrail.errors import InputError


@pytest.mark.parametrize("architecture", models.ARCHITECTURES)
def test_a_file_s_tensors_tell_its_architecture(tmp_path, architecture):
    model, features = models.build(architecture), torch.rand(2, 40, CHANNELS)
    save_file(model.state_dict(), tmp_path / "model")
    loaded = models.load(tmp_path / "model")
    assert type(loaded) is type(model)
    assert loaded(features).shape == (2, 20, 6)
    torch.testing.assert_close(loaded(features), model(features))


@pytest.mark.parametrize("architecture", models.ARCHITECTURES)
def test_padding_does_not_change_the_answer(architecture):
    model, features = models.build(architecture), torch.rand(1, 40, CHANNELS)
    features[..., -1] = 1
    padded = torch.nn.functional.pad(features, (0, 0, 0, 24))
    torch.testing.assert_close(model(padded)[:, :20], model(features))


def altered(**tensors):
    return save(models.build().state_dict() | tensors)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a safetensors file"),
        (altered()[:-9], "not a safetensors file"),
        (save({"weight": torch.zeros(3)}), "not a detector"),
        (altered(detector_format=torch.tensor([2])), "not in detector format 1"),
        (altered(thresholds=torch.zeros(7)), "fit no detector"),
        (altered(thresholds=torch.full((6,), torch.nan)), "not finite"),
    ],
    ids=["empty", "truncated", "foreign", "newer", "misshapen", "nan"],
)
def test_a_wrong_file_is_refused(tmp_path, content, message):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(InputError, match=message):
        models.load(tmp_path / "model")


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="is not a file"):
        models.load(tmp_path)


def test_an_unknown_architecture_is_refused():
    with pytest.raises(InputError, match="dilated or lstm"):
        models.build("transformer")
