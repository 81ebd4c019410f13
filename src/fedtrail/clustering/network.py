"""The autoencoder, and one loop that trains it for a single owner and for a federated round."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss
from torch.optim.adam import adam


@dataclass(frozen=True)
class Recipe:
    """A network's shape and training. With `beta` 0 it is a plain autoencoder."""

    latents: int = 16
    encoder: tuple[int, ...] = (64,)
    decoder: tuple[int, ...] = (64,)
    linear_path: bool = True  # beside the layers, so that training starts from a projection
    beta: float = 0.01
    keep_distances: float = 100.0
    cross_entropy: bool = False  # for inputs from 0 to 1; otherwise squared error
    batch: int = 128
    rates: tuple[float, float] = (1e-3, 1e-4)  # Adam's first and last learning rate


# The paper gives the number of layers and the 80 latents, but not the other widths.
PAPER = Recipe(
    latents=80,
    encoder=(256, 128, 80),
    decoder=(256,),
    linear_path=False,
    beta=1.0,
    keep_distances=0.0,
    cross_entropy=True,
    batch=80,
    rates=(1e-2, 8.5e-5),
)


class Autoencoder(nn.Module):
    """A variational autoencoder. Calling it gives the latent means, which are reproducible."""

    def __init__(self, inputs: int, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.body = _layers(inputs, *recipe.encoder)
        hidden = (inputs, *recipe.encoder)[-1]
        self.mean = nn.Linear(hidden, recipe.latents)
        self.log_variance = nn.Linear(hidden, recipe.latents)
        self.decoder = _layers(recipe.latents, *recipe.decoder)
        self.output = nn.Linear((recipe.latents, *recipe.decoder)[-1], inputs)
        self.projection = None
        if recipe.linear_path:
            self.projection = nn.Parameter(torch.eye(inputs, recipe.latents))
            for layer in self.mean, self.log_variance, self.output:
                nn.init.zeros_(layer.weight)
                nn.init.constant_(layer.bias, -5 if layer is self.log_variance else 0)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._mean(inputs, self.body(inputs))

    def decode(self, latents: Tensor) -> Tensor:
        """The inputs rebuilt; their logits under a cross-entropy recipe."""
        rebuilt: Tensor = self.output(self.decoder(latents))
        return rebuilt if self.projection is None else rebuilt + latents @ self.projection.T

    def loss(self, inputs: Tensor, weights: Tensor) -> Tensor:
        """The recipe's loss for each row of a batch, times the row's weight, averaged."""
        recipe, hidden = self.recipe, self.body(inputs)
        latents = mean = self._mean(inputs, hidden)
        total = inputs.new_zeros(())
        if recipe.beta:
            log_variance = self.log_variance(hidden).clamp(-20, 10)
            latents = mean + (log_variance / 2).exp() * torch.randn(mean.shape).to(mean)
            divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum(dim=1) / 2
            total = total + recipe.beta * divergence
        error = binary_cross_entropy_with_logits if recipe.cross_entropy else mse_loss
        total = total + error(self.decode(latents), inputs, reduction="none").sum(dim=1)
        if recipe.keep_distances and len(inputs) > 1:
            total = total + recipe.keep_distances * _distance_error(inputs, mean)
        return (weights * total).mean()

    def _mean(self, inputs: Tensor, hidden: Tensor) -> Tensor:
        mean: Tensor = self.mean(hidden)
        return mean if self.projection is None else mean + inputs @ self.projection


def fit(network: Autoencoder, inputs: Tensor, steps: int, weights: Tensor | None = None) -> None:
    """Train in place for `steps` batches. All randomness comes from torch's global generator."""
    weights = inputs.new_ones(len(inputs)) if weights is None else weights / weights.mean()
    unused = () if network.recipe.beta > 0 else ("log_variance",)
    trained = [p for name, p in network.named_parameters() if not name.startswith(unused)]

    def loss(batch: Tensor) -> Tensor:
        return network.loss(inputs[batch], weights[batch])

    minimise(loss, trained, len(inputs), steps, network.recipe)


def minimise(
    loss: Callable[[Tensor], Tensor],
    trained: list[nn.Parameter],
    rows: int,
    steps: int,
    recipe: Recipe,
) -> None:
    """Run Adam for `steps` batches. `loss` is given the positions of a batch among the `rows`."""
    first, last = recipe.rates
    # torch.optim.Adam would import the compiler, which takes longer than this training does.
    means, squares = ([torch.zeros_like(p) for p in trained] for _ in range(2))
    counts = [p.new_zeros(()) for p in trained]
    batches: list[Tensor] = []
    for step in range(steps):
        if not batches:
            parts = math.ceil(rows / recipe.batch)
            batches = list(torch.randperm(rows).to(trained[0].device).tensor_split(parts))
        gradients = torch.autograd.grad(loss(batches.pop()), trained)
        with torch.no_grad():
            adam(
                list(trained), [g.contiguous() for g in gradients], means, squares, [], counts,
                fused=True, amsgrad=False, maximize=False, weight_decay=0,
                lr=first * (last / first) ** (step / max(1, steps - 1)),
                beta1=0.9, beta2=0.999, eps=1e-8,
            )  # fmt: skip


def _distance_error(inputs: Tensor, latents: Tensor) -> Tensor:
    """The squared relative change of each row's distances to a random row and its two nearest.

    Being relative, it keeps a lane's width as well as a road's length.
    """
    table = torch.cdist(inputs.double(), inputs.double()).fill_diagonal_(torch.inf)
    nearest = table.topk(min(2, len(inputs) - 1), largest=False).indices.T
    others = torch.vstack([nearest, torch.arange(len(inputs), device=inputs.device).roll(1)])
    before, after = ((rows - rows[others]).norm(dim=-1) for rows in (inputs, latents))
    error: Tensor = ((after - before) / (before + 1e-4)).square().mean(dim=0)
    return error


def _layers(*sizes: int) -> nn.Sequential:
    return nn.Sequential(*(m for a, b in pairwise(sizes) for m in (nn.Linear(a, b), nn.ReLU())))
