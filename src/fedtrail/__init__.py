"""Federated learning and model exchange that an auditor can recompute, bit for bit."""

from typing import TYPE_CHECKING

from fedtrail.errors import FedtrailError, InputError
from fedtrail.support.lazy import lazy_names

if TYPE_CHECKING:
    from fedtrail.fl.training.job import Job
    from fedtrail.member.client import connect
    from fedtrail.simulation.modules import Run, simulate

__version__ = "0.2.0"
__all__ = ["FedtrailError", "InputError", "Job", "Run", "connect", "simulate"]

_PACKAGES = ("audit", "clustering", "detection", "flower", "trajectories")
_HOMES = {
    "Job": ".fl.training.job",
    "Run": ".simulation.modules",
    "connect": ".member.client",
    "simulate": ".simulation.modules",
}
# Loaded on first use, so that the audit and the command line never wait for torch.
__getattr__ = lazy_names(__name__, _HOMES | {name: f".{name}" for name in _PACKAGES})


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES, "__version__"]
