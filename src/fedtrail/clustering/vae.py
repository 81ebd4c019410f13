"""The variational autoencoder as a scikit-learn transformer."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from fedtrail.clustering.arrays import Floats, blocks
from fedtrail.clustering.network import Autoencoder, Recipe, fit
from fedtrail.errors import InputError

_STEPS = 200


class VAE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A variational autoencoder that encodes rows as the means of their latent distributions.

    It is a scikit-learn transformer. By default it starts from the principal components, and is
    trained to keep distances.

    Args:
        n_components: The number of latents.
        beta: The weight of the KL divergence in the loss. 0 gives a plain autoencoder.
        epochs: Passes over the rows. None trains for 200 batches, however many rows there are.
        recipe: The layers, the loss and the learning rates. `n_components` and `beta` override
            the recipe's own.
        random_state: Seeds the training. torch's global generator is left as it was.

    Attributes:
        network_: The trained torch module.
        mean_: What is subtracted from each row before it is encoded.
        scale_: The one number by which each row is then divided.
    """

    def __init__(
        self,
        n_components: int = 16,
        *,
        beta: float = Recipe.beta,
        epochs: int | None = None,
        recipe: Recipe | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.beta = beta
        self.epochs = epochs
        self.recipe = recipe
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Train a new network.

        Args:
            X: The points, a row each.
            y: Ignored.

        Returns:
            This estimator.

        Raises:
            ValueError: A parameter or a value is not valid. A cross-entropy recipe needs values
                from 0 to 1.
        """
        rows = validate_data(self, X, dtype=[np.float64, np.float32])
        check_scalar(self.n_components, "n_components", Integral, min_val=1)
        check_scalar(self.beta, "beta", (int, float), min_val=0)
        recipe = replace(self.recipe or Recipe(), latents=self.n_components, beta=self.beta)
        steps = _STEPS
        if self.epochs is not None:
            check_scalar(self.epochs, "epochs", Integral, min_val=1)
            steps = self.epochs * math.ceil(len(rows) / recipe.batch)
        self.mean_, self.scale_ = np.zeros(rows.shape[1]), 1.0
        if not recipe.cross_entropy:  # One scale for all columns keeps the ratios of distances.
            self.mean_ = rows.mean(axis=0, dtype=np.float64)
            self.scale_ = math.sqrt(rows.var(axis=0).sum() / recipe.latents) or 1.0
        elif rows.min() < 0 or rows.max() > 1:
            raise InputError("A cross-entropy recipe needs values from 0 to 1. Scale them first.")
        inputs = torch.cat([self._scaled(rows[block]) for block in blocks(*rows.shape)])
        seed = check_random_state(self.random_state).randint(2**31)
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            network = Autoencoder(rows.shape[1], recipe)
            if network.projection is not None:
                axes = _principal_axes(inputs, recipe.latents)
                network.projection.data[:, : axes.shape[1]] = axes
            fit(network, inputs, steps)
        self.network_, self._n_features_out = network.double(), recipe.latents
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """The latent mean of each row."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        inputs = (self._scaled(rows[block], torch.float64) for block in blocks(*rows.shape))
        with torch.no_grad():
            parts = list(map(self.network_, inputs))
        return torch.cat(parts).numpy().astype(rows.dtype, copy=False)

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The rows that the decoder rebuilds from latents."""
        check_is_fitted(self)
        with torch.no_grad():
            rebuilt = self.network_.decode(torch.tensor(check_array(X, dtype=np.float64)))
        rebuilt = rebuilt.sigmoid() if self.network_.recipe.cross_entropy else rebuilt
        rows: Floats = rebuilt.numpy() * self.scale_ + self.mean_
        return rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _scaled(self, rows: Floats, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.from_numpy((rows - self.mean_) / self.scale_).to(dtype)


def _principal_axes(inputs: torch.Tensor, count: int) -> torch.Tensor:
    sample = inputs[torch.randperm(len(inputs))[:2000]]
    axes: torch.Tensor = torch.linalg.svd(sample, full_matrices=False).Vh[:count].T
    return axes
