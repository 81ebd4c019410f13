"""Find dangerous driving in tracks, with a detector that is trained as a federated task."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedtrail.detection.alerts import Detection, detect

__all__ = ["Detection", "detect"]


def __getattr__(name: str) -> object:
    # Imported on use, so that altering or scoring tracks does not load torch.
    if name in __all__:
        from fedtrail.detection import alerts

        return getattr(alerts, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
