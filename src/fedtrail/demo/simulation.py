"""Simulating a traffic job on the user's own files."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from fedtrail.audit import Audit
from fedtrail.support.executors import cluster_executor, local_executor
from fedtrail.trajectories import ReadOptions, read
from fedtrail.trajectories.simulation import RunSetup


def simulate_files(
    files: Mapping[str, Path],
    options: ReadOptions,
    setup: RunSetup,
    out: Path,
    scheduler: str | None,
) -> Audit:
    """Run the job that the policy names into a run folder, and audit it.

    Args:
        files: Each area's tracks. The first area is the target.
        options: How to read them.
        setup: The number of participants and rounds, and the task's policy.
        out: The run folder; new or empty.
        scheduler: The address of a Dask scheduler, or None for this machine's cores.
    """
    detecting = setup.policy.job == "detection"
    areas = {name: read(path, options, need_time=detecting) for name, path in files.items()}
    job = import_module(f"fedtrail.{setup.policy.job}.job")
    # The encoder trains in moments, which would not repay starting processes.
    local = local_executor(len(areas) * setup.participants if detecting else 1)
    with cluster_executor(scheduler) if scheduler else local as executor:
        audit: Audit = job.simulate(areas, replace(setup, executor=executor), out)
    return audit
