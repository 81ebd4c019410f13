"""The network that a model file holds for an edge device, and what the device must know of it."""

from dataclasses import dataclass
from pathlib import Path

import torch

from fedtrail.clustering import federated
from fedtrail.clustering.features import FEATURES
from fedtrail.detection import models
from fedtrail.detection.features import CHANNELS
from fedtrail.detection.grid import TICK
from fedtrail.detection.labels import NAMES
from fedtrail.errors import InputError
from fedtrail.fl.training.torch_trainer import with_tensors
from fedtrail.protocol import tensors

FORMAT = 1  # Of the names and the metadata. The features' meaning is the model's own format.
MAX_MODEL_BYTES = 64 << 20  # Both networks are under 1 MB.
_WAY_OUT = "Give the model.safetensors of a detection or clustering run."


@dataclass(frozen=True)
class EdgeNetwork:
    """A module with one input, `features`, and one output. An axis with a name has any length."""

    module: torch.nn.Module
    example: torch.Tensor
    free_axes: dict[int, object]  # For `torch.export`.
    input_shape: tuple[str | int, ...]
    output: str
    output_shape: tuple[str | int, ...]
    facts: dict[str, object]


def load_network(path: Path) -> EdgeNetwork:
    """The detector or the trajectory encoder in a safetensors file."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. {_WAY_OUT}")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise InputError(f"{path} is over 64 MiB, too large for either network. {_WAY_OUT}")
    try:
        content = tensors.parse(path.read_bytes())
    except InputError as error:
        raise InputError(f"{path} is {error}. {_WAY_OUT}") from None
    facts = {"format": FORMAT, "source": tensors.digest(content).hex()}
    if "detector_format" in content:
        return _detector(models.load(path), facts)
    with torch.random.fork_rng([]):
        untrained = federated.ClusteringModel()
    try:
        model = with_tensors(untrained, content)
    except InputError:
        raise InputError(
            f"{path} holds neither a detector nor a trajectory encoder. {_WAY_OUT}"
        ) from None
    if not all(weights.isfinite().all() for weights in model.parameters()):
        raise InputError(f"{path} holds weights that are not finite. {_WAY_OUT}")
    return _encoder(model, facts)


def _detector(model: models.Detector, facts: dict[str, object]) -> EdgeNetwork:
    alerts = {"sample_seconds": TICK, "labels": NAMES, "thresholds": model.thresholds.tolist()}
    return EdgeNetwork(
        module=model,
        example=torch.ones(2, 64, CHANNELS),
        free_axes={0: torch.export.Dim("rows"), 1: 2 * torch.export.Dim("beats")},
        input_shape=("rows", "samples", CHANNELS),
        output="logits",
        output_shape=("rows", "beats", len(NAMES)),
        facts=facts | {"network": "detector", "model_format": models.FORMAT} | alerts,
    )


def _encoder(model: federated.ClusteringModel, facts: dict[str, object]) -> EdgeNetwork:
    return EdgeNetwork(
        module=model.encoder().eval(),
        example=torch.ones(2, FEATURES, dtype=torch.float64),
        free_axes={0: torch.export.Dim("rows")},
        input_shape=("rows", FEATURES),
        output="latents",
        output_shape=("rows", federated.LATENTS),
        facts=facts | {"network": "encoder", "model_format": federated.VERSION},
    )
