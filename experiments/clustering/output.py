"""Markdown tables for standard output, and plots for docs/images."""

from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

IMAGES = Path(__file__).resolve().parents[2] / "docs" / "images"


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def plot(name, across, ticks, panels):
    """`panels[column][row][line]` holds a value for each of `ticks`."""
    height = len(next(iter(panels.values())))
    figure = Figure(figsize=(3.1 * len(panels), 1.9 * height + 0.9), layout="constrained")
    grid = figure.subplots(height, len(panels), squeeze=False, sharex=True)
    for column, (title, rows) in zip(grid.T, panels.items(), strict=True):
        column[0].set_title(title)
        column[-1].set_xlabel(across)
        for axes, first, (measure, lines) in zip(column, grid[:, 0], rows.items(), strict=True):
            first.set_ylabel(measure)
            axes.spines[["top", "right"]].set_visible(False)
            for label, values in lines.items():
                axes.plot(ticks, values, label=label, linewidth=1.2)
    handles = grid[0, 0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=5, frameon=False, fontsize="small")
    IMAGES.mkdir(exist_ok=True)
    path = IMAGES / f"clustering-{name}.png"
    figure.savefig(path, dpi=90)
    Image.open(path).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(
        path, optimize=True
    )
