"""Read trajectory files into tracks. The reader loads on first use, so submodules stay light."""

from importlib import import_module
from typing import TYPE_CHECKING

from fedtrail.trajectories.options import ReadOptions

if TYPE_CHECKING:
    from fedtrail.trajectories.reader import Inspection, Source, inspect, read
    from fedtrail.trajectories.tracks import Tracks

__all__ = ["Inspection", "ReadOptions", "Source", "Tracks", "inspect", "read"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "tracks" if name == "Tracks" else "reader"
    return getattr(import_module(f"{__name__}.{home}"), name)
