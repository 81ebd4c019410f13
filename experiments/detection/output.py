"""Markdown tables on stdout, and plots in docs/images."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

_IMAGES = Path(__file__).parents[2] / "docs" / "images"


def spread(values, form=".3f"):
    """The mean over seeds, and their standard deviation."""
    if len(values) == 1:
        return f"{values[0]:{form}}"
    return f"{np.mean(values):{form}} ± {np.std(values, ddof=1):{form}}"


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def plot(name, x, lines, x_label, y_label="macro-F1", bottom=None):
    """A line for each of `lines`, shaped (x, seeds): the mean, in a band from least to most."""
    figure = Figure(figsize=(5.5, 3), layout="constrained")
    axes = figure.subplots()
    for label, values in lines.items():
        values = np.asarray(values)
        axes.plot(x, values.mean(axis=1), marker=".", label=label)
        axes.fill_between(x, values.min(axis=1), values.max(axis=1), alpha=0.15)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.set_ylim(bottom=bottom)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    _IMAGES.mkdir(exist_ok=True)
    figure.savefig(_IMAGES / f"detection-{name}.png", dpi=100)
