"""The local code that a member runs for a task. A task's terms can never select a member's file."""

import importlib
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from fedtrail.errors import InputError
from fedtrail.fl.job import Job, Settings
from fedtrail.fl.work import Work
from fedtrail.protocol.tensors import Tensors
from fedtrail.trajectories.options import ReadOptions

BUILT_IN = ("detection", "clustering")


@runtime_checkable
class Code(Protocol):
    """What `task open` and `run` need of a member's code, whichever framework it uses."""

    @property
    def clusters(self) -> bool:
        """Whether its tasks end with a clustering."""

    def plan(self, data: Path | None, settings: Settings) -> Settings:
        """The public settings of a new task."""

    def first_model(self, settings: Settings, seed: int) -> Tensors:
        """The model that a new task starts from."""

    def work(self, data: Path | None, settings: Settings, device: str | None) -> Work:
        """The member's work on its data."""


@dataclass(frozen=True)
class TorchCode:
    """A `Job` as code. It loads torch only when it is used."""

    job: Job

    @property
    def clusters(self) -> bool:
        return self.job.summarise is not None

    def plan(self, data: Path | None, settings: Settings) -> Settings:
        if self.job.plan is None:
            return settings
        if data is None:
            raise InputError("This job sets its scale from the issuer's data. Name it with --data.")
        return self.job.plan(data, settings)

    def first_model(self, settings: Settings, seed: int) -> Tensors:
        from fedtrail.fl.training import seeded, tensors_of

        with seeded(seed % 2**32):
            return tensors_of(self.job.build(settings))

    def work(self, data: Path | None, settings: Settings, device: str | None) -> Work:
        import torch

        from fedtrail.fl.training import TorchWork

        if data is None:
            raise InputError("This job needs the member's own data. Name it with --data.")
        model = self.job.build(settings)
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        try:
            model.to(device)
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"The device {device!r} cannot be used: {error}") from None
        return TorchWork(self.job, model, self.job.load(data, settings))


def code_for(job: str, reference: str | None, options: ReadOptions | None = None) -> Code:
    """The code named by `--code`, or else the built-in job that the terms name."""
    if reference is not None:
        return _load(reference)
    if job not in BUILT_IN:
        raise InputError(
            f"The job {job!r} is not built in ({', '.join(BUILT_IN)}). "
            "Name your own code for it with --code FILE.py."
        )
    return TorchCode(importlib.import_module(f"fedtrail.jobs.{job}").job(options))


def _load(reference: str) -> Code:
    place, _, name = reference.partition(":")
    if place.endswith(".py"):
        if not Path(place).is_file():
            raise InputError(f"There is no file {place}. Give --code FILE.py or FILE.py:NAME.")
        sys.path.insert(0, str(Path(place).resolve().parent))  # As when Python runs it.
        found = runpy.run_path(place).get(name or "job")
    else:
        try:
            found = getattr(importlib.import_module(place), name or "job", None)
        except (ImportError, ValueError, TypeError) as error:
            raise InputError(
                f"{place} cannot be imported ({error}). Give --code FILE.py."
            ) from None
    if isinstance(found, Job):
        return TorchCode(found)
    if isinstance(found, Code):
        return found
    raise InputError(f"{place} has no fedtrail.Job named {name or 'job'}. Define one there.")
