"""The local code that a member runs for a task. A task's terms can never select a member's file."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Protocol, runtime_checkable

from fedtrail.errors import FedtrailError, InputError
from fedtrail.fl.training.job import Job, Settings
from fedtrail.fl.training.trainer import Trainer
from fedtrail.jobs.installed import installed_job, job_names
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.terms import Policy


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

    def work(self, data: Path | None, settings: Settings, device: str | None) -> Trainer:
        """The trainer that runs this code on the member's data."""


def code_for(policy: Policy, reference: str | None, options: Sequence[object] = ()) -> Job | Code:
    """The code named by `--code`, or else the installed job that the terms name.

    An installed job is given the one of `options` that is of its own class.
    """
    if reference is not None:
        return load_code(reference)
    if (plugin := installed_job(policy.job)) is None:
        named = (
            f"The job {policy.job!r} is not" if policy.job else "The terms name no `job` that is"
        )
        raise InputError(
            f"{named} built in ({', '.join(job_names())}). Name your own code with --code FILE.py."
        )
    given = (option for option in options if type(option) is plugin.options)
    return plugin.code(policy, next(given, plugin.options and plugin.options()))


def planned_settings(code: Job | Code, data: Path | None, settings: Settings) -> Settings:
    """The public settings of a new task, once the code has seen the issuer's data."""
    if not isinstance(code, Job):
        return code.plan(data, settings)
    if code.plan and data is None:
        raise InputError("This job sets its scale from the issuer's data. Name it with --data.")
    return code.plan(data, settings) if code.plan and data else settings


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


def load_code(reference: str) -> Job | Code:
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
    if isinstance(found, Job | Code):
        return found
    raise InputError(f"{place} has no fedtrail.Job named {name or 'job'}. Define one there.")
