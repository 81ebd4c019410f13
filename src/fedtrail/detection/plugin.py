"""The entry point of the detection job. Torch loads only once the job is used."""

from importlib import import_module

from fedtrail.jobs.installed import JobPlugin
from fedtrail.trajectories.options import ReadOptions

PLUGIN = JobPlugin(
    code=lambda policy, options: import_module("fedtrail.detection.job").job(options),
    options=ReadOptions,
    terms={"across_areas": "distance"},  # The paper's weighting, for the first area.
)
