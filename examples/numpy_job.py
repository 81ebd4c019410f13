"""A job for `--code` that needs no torch: least squares, on samples drawn from a member's seed."""

import time
from dataclasses import dataclass

import numpy as np

_SAMPLES, _STEPS, _BATCH, _RATE = 200, 20, 20, 0.02


@dataclass(frozen=True)
class Samples:
    """One member's data. `pause` stands for the seconds that real training takes."""

    x: np.ndarray
    y: np.ndarray
    pause: float

    def train(self, base, seed):
        w = base["w"].astype(np.float64)
        for batch in np.random.default_rng(seed).integers(_SAMPLES, size=(_STEPS, _BATCH)):
            w -= _RATE * (self.x[batch] * self._errors(w)[batch, None]).mean(axis=0)
        time.sleep(self.pause)
        return {"w": w.astype(np.float32)}, _SAMPLES

    def evaluate(self, model, seed):
        return 1 - float(np.square(self._errors(model["w"])).mean() / np.square(self.y).mean())

    def _errors(self, w):
        return (self.x * w).sum(axis=1) - self.y


class Regression:
    """The true weights are 1 to 8."""

    clusters = False

    def plan(self, data, settings):
        return settings

    def first_model(self, settings, seed):
        return {"w": np.zeros(8, np.float32)}

    def work(self, data, settings, device):
        random = np.random.default_rng(int(data.read_text()))
        x = random.normal(size=(_SAMPLES, 8))
        y = (x * np.arange(1, 9)).sum(axis=1) + random.normal(0, 0.1, _SAMPLES)
        return Samples(x, y, settings.get("pause", 0))


job = Regression()
