"""Local training: a PyTorch module and its functions, as the `Trainer` that roles call."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from fedtrail.errors import InputError
from fedtrail.fl.training.seeding import seeded
from fedtrail.protocol.tensors import DTYPES, Tensors, dtype_of, first_difference, layout_of

if TYPE_CHECKING:
    from fedtrail.fl.training.job import Job

Model = TypeVar("Model", bound=torch.nn.Module)


def tensors_of(model: torch.nn.Module) -> Tensors:
    """The module's parameters and buffers. Those on the CPU share their memory with it."""
    tensors = {}
    for name, value in model.state_dict().items():
        kind = str(getattr(value, "dtype", type(value).__name__)).removeprefix("torch.")
        if not isinstance(value, torch.Tensor) or kind not in DTYPES.values() or value.is_sparse:
            raise InputError(
                f"The model's {name} is {kind}, and only dense tensors of real numbers can be "
                "fused. Leave it out of the state_dict."
            )
        value = value.detach().cpu()
        wide = value.dtype is not torch.bfloat16
        tensors[name] = (
            value.numpy() if wide else value.view(torch.int16).numpy().view(dtype_of("BF16"))
        )
    return tensors


def with_tensors(model: Model, tensors: Tensors) -> Model:
    """A copy of the module that holds these values."""
    model, state = copy.deepcopy(model), {name: _tensor(array) for name, array in tensors.items()}
    own = model.state_dict()
    if difference := first_difference(layout_of(own), layout_of(state)):
        raise InputError(
            "The local model does not fit the task's: {} is {} here and {} there. "
            "Run the same model code as the issuer.".format(*difference)
        )
    own.update(state)  # It carries the layer versions that load_state_dict looks for.
    model.load_state_dict(own)
    return model


def on_device(model: Model, device: str | None) -> Model:
    """The module, moved to `device` or else to a GPU if there is one."""
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return model.to(device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {device!r} cannot be used: {error}") from None


def _tensor(array: NDArray[Any]) -> torch.Tensor:
    array = np.require(array, requirements=["A", "W"])
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _only_buffers_moved(model: torch.nn.Module, base: Tensors, trained: Tensors) -> bool:
    """Screening would take such an update for training, and the task would learn nothing."""

    def moved(named: Iterable[tuple[str, torch.Tensor]]) -> bool:
        return any(n in base and not np.array_equal(base[n], trained[n]) for n, _ in named)

    gradients = (p.grad for p in model.parameters() if p.grad is not None)
    return (
        moved(model.named_buffers())
        and not moved(model.named_parameters())
        and any(gradient.to_dense().isfinite().all() for gradient in gradients)
    )


@dataclass(frozen=True)
class TorchTrainer:
    """Runs a job on one member's data. Each call gets a fresh copy of `model`."""

    copies_models: ClassVar[bool] = True  # So it is given a role's own, and no copy.

    job: "Job"
    model: torch.nn.Module
    data: Any
    # PyTorch's sums depend on the thread count, so it travels with the work.
    threads: int = field(default_factory=torch.get_num_threads)

    def train(self, base: Tensors, seed: int) -> tuple[Tensors, int | None]:
        with self._running(base, seed) as model:
            samples = self.job.train(model.train(), self.data)
        trained = tensors_of(model)
        if _only_buffers_moved(model, base, trained):
            raise InputError(
                "train computed gradients, but changed no parameter. It is given a new copy of the "
                "model each time, so make the optimiser inside it, from model.parameters()."
            )
        return trained, int(samples) if isinstance(samples, Integral) else None

    def evaluate(self, model: Tensors, seed: int) -> float | None:
        if self.job.evaluate is None:
            return None
        with self._running(model, seed) as module:
            score: Any = self.job.evaluate(module.eval(), self.data)
        try:
            return float(score.detach() if isinstance(score, torch.Tensor) else score)
        except (TypeError, ValueError, RuntimeError):
            raise InputError(
                f"evaluate returned {type(score).__name__} {str(score)[:60]}. "
                "It must return one number, higher being better."
            ) from None

    def summarise(self, model: Tensors, secret: bytes, min_group: int) -> Tensors:
        means, sizes = self._cluster(self.job.summarise, model, secret, min_group)
        return {"means": means, "sizes": sizes}

    def label(self, model: Tensors, secret: bytes, medoids: NDArray[np.int16]) -> NDArray[np.int64]:
        return np.asarray(self._cluster(self.job.label, model, secret, medoids))

    def _cluster(self, function: Callable[..., Any] | None, model: Tensors, *arguments: Any) -> Any:
        if function is None:
            raise InputError("This is a clustering task, and the job has no summarise and label.")
        with self._running(model, 0) as module:
            return function(module.eval(), self.data, *arguments)

    @contextmanager
    def _running(self, tensors: Tensors, seed: int) -> Iterator[torch.nn.Module]:
        model = with_tensors(self.model, tensors)
        with seeded(seed, self.threads):
            yield model
