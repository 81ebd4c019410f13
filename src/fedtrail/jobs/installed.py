"""Jobs that installed packages offer, in the entry-point group `fedtrail.jobs`.

The terms' `job` selects one by its entry point's name. The built-in jobs are found in the same way.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedtrail.support import plugins

if TYPE_CHECKING:
    from fedtrail.fl.training.job import Job
    from fedtrail.jobs.code import Code
    from fedtrail.protocol.terms import Policy

_GROUP = "fedtrail.jobs"


@dataclass(frozen=True, kw_only=True)
class JobPlugin:
    """What an entry point names. Keep its module light: the command line loads it to show help.

    Attributes:
        code: Makes the job's code. It is given the task's policy, and the member's `options`.
        options: A dataclass of options for reading `--data`. Each field becomes an option of
            `task open`, `task result` and `run`, with the `help` in its metadata.
        terms: Defaults for keys that a terms file leaves out.
        write_labels: For a job that clusters: writes a member's labels, given its trainer, the
            labels, the output file and the data's path.
    """

    code: Callable[["Policy", Any], "Job | Code"]
    options: type[Any] | None = None
    terms: Mapping[str, Any] = field(default_factory=dict)
    write_labels: Callable[[Any, Any, Path, Path], None] | None = None


def job_names() -> list[str]:
    return plugins.names(_GROUP)


def installed_job(name: str) -> JobPlugin | None:
    plugin = plugins.load(_GROUP, name)
    return plugin if isinstance(plugin, JobPlugin) else None
