"""Stand-ins for the two networks that the paper compares with, which it does not specify.

They get the same inputs, examples and event rules as the others.
"""

import torch
from torch import nn

from fedtrail.detection.features import CHANNELS
from fedtrail.detection.labels import Behaviour
from fedtrail.detection.models import Detector


def _encoder(width):
    """Three plain convolutions, which see about 7 s."""
    return nn.Sequential(
        nn.Conv1d(CHANNELS, width, 6, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv1d(width, width, 7, padding=3),
        nn.ReLU(),
        nn.Conv1d(width, width, 7, padding=3),
        nn.ReLU(),
    )


class Cnn(Detector):
    def __init__(self, width=32):
        super().__init__()
        self.encoder, self.head = _encoder(width), nn.Conv1d(width, len(Behaviour), 1)

    def forward(self, features):
        return self.head(self.encoder(features.mT)).mT


class CnnVae(Detector):
    """The same encoder as a VAE, with the classifier on its latents."""

    def __init__(self, width=32, latents=12):
        super().__init__()
        self.encoder, self.latent = _encoder(width), nn.Conv1d(width, 2 * latents, 1)
        self.decoder = nn.Sequential(
            nn.Linear(latents, width), nn.ReLU(), nn.Linear(width, 2 * CHANNELS)
        )
        self.head = nn.Sequential(
            nn.Linear(latents, width), nn.ReLU(), nn.Linear(width, len(Behaviour))
        )

    def forward(self, features):
        mean, log_variance = self.latent(self.encoder(features.mT)).mT.chunk(2, -1)
        if not self.training:
            return self.head(mean)
        sample = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        error = (self.decoder(sample).reshape(features.shape) - features).square().mean()
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).mean() / 2
        return _AlsoMinimise.apply(self.head(sample), 0.1 * error + 0.002 * divergence)


class _AlsoMinimise(torch.autograd.Function):
    """Adds a term to whatever loss the logits go into, so that training need not know of it."""

    @staticmethod
    def forward(context, logits, term):
        return logits.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient, gradient.new_ones(())
