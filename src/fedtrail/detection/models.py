"""The networks, and their files."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from fedtrail.detection.features import CHANNELS
from fedtrail.detection.labels import Behaviour
from fedtrail.errors import InputError
from fedtrail.protocol.tensors import layout_of

FORMAT = 1  # Covers the features and the outputs' meaning as well as the tensors.
# By label. Chosen on held-out training vehicles, where tracking glitches resemble shifting most.
_THRESHOLDS = (1.0, 0.92, 0.8, 0.96, 0.82, 0.8)


class Detector(nn.Module):
    """Maps features (rows, samples, channels) to logits (rows, samples / 2, labels).

    A model file holds only tensors, so all else that a detector needs is a buffer.
    """

    detector_format: Tensor
    rounds: Tensor  # trained so far, which sets the learning rate
    thresholds: Tensor  # the lowest score that raises an alert, by label

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("detector_format", torch.tensor([FORMAT]))
        self.register_buffer("rounds", torch.tensor([0]))
        self.register_buffer("thresholds", torch.tensor(_THRESHOLDS))


class Dilated(Detector):
    """Residual dilated convolutions that see 25 s around each step."""

    def __init__(self, width: int = 32, dilations: tuple[int, ...] = (1, 2, 4, 8, 6, 2)) -> None:
        super().__init__()
        # Two-dimensional, one row high: only those have the faster channels-last kernels.
        self.stem = nn.Conv2d(CHANNELS, width, (1, 6), stride=(1, 2), padding=(0, 2))
        self.blocks = nn.ModuleList(
            nn.Conv2d(width, width, (1, 3), dilation=(1, gap), padding=(0, gap))
            for gap in dilations
        )
        self.head = nn.Linear(width, len(Behaviour))

    def forward(self, features: Tensor) -> Tensor:
        image = features.unsqueeze(1).permute(0, 3, 1, 2)
        # Masking every layer makes a row's answer independent of the padding after it.
        mask = image[:, -1:, :, ::2]
        hidden = self.stem(image).relu() * mask
        for block in self.blocks:
            hidden = torch.addcmul(hidden, block(hidden).relu(), mask)
        logits: Tensor = self.head(hidden.permute(0, 2, 3, 1).squeeze(1))
        return logits


class Lstm(Detector):
    """The paper's model: LSTM(64) and a dense layer. It answers 4 s late, having seen more."""

    _DELAY = 8

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(2 * CHANNELS, 64, batch_first=True)
        self.head = nn.Linear(64, len(Behaviour))

    def forward(self, features: Tensor) -> Tensor:
        pairs = features.reshape(features.shape[0], -1, 2 * CHANNELS)
        hidden, _ = self.lstm(nn.functional.pad(pairs, (0, 0, 0, self._DELAY)))
        logits: Tensor = self.head(hidden[:, self._DELAY :])
        return logits


ARCHITECTURES: dict[str, type[Detector]] = {"dilated": Dilated, "lstm": Lstm}


def build(architecture: str = "dilated") -> Detector:
    """An untrained detector, initialised from torch's global generator."""
    if architecture not in ARCHITECTURES:
        raise InputError(
            f"There is no detector called {architecture!r}. Choose {' or '.join(ARCHITECTURES)}."
        )
    return ARCHITECTURES[architecture]()


def as_detector(model: nn.Module) -> Detector:
    """`model`, which must have come from `build` or `load`."""
    if not isinstance(model, Detector):
        raise InputError(
            f"A {type(model).__name__} is not a detector. Use fedtrail.detection.models.build."
        )
    return model


def load(path: str | Path) -> Detector:
    """The detector in a safetensors file or a run folder; its tensors tell the architecture."""
    way_out = "Use the model.safetensors of a detection run."
    path = Path(path, "model.safetensors") if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file. {way_out}")
    try:
        tensors = load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path} is not a safetensors file ({error}). {way_out}") from None
    if "detector_format" not in tensors:
        raise InputError(f"{path} holds a model that is not a detector. {way_out}")
    if tensors["detector_format"].tolist() != [FORMAT]:
        raise InputError(
            f"{path} is not in detector format {FORMAT}. Use the fedtrail that trained it."
        )
    for architecture in ARCHITECTURES.values():
        with torch.device("meta"):
            model = architecture()
        if layout_of(model.state_dict()) == layout_of(tensors):
            if not all(tensor.isfinite().all() for tensor in tensors.values()):
                raise InputError(f"{path} holds weights that are not finite. {way_out}")
            model.load_state_dict(tensors, assign=True)
            return model.eval()
    raise InputError(f"The tensors in {path} fit no detector that fedtrail knows. {way_out}")
