"""What installed packages offer to fedtrail through entry points: rules, jobs and commands."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints


def names(group: str) -> list[str]:
    """The names in a group, with nothing imported."""
    return list(dict.fromkeys(point.name for point in _installed().select(group=group)))


def load(group: str, name: str) -> object:
    """The object with this name in a group, or None if there is none."""
    return next((point.load() for point in _installed().select(group=group, name=name)), None)


@cache
def _installed() -> "EntryPoints":
    from importlib.metadata import EntryPoints, distributions  # Most commands do without.

    return EntryPoints(point for found in distributions() for point in found.entry_points)
