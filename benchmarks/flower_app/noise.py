"""The participants' work, which both fedtrail and Flower run: adding their own noise."""

import os
import time

import numpy as np

LAYERS = 10


def zeros(parameters):
    return [np.zeros(parameters // LAYERS, np.float32) for _ in range(LAYERS)]


def add_noise(layers, seed, marks=None):
    """One round's work. Its start is appended to the file `marks`, which is what gets timed."""
    if marks:
        file = os.open(marks, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(file, f"{time.monotonic()}\n".encode())
        os.close(file)
    random, noisy = np.random.default_rng(seed), []
    for layer in layers:
        noise = random.random(layer.shape, np.float32)
        noise += layer
        noisy.append(noise)
    return noisy
