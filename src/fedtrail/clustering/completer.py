"""The completing VAE: from a piece of a track, the chance of each whole route."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fedtrail.clustering.arrays import Floats, Integers
from fedtrail.clustering.network import Recipe, minimise

_RECIPE = Recipe(rates=(1e-2, 1e-3))  # for its latents, batches and learning rates
_HIDDEN = 128
_PASSES, _LEAST_STEPS = 8, 100


class Completer(nn.Module):
    """Encodes a piece as a distribution of latents, and decodes a latent as a choice of route.

    A piece that several routes share has no one completion. Their mean would be a route that
    nobody drives, so the decoder weighs whole routes and draws none.
    """

    def __init__(self, inputs: int, routes: int) -> None:
        super().__init__()
        self.encoder = _network(inputs, 2 * _RECIPE.latents)
        self.decoder = _network(_RECIPE.latents, routes)

    def loss(self, pieces: Tensor, routes: Tensor, beta: float) -> Tensor:
        """The mean negative evidence lower bound, with the KL divergence weighted by `beta`."""
        mean, log_variance = self.encoder(pieces).chunk(2, dim=1)
        log_variance = (log_variance - 3).clamp(-20, 10)  # Training starts with little noise.
        latents = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum(dim=1) / 2
        total: Tensor = cross_entropy(self.decoder(latents), routes) + beta * divergence.mean()
        return total

    def chances(self, pieces: Floats) -> Floats:
        """A row a piece, and a column a route. A row sums to 1."""
        with torch.no_grad():
            mean = self.encoder(torch.tensor(pieces, dtype=torch.float32))[:, : _RECIPE.latents]
            chances: Floats = self.decoder(mean).softmax(dim=1).numpy()
        return chances


def train_completer(
    pieces: Floats, routes: Integers, count: int, beta: float, seed: int
) -> Completer:
    """Learn which of `count` routes each piece is from. torch's generator is left as it was."""
    inputs, targets = torch.from_numpy(pieces.astype(np.float32)), torch.from_numpy(routes)
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        model = Completer(inputs.shape[1], count)

        def loss(batch: Tensor) -> Tensor:
            return model.loss(inputs[batch], targets[batch], beta)

        steps = max(_LEAST_STEPS, _PASSES * len(inputs) // _RECIPE.batch)
        minimise(loss, list(model.parameters()), len(inputs), steps, _RECIPE)
    return model


def _network(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, outputs))
