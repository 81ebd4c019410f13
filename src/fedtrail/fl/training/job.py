"""A job: the code that members run on their own data."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedtrail.errors import InputError

if TYPE_CHECKING:
    from torch.nn import Module

    from fedtrail.fl.training.trainer import Trainer
    from fedtrail.protocol.tensors import Tensors

Settings = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Job:
    """A PyTorch model and what to do with it. Code never travels: each member names its own.

    Attributes:
        build: `build(settings)` makes the module from the task's public settings.
        train: `train(model, data)` changes the model in place. It may return the number of samples.
        load: `load(path, settings)` reads a member's data, once a task.
        evaluate: `evaluate(model, data)` scores a global model for the issuer; higher is better.
        plan: `plan(path, settings)` completes the settings from the issuer's data, before the task
            opens.
        summarise: Makes it a clustering job. `summarise(model, data, secret, min_group)` gives
            int16 group means and their int64 sizes.
        label: `label(model, data, secret, medoids)` gives each item's cluster.
    """

    build: Callable[[Settings], "Module"]
    train: Callable[[Any, Any], object]
    load: Callable[[Path, Settings], Any] = lambda path, settings: path
    evaluate: Callable[[Any, Any], float] | None = None
    plan: Callable[[Path, Settings], Settings] | None = None
    summarise: Callable[[Any, Any, bytes, int], tuple[Any, Any]] | None = None
    label: Callable[[Any, Any, bytes, Any], Any] | None = None

    @property
    def clusters(self) -> bool:
        """Whether its tasks end with a clustering."""
        return self.summarise is not None

    def first_model(self, settings: Settings, seed: int) -> "Tensors":
        """The model that a new task starts from."""
        from fedtrail.fl.training.seeding import seeded  # Torch loads only when it is used.
        from fedtrail.fl.training.torch_trainer import tensors_of

        with seeded(seed % 2**32):
            return tensors_of(self.build(settings))

    def work(self, data: Path | None, settings: Settings, device: str | None) -> "Trainer":
        """The trainer that runs this job on a member's data."""
        from fedtrail.fl.training.torch_trainer import TorchTrainer, on_device

        if data is None:
            raise InputError("This job needs the member's own data. Name it with --data.")
        return TorchTrainer(
            self, on_device(self.build(settings), device), self.load(data, settings)
        )
