"""A job: the code that members run on their own data."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch.nn import Module

Settings = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Job:
    """A PyTorch model and what to do with it. Code never travels: each member names its own.

    `build(settings)` makes the module from the task's public settings, and `load(path, settings)`
    reads a member's data. `train(model, data)` changes the model in place, and may return the
    number of samples. `evaluate(model, data)` scores it for the issuer; higher is better.
    `plan(path, settings)` completes the settings from the issuer's data before the task opens.
    A clustering job adds `summarise(model, data, secret, min_group)`, which gives int16 group
    means and their int64 sizes, and `label(model, data, secret, medoids)`.
    """

    build: Callable[[Settings], "Module"]
    train: Callable[[Any, Any], object]
    load: Callable[[Path, Settings], Any] = lambda path, settings: path
    evaluate: Callable[[Any, Any], float] | None = None
    plan: Callable[[Path, Settings], Settings] | None = None
    summarise: Callable[[Any, Any, bytes, int], tuple[Any, Any]] | None = None
    label: Callable[[Any, Any, bytes, Any], Any] | None = None
