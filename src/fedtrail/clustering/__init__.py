"""Cluster tracks into routes. Names load on first use, so `KMedoids` does not wait for torch."""

from typing import TYPE_CHECKING

from fedtrail.support.lazy import lazy_names

if TYPE_CHECKING:
    from fedtrail.clustering.kmedoids import KMedoids
    from fedtrail.clustering.pipeline import cluster
    from fedtrail.clustering.results import Clustering, labels_table
    from fedtrail.clustering.sweeps import sweep
    from fedtrail.clustering.vae import VAE

__all__ = ["VAE", "Clustering", "KMedoids", "cluster", "labels_table", "sweep"]

_HOMES = {
    "VAE": ".vae",
    "Clustering": ".results",
    "KMedoids": ".kmedoids",
    "cluster": ".pipeline",
    "labels_table": ".results",
    "sweep": ".sweeps",
}


__getattr__ = lazy_names(__name__, _HOMES)
