"""Whether the disk can hold a run. Finding out in its last round would lose all the training."""

import logging
import shutil
import tempfile
from pathlib import Path

from fedtrail.errors import FedtrailError
from fedtrail.simulation.plan import Plan

log = logging.getLogger(__name__)


def require_disk_space(plan: Plan, folder: Path) -> None:
    """Every model of every round is stored twice: by the throwaway Kubo node, and in the bundle."""
    models = sum(len(trainers) + 1 for trainers in plan.areas.values()) + 1
    stored = plan.rounds * models * sum(tensor.nbytes for tensor in plan.first_model.values())
    scratch = Path(tempfile.gettempdir())
    needed = stored * (2 if scratch.stat().st_dev == folder.stat().st_dev else 1)
    for place, way_out in ((folder, "another output folder"), (scratch, "another TMPDIR")):
        if needed > (free := shutil.disk_usage(place).free):
            shortage = (
                f"{plan.rounds:,} rounds need {needed / 1e9:,.1f} GB, since every update is kept "
                f"for the audit, and {place} has {free / 1e9:,.1f} GB free."
            )
            if plan.theta is None:
                raise FedtrailError(f"{shortage} Free some, or choose fewer rounds or {way_out}.")
            log.warning("%s The run will fail unless it reaches theta in time.", shortage)
            return
