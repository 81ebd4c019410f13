"""What a member's own code does for a task. The roles know it only through this interface."""

import hashlib
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Protocol

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from fedtrail.errors import InputError
from fedtrail.protocol.tensors import Tensors


class Trainer(Protocol):
    """A member's code and data."""

    def train(self, base: Tensors, seed: int) -> tuple[Tensors, int | None]:
        """The model after one round, and the number of samples if the code gives it."""

    def evaluate(self, model: Tensors, seed: int) -> float | None:
        """The model's score, higher being better, if there is data to score on."""

    def summarise(self, model: Tensors, secret: bytes, min_group: int) -> Tensors:
        """A clustering task's `means` and `sizes`."""

    def label(self, model: Tensors, secret: bytes, medoids: NDArray[np.int16]) -> NDArray[np.int64]:
        """The cluster of each of the member's own items."""


def lent(model: Tensors, trainer: Trainer) -> Tensors:
    """A model for a member's code, which may change it in place. A role keeps its own unchanged."""
    if getattr(trainer, "copies_models", False):
        return dict(model)
    return {name: tensor.copy() for name, tensor in model.items()}


@dataclass
class RemoteTrainer:
    """A trainer whose training runs on an executor: a pool of processes, or a Dask cluster.

    What a round changes in the trainer, such as an optimiser's state, is there in the next round.
    """

    trainer: Trainer
    executor: Executor
    _changed: bytes | None = None  # The pickled trainer, once training has changed it.

    def train(self, base: Tensors, seed: int) -> tuple[Tensors, int | None]:
        # Pickled here, so that closures travel, and torch shares no memory with the worker.
        trainer = self._changed or cloudpickle.dumps(self.trainer)
        call = self.executor.submit(_train, trainer, cloudpickle.dumps(base), seed)
        model, samples, changed = call.result()
        self._changed = changed or self._changed
        return model, samples

    def evaluate(self, model: Tensors, seed: int) -> float | None:
        return self.trainer.evaluate(model, seed)

    def summarise(self, model: Tensors, secret: bytes, min_group: int) -> Tensors:
        return self.trainer.summarise(model, secret, min_group)

    def label(self, model: Tensors, secret: bytes, medoids: NDArray[np.int16]) -> NDArray[np.int64]:
        return self.trainer.label(model, secret, medoids)


def _train(pickled: bytes, base: bytes, seed: int) -> tuple[Tensors, int | None, bytes | None]:
    """Also returns the pickled trainer, if training has changed it."""
    trainer: Trainer = cloudpickle.loads(pickled)
    # Torch's pickles hold memory addresses, so only two from one process can be compared.
    before = hashlib.sha256(cloudpickle.dumps(trainer)).digest()
    model, samples = trainer.train(cloudpickle.loads(base), seed)
    try:
        after = cloudpickle.dumps(trainer)
    except Exception as error:  # An object's own __getstate__ may raise anything.
        raise InputError(
            f"train left something in its data or variables that cannot reach the next round "
            f"({error}). Keep only what can be pickled there, or train without an executor."
        ) from None
    return model, samples, None if hashlib.sha256(after).digest() == before else after
