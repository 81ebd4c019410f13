"""The local code that a member runs for a task. A task's terms can never select a member's file."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Protocol, runtime_checkable

from fedtrail.errors import FedtrailError, InputError
from fedtrail.fl.job import Job, Settings
from fedtrail.fl.work import Work
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.terms import Policy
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
        from fedtrail.fl.seeding import seeded
        from fedtrail.fl.training import tensors_of

        with seeded(seed % 2**32):
            return tensors_of(self.job.build(settings))

    def require_fit(self, model: Tensors, settings: Settings) -> None:
        """Refuse a starting model that no participant could load, before terms are frozen on it."""
        fresh = self.first_model(settings, 0)
        for name in sorted(model.keys() | fresh.keys()):
            theirs, ours = (
                f"{m[name].dtype} {list(m[name].shape)}" if name in m else "absent"
                for m in (model, fresh)
            )
            if theirs != ours:
                raise InputError(
                    f"The --from model does not fit the job: {name} is {theirs} in it, and {ours} "
                    "in the job's. Check the model, the code and the settings."
                )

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


def code_for(policy: Policy, reference: str | None, options: ReadOptions | None = None) -> Code:
    """The code named by `--code`, or else the built-in job that the terms name."""
    if reference is not None:
        return load_code(reference)
    job = policy.job
    if job not in BUILT_IN:
        named = f"The job {job!r} is not" if job else "The terms name no `job` that is"
        raise InputError(
            f"{named} built in ({', '.join(BUILT_IN)}). Name your own code with --code FILE.py."
        )
    terms = {"min_group": policy.min_group} if job == "clustering" else {}
    return TorchCode(importlib.import_module(f"fedtrail.jobs.{job}").job(options, **terms))


@contextmanager
def explaining(reference: str | None) -> Iterator[None]:
    """Turn an exception in the member's own file into a message that names the line."""
    try:
        yield
    except FedtrailError:
        raise
    except Exception as error:
        place = (reference or "").partition(":")[0]
        file = getattr(sys.modules.get(place), "__file__", None) or str(Path(place).resolve())
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        if isinstance(error, SyntaxError) and error.filename == file:
            lines.append(error.lineno)
        if not lines:
            raise
        raise InputError(f"{place}, line {lines[-1]}: {type(error).__name__}: {error}") from error


@cache
def _import_file(path: Path) -> ModuleType:
    # Under its own name where that is free, so that a DataLoader's workers can import it too.
    taken = "." in path.stem or path.stem in sys.modules
    if not taken and (namesake := importlib.util.find_spec(path.stem)):
        taken = Path(namesake.origin or "").resolve() != path
    spec = importlib.util.spec_from_file_location("fedtrail_job" if taken else path.stem, path)
    assert spec is not None and spec.loader is not None
    sys.path.append(str(path.parent))  # For its neighbours, which must not hide our own imports.
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_code(reference: str) -> Code:
    """The code that `--code` names: FILE.py or a module, then perhaps :NAME."""
    place, _, name = reference.partition(":")
    if place.endswith(".py"):
        if not Path(place).is_file():
            raise InputError(f"There is no file {place}. Give --code FILE.py or FILE.py:NAME.")
        found = getattr(_import_file(Path(place).resolve()), name or "job", None)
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
