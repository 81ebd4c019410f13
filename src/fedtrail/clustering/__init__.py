"""Cluster tracks into routes. Names load on first use, so `KMedoids` does not wait for torch."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedtrail.clustering.kmedoids import KMedoids
    from fedtrail.clustering.pipeline import cluster
    from fedtrail.clustering.results import Clustering, labels_table
    from fedtrail.clustering.sweeps import sweep
    from fedtrail.clustering.vae import VAE

__all__ = ["VAE", "Clustering", "KMedoids", "cluster", "labels_table", "sweep"]

_HOMES = {
    "VAE": "vae",
    "Clustering": "results",
    "KMedoids": "kmedoids",
    "cluster": "pipeline",
    "labels_table": "results",
    "sweep": "sweeps",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
