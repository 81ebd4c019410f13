"""Find dangerous driving in tracks, with a detector that is trained as a federated task.

Names load on first use, so that altering or scoring tracks does not load torch.
"""

from typing import TYPE_CHECKING

from fedtrail.support.lazy import lazy_names

if TYPE_CHECKING:
    from fedtrail.detection.alerts import Detection, detect

__all__ = ["Detection", "detect"]


__getattr__ = lazy_names(__name__, dict.fromkeys(__all__, ".alerts"))
