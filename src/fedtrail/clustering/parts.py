"""The replaceable parts, by name: reducers from features to latents, and clusterers."""

import warnings
from typing import Any

import numpy as np
from scipy.sparse.linalg import ArpackError

from fedtrail.clustering.arrays import Floats, Integers
from fedtrail.clustering.kmedoids import KMedoids
from fedtrail.clustering.methods import Method
from fedtrail.errors import InputError

_MAX_SPECTRAL = 20_000  # points
_PAPER_EPOCHS = 80
_PAPER_ITERATIONS = 25


def reduce(features: Floats, method: Method, seed: int) -> Floats:
    """The latent of each row of `features`."""
    size = min(method.latents, *features.shape)
    if method.reducer == "none" or not np.ptp(features, axis=0).any():
        return features
    if method.reducer == "dictionary":  # Its penalty presumes values of about 1.
        features = (features - features.mean(axis=0)) / np.sqrt(features.var(axis=0).mean())
    if method.reducer in ("vae", "ae"):
        model = _autoencoder(method, seed)
    else:
        from sklearn import decomposition

        sparse_coding = {"max_iter": 5, "transform_algorithm": "threshold", "transform_alpha": 0}
        model = {
            "pca": decomposition.PCA(size, random_state=seed),
            "incremental-pca": decomposition.IncrementalPCA(size),
            "svd": decomposition.TruncatedSVD(size, random_state=seed),
            "dictionary": decomposition.MiniBatchDictionaryLearning(
                size, random_state=seed, **sparse_coding
            ),
        }[method.reducer]
    latents: Floats = model.fit_transform(features)
    return latents


def partition(
    latents: Floats, k: int, method: Method, seed: int, weights: Floats | None = None
) -> Integers:
    """A cluster for each row of `latents`; some may stay empty. Only k-medoids uses `weights`."""
    if k == 1:
        return np.zeros(len(latents), np.int64)
    if k == len(latents):
        return np.arange(k)
    if method.clusterer in ("kmedoids", "alternating"):
        model = KMedoids(k, n_init=method.restarts, random_state=seed)
        if method.clusterer == "alternating":
            model.set_params(method="alternate", max_iter=_PAPER_ITERATIONS)
        return model.fit(latents, sample_weight=weights).labels_
    clusterer = _fuzzy if method.clusterer == "fuzzy-cmeans" else _scikit_learn
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # The caller counts the clusters.
            labels = clusterer(latents, k, method, seed)
    except InputError:
        raise
    except (ValueError, ArpackError) as error:
        raise InputError(
            f"The clusterer {method.clusterer} cannot make {k} clusters of these "
            f"{len(latents):,} tracks ({error}). Choose another."
        ) from error
    return np.asarray(labels, np.int64)


def _autoencoder(method: Method, seed: int) -> Any:
    from fedtrail.clustering.network import PAPER, Recipe
    from fedtrail.clustering.vae import VAE

    recipe, epochs = (PAPER, _PAPER_EPOCHS) if method.preset == "paper" else (Recipe(), None)
    beta = recipe.beta if method.reducer == "vae" else 0.0
    return VAE(method.latents, beta=beta, epochs=epochs, recipe=recipe, random_state=seed)


def _scikit_learn(latents: Floats, k: int, method: Method, seed: int) -> Any:
    from sklearn import cluster

    count, runs = len(latents), {"n_init": method.restarts, "random_state": seed}
    match method.clusterer:
        case "kmeans":
            model = cluster.KMeans(k, **runs)
        case "minibatch-kmeans":
            model = cluster.MiniBatchKMeans(k, **runs)
        case "spectral":
            if count > _MAX_SPECTRAL:
                raise InputError(
                    f"Spectral clustering takes at most {_MAX_SPECTRAL:,} tracks, and there are "
                    f"{count:,}. Choose another clusterer."
                )
            model = cluster.SpectralClustering(
                k, affinity="nearest_neighbors", n_neighbors=min(10, count - 1), **runs
            )
        case "biclustering":
            vectors = min(6, min(latents.shape) - 1)
            sizes = {"n_components": vectors, "n_best": min(3, vectors)}
            return cluster.SpectralBiclustering((k, 2), **sizes, **runs).fit(latents).row_labels_
        case "birch":
            # The threshold is a length, so it is set from the data: the radius of small clusters.
            fine = KMedoids(min(count - 1, max(4 * k, 100)), random_state=seed).fit(latents)
            model = cluster.Birch(n_clusters=k, threshold=max(fine.inertia_ / count, 1e-9))
    return model.fit_predict(latents)


def _fuzzy(latents: Floats, k: int, method: Method, seed: int) -> Any:
    try:
        from skfuzzy.cluster import cmeans
    except ImportError:
        raise InputError(
            'Fuzzy c-means needs scikit-fuzzy. Install it with: pip install ".[fuzzy]"'
        ) from None
    rng = np.random.default_rng(seed)
    runs = (
        cmeans(latents.T, k, 2, 1e-3, 100, init=rng.dirichlet(np.ones(k), len(latents)).T)
        for _ in range(method.restarts)
    )
    _, memberships, *_ = min(runs, key=lambda run: run[4][-1])  # by the last loss
    return memberships.argmax(axis=0)
