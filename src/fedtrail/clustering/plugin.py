"""The entry point of the clustering job. Torch loads only once the job is used."""

from functools import partial
from importlib import import_module

from fedtrail.jobs.installed import JobPlugin
from fedtrail.trajectories.options import ReadOptions

_module = partial(import_module, "fedtrail.clustering.job")

PLUGIN = JobPlugin(
    code=lambda policy, options: _module().job(options, policy.min_group),
    options=ReadOptions,
    terms={"across_areas": "mean"},  # No area's routes count for more than another's.
    write_labels=lambda *arguments: _module().write_labels(*arguments),
)
