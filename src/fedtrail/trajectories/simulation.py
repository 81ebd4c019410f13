"""What the built-in jobs' simulations have in common."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fedtrail.errors import InputError
from fedtrail.fl.training.job import Job
from fedtrail.fl.training.seeding import seeded
from fedtrail.protocol.terms import Policy
from fedtrail.simulation.plan import Plan, Simulation
from fedtrail.simulation.runs import WrittenRun, run_plan
from fedtrail.trajectories.split import split_by_vehicle
from fedtrail.trajectories.tracks import Tracks


@dataclass(frozen=True, kw_only=True)
class RunSetup:
    """How to simulate a job."""

    participants: int  # In each area.
    rounds: int
    policy: Policy
    theta: float | None = None
    executor: Executor | None = None
    alter_roles: Callable[[Simulation], None] = lambda simulation: None
    lead: str = ""  # The report's first sentence.

    def split(self, tracks: Tracks) -> list[Tracks]:
        """An area's tracks, split by vehicle among its participants."""
        return split_by_vehicle(tracks, [1] * self.participants, self.policy.seed)

    @contextmanager
    def run(
        self, job: Job, areas: Mapping[str, Sequence[Any]], scoring: Any, out: Path
    ) -> Iterator[WrittenRun]:
        """Simulate a job into a run folder, and let the block add to the run.

        `areas` holds each participant's data, and `scoring` is the issuer's. One thread each keeps
        the result the same on any number of cores.
        """
        # Imported here, so that the error for a bad file does not wait for torch.
        from fedtrail.fl.training.torch_trainer import TorchTrainer, tensors_of

        with seeded(self.policy.seed % 2**32):
            model = job.build(self.policy.settings)
        trainer = partial(TorchTrainer, job, model, threads=1)
        plan = Plan(
            first_model=tensors_of(model),
            areas={name: list(map(trainer, data)) for name, data in areas.items()},
            scoring=trainer(scoring),
            rounds=self.rounds,
            theta=self.theta,
            clustering=job.summarise is not None,
            policy=self.policy,
        )
        with run_plan(plan, out, executor=self.executor, alter_roles=self.alter_roles) as run:
            run.lead = self.lead
            yield run


@contextmanager
def errors_about(subject: str) -> Iterator[None]:
    """Say which area or file an InputError in the block is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None
