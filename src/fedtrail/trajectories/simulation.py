"""What the built-in jobs' simulations have in common."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fedtrail.errors import InputError
from fedtrail.fl.training.job import Job
from fedtrail.fl.training.seeding import seeded
from fedtrail.fl.training.torch_trainer import TorchTrainer, tensors_of
from fedtrail.protocol.terms import Policy
from fedtrail.simulation.plan import Plan, Simulation
from fedtrail.trajectories.split import split_by_vehicle
from fedtrail.trajectories.tracks import Tracks


@dataclass(frozen=True, kw_only=True)
class Trial:
    """How to simulate a job."""

    participants: int  # In each area.
    rounds: int
    policy: Policy
    theta: float | None = None
    executor: Executor | None = None
    alter_roles: Callable[[Simulation], None] = lambda simulation: None
    lead: str = ""  # The report's first sentence.


@contextmanager
def about_area(name: str) -> Iterator[None]:
    """Say which area's tracks a refusal is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Area {name}: {error}") from None


def share_out(tracks: Tracks, trial: Trial) -> list[Tracks]:
    """An area's tracks, shared out by vehicle among its participants."""
    return split_by_vehicle(tracks, [1] * trial.participants, trial.policy.seed)


def plan_for(job: Job, areas: Mapping[str, Sequence[Any]], scoring: Any, trial: Trial) -> Plan:
    """The plan of a job. One thread each keeps its result the same on any number of cores."""
    with seeded(trial.policy.seed % 2**32):
        model = job.build(trial.policy.settings)
    return Plan(
        first_model=tensors_of(model),
        areas={
            name: [TorchTrainer(job, model, d, threads=1) for d in data]
            for name, data in areas.items()
        },
        scoring=TorchTrainer(job, model, scoring, threads=1),
        rounds=trial.rounds,
        theta=trial.theta,
        clustering=job.summarise is not None,
        policy=trial.policy,
    )
