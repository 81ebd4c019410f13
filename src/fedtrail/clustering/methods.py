"""The names of the presets and parts. This module is light, so the command's help can list them."""

from dataclasses import dataclass
from typing import Literal, get_args

from fedtrail.errors import InputError

Preset = Literal["default", "paper"]
Reducer = Literal["vae", "ae", "pca", "incremental-pca", "svd", "dictionary", "none"]
Clusterer = Literal[
    "kmedoids",
    "alternating",
    "kmeans",
    "minibatch-kmeans",
    "spectral",
    "biclustering",
    "birch",
    "fuzzy-cmeans",
]


@dataclass(frozen=True)
class Method:
    """How to cluster. The preset decides the features, and the autoencoder's recipe."""

    preset: Preset = "default"
    reducer: Reducer = "vae"
    clusterer: Clusterer = "kmedoids"
    latents: int = 16
    restarts: int = 5

    def __post_init__(self) -> None:
        for part, names in ("preset", Preset), ("reducer", Reducer), ("clusterer", Clusterer):
            if getattr(self, part) not in get_args(names):
                raise InputError(
                    f"{getattr(self, part)!r} is not a {part}. "
                    f"Use one of {', '.join(get_args(names))}."
                )


def method_for(
    preset: Preset = "default", reducer: Reducer | None = None, clusterer: Clusterer | None = None
) -> Method:
    """The preset's method, with any part that is named replaced."""
    if preset == "paper":
        return Method(preset, reducer or "vae", clusterer or "alternating", latents=80, restarts=10)
    return Method(preset, reducer or "vae", clusterer or "kmedoids")
