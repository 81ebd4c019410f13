"""The detection job: participants alter their own tracks into anomalies, and learn to find them."""

from collections.abc import Mapping
from pathlib import Path

from fedtrail.audit import Audit
from fedtrail.detection import detect, models, training
from fedtrail.detection.synthesis import with_anomalies
from fedtrail.fl.job import Job, Settings
from fedtrail.fl.training import with_tensors
from fedtrail.jobs.trials import Trial, plan_for, split_areas
from fedtrail.report.events import events_section
from fedtrail.simulation.runs import simulated
from fedtrail.trajectories import ReadOptions, read
from fedtrail.trajectories.split import split_by_vehicle
from fedtrail.trajectories.tracks import Tracks

_EXAMPLES = 10
_ALTERED_SHARE = 0.3
_EXAMPLE_NOTE = (
    "These are the issuer's tracks, which no participant trained on. "
    "Some were altered into synthetic anomalies, to show what the detector finds."
)


def job(options: ReadOptions | None = None) -> Job:
    """The job, reading files with these options."""
    return Job(
        build=_build,
        load=lambda path, _: training.prepare(read(path, options, need_time=True)),
        train=training.train,
        evaluate=training.evaluate,
    )


def simulate(areas: Mapping[str, Tracks], trial: Trial, out: Path) -> Audit:
    """Train a detector on these areas into a run folder."""
    target = next(iter(areas))
    rest, held_out = split_by_vehicle(areas[target], [4, 1], trial.policy.seed)
    parts = split_areas({**areas, target: rest}, trial)
    data = {name: list(map(training.prepare, tracks)) for name, tracks in parts.items()}
    plan = plan_for(job(), data, training.prepare(held_out), trial)
    with simulated(plan, out, executor=trial.executor, recast=trial.recast) as draft:
        detector = with_tensors(_build(trial.policy.settings), draft.model)
        found = detect(with_anomalies(held_out, _ALTERED_SHARE, trial.policy.seed), detector)
        notes = [_EXAMPLE_NOTE, *found.notes]
        title = "Example detections"
        draft.sections = [
            events_section(found.tracks, found.events, notes, title=title, most=_EXAMPLES)
        ]
        draft.lead = trial.lead
    return draft.audit


def _build(settings: Settings) -> models.Detector:
    name = settings.get("architecture")
    return models.build() if name is None else models.build(str(name))
