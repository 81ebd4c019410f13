"""Federated learning and model exchange that an auditor can recompute, bit for bit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedtrail.errors import FedtrailError, InputError
    from fedtrail.fl.training.job import Job
    from fedtrail.member.client import connect
    from fedtrail.simulation.modules import Run, simulate

__version__ = "0.2.0"
__all__ = ["FedtrailError", "InputError", "Job", "Run", "connect", "simulate"]

# Loaded on first use, so that the audit and the command line never wait for torch.
_MODULES = {
    "FedtrailError": "errors",
    "InputError": "errors",
    "Job": "fl.job",
    "connect": "consortium.client",
    "Run": "simulation.modules",
    "simulate": "simulation.modules",
}
_PACKAGES = ("audit", "clustering", "detection", "flower", "trajectories")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES, "__version__"]
