"""What installed packages offer to fedtrail through entry points: rules, jobs and commands."""

from functools import cache
from typing import TYPE_CHECKING

from fedtrail.errors import FedtrailError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints


def names(group: str) -> list[str]:
    """The names in a group, sorted, with nothing imported."""
    return sorted(_installed().select(group=group).names)


def load(group: str, name: str) -> object:
    """The object with this name in a group, or None if there is none.

    Raises:
        FedtrailError: The package that offers it fails to load.
    """
    for point in _installed().select(group=group, name=name):
        try:
            return point.load()
        except Exception as error:
            raise FedtrailError(
                f"The plug-in {point.value} cannot be loaded ({error!r}). Repair or uninstall it."
            ) from error
    return None


@cache
def _installed() -> "EntryPoints":
    from importlib.metadata import EntryPoints, distributions  # Most commands do without.

    return EntryPoints(point for found in distributions() for point in found.entry_points)
