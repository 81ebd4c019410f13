"""A `NumPyClient` as the `Trainer` that roles call."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedtrail.errors import InputError
from fedtrail.fl.training.seeding import seeded
from fedtrail.protocol.tensors import DTYPES, Tensors

Parameters = list[NDArray[Any]]
Client = Any
"""A `NumPyClient`, what its `to_client` returns, or a `client_fn(context)` that gives either."""
Config = Mapping[str, Any] | Callable[[int], Mapping[str, Any]]
"""What `fit` and `evaluate` are given, or a function of the round's number that makes it."""

# A role keeps no state, so the model itself says how many rounds it has been through.
_ROUNDS = "rounds"


def _new_state() -> Any:
    flower = sys.modules.get("flwr.app")  # The client has loaded it, if it is Flower's.
    return flower.RecordDict() if flower else {}


@dataclass
class Context:
    """What a `client_fn` is called with: the fields of Flower's own `Context`."""

    node_config: dict[str, Any]
    run_config: dict[str, Any]
    node_id: int = 0
    run_id: int = 0
    state: Any = field(default_factory=_new_state)  # Lasts as long as the process.


def parameters_of(model: Tensors) -> Parameters:
    """Flower's list of arrays, copied from the tensors of a task that Flower clients train."""
    names = [_name(number) for number in range(len(model) - 1)]
    if model.keys() != {*names, _ROUNDS}:
        raise InputError(
            "This model was not made for Flower clients, so the order of its arrays is unknown. "
            "Open the task with a fedtrail.flower.Job as its --code."
        )
    return [np.array(model[name]) for name in names]


@dataclass(frozen=True)
class ClientTrainer:
    """The `Trainer` of one client. As in Flower, a `client_fn` is called anew for each message."""

    client: Client
    context: Context
    config: Config
    metric: str | None

    def first_model(self, given: Sequence[NDArray[Any]] | None, seed: int) -> Tensors:
        if given is None:
            with self._running(seed % 2**32) as client:
                given = client.get_parameters({}) if hasattr(client, "get_parameters") else []
        if not isinstance(given, list | tuple) or not given:
            raise InputError(
                "There is no first model. Give initial_parameters, a list of NumPy arrays, or "
                "give the client a get_parameters."
            )
        model = {_name(number): np.array(array) for number, array in enumerate(given)}
        for number, array in enumerate(model.values()):
            if str(array.dtype) not in DTYPES.values():
                raise InputError(f"Array {number} is {array.dtype}. Give arrays of real numbers.")
        return model | {_ROUNDS: np.array(0, np.int64)}

    def train(self, base: Tensors, seed: int) -> tuple[Tensors, int | None]:
        with self._running(seed) as client:
            answer = client.fit(parameters_of(base), self._config(int(base[_ROUNDS]) + 1))
        arrays, samples, _ = _three(answer, "fit", "(parameters, num_examples, metrics)")
        if len(arrays) != len(base) - 1:
            raise InputError(
                f"The client's fit returned {len(arrays)} arrays, and the task's model has "
                f"{len(base) - 1}. Run the same model code as the issuer."
            )
        model = {_name(n): _like(base[_name(n)], array, n) for n, array in enumerate(arrays)}
        # Counting a round that changed nothing would get an idle client past the screening.
        changed = any(not np.array_equal(array, base[name]) for name, array in model.items())
        return model | {_ROUNDS: np.asarray(base[_ROUNDS] + changed)}, int(samples)

    def evaluate(self, model: Tensors, seed: int) -> float | None:
        with self._running(seed) as client:
            if not hasattr(client, "evaluate"):
                return None
            answer = client.evaluate(parameters_of(model), self._config(int(model[_ROUNDS])))
        loss, samples, metrics = _three(answer, "evaluate", "(loss, num_examples, metrics)")
        if not samples:  # NumPyClient's own `evaluate` answers so.
            return None
        if self.metric is not None and self.metric not in metrics:
            raise InputError(
                f"The client's evaluate gives no metric {self.metric!r} (found: "
                f"{', '.join(metrics) or 'none'}). Name another, or none to score by the loss."
            )
        return -float(loss) if self.metric is None else float(metrics[self.metric])

    def summarise(self, *_: Any, **__: Any) -> Any:
        raise InputError("This is a clustering task, which a Flower client cannot serve.")

    label = summarise

    def _config(self, round_number: int) -> dict[str, Any]:
        return dict(self.config(round_number) if callable(self.config) else self.config)

    @contextmanager
    def _running(self, seed: int) -> Iterator[Any]:
        with seeded(seed):
            made = self.client
            if isinstance(made, type) or _is_a(made, "ClientApp"):
                raise InputError(f"{made!r} is not a client. Give a NumPyClient or a client_fn.")
            if callable(made) and not hasattr(made, "fit"):
                made = made(self.context)
            client = getattr(made, "numpy_client", made)
            if not hasattr(client, "fit") or _is_a(client, "Client"):
                raise InputError(f"{made!r} is not a NumPyClient. Give one, or a client_fn.")
            yield client


def _is_a(thing: object, flower_class: str) -> bool:
    kinds = type(thing).__mro__
    return any(k.__name__ == flower_class and k.__module__.startswith("flwr.") for k in kinds)


def _name(number: int) -> str:
    return f"parameters.{number}"


def _three(answer: object, method: str, form: str) -> tuple[Any, Any, Any]:
    if not (isinstance(answer, tuple) and len(answer) == 3):
        raise InputError(f"The client's {method} must return {form}, as a NumPyClient's does.")
    return answer


def _like(base: NDArray[Any], given: Any, number: int) -> NDArray[Any]:
    """Flower lets a client answer in another precision; a task's layout is fixed."""
    array = np.asarray(given)
    if array.shape != base.shape or not np.can_cast(array.dtype, base.dtype, "same_kind"):
        raise InputError(
            f"The client's fit returned array {number} as {array.dtype} {list(array.shape)}, and "
            f"the task's is {base.dtype} {list(base.shape)}. Start from the model that it trains."
        )
    return array.astype(base.dtype)
