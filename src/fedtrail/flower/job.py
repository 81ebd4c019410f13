"""A Flower client in a live task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fedtrail.fl.training.job import Settings
from fedtrail.flower.clients import Client, ClientTrainer, Config, Context
from fedtrail.protocol.tensors import Tensors


@dataclass
class Job:
    """A Flower client as a member's `--code`: write `job = fedtrail.flower.Job(client_fn)`.

    The task's settings are the `run_config` and, unless `config` is given, the config. The
    `node_config` gains `data` and `device`, where the command line names them.
    """

    client: Client
    initial_parameters: Sequence[NDArray[Any]] | None = None
    metric: str | None = None
    config: Config | None = None
    node_config: Mapping[str, Any] = field(default_factory=dict)
    clusters: bool = field(default=False, init=False)
    _issuer_data: Path | None = field(default=None, init=False)

    def plan(self, data: Path | None, settings: Settings) -> Settings:
        self._issuer_data = data  # A `client_fn` may need it to give the first model.
        return settings

    def first_model(self, settings: Settings, seed: int) -> Tensors:
        return self.work(self._issuer_data, settings, None).first_model(
            self.initial_parameters, seed
        )

    def work(self, data: Path | None, settings: Settings, device: str | None) -> ClientTrainer:
        named = {name: str(value) for name, value in [("data", data), ("device", device)] if value}
        context = Context({**self.node_config, **named}, dict(settings))
        config = settings if self.config is None else self.config
        return ClientTrainer(self.client, context, config, self.metric)
