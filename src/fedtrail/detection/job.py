"""The detection job: participants alter their own tracks into anomalies, and learn to find them."""

import logging
from collections.abc import Mapping
from pathlib import Path

from fedtrail.audit import Audit
from fedtrail.detection import detect, models, training
from fedtrail.detection.page import events_section
from fedtrail.detection.sparsity import blind_spots
from fedtrail.detection.synthesis import with_anomalies
from fedtrail.errors import InputError
from fedtrail.fl.training.job import Job, Settings
from fedtrail.fl.training.torch_trainer import with_tensors
from fedtrail.simulation.runs import run_plan
from fedtrail.trajectories import ReadOptions, read
from fedtrail.trajectories.simulation import Trial, about_area, plan_for, share_out
from fedtrail.trajectories.split import split_by_vehicle
from fedtrail.trajectories.tracks import Tracks

log = logging.getLogger(__name__)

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
        load=lambda path, _: _load(path, options),
        train=training.train,
        evaluate=training.evaluate,
    )


def simulate(areas: Mapping[str, Tracks], trial: Trial, out: Path) -> Audit:
    """Train a detector on these areas into a run folder."""
    target = next(iter(areas))
    with about_area(target):
        rest, held_out = _hold_out(areas[target], trial)
        scoring = training.prepare(held_out)
    data = {}
    for name, tracks in {**areas, target: rest}.items():
        with about_area(name):
            data[name] = list(map(training.prepare, share_out(tracks, trial)))
        for note in blind_spots(tracks):
            log.warning("Area %s: %s", name, note)
    plan = plan_for(job(), data, scoring, trial)
    with run_plan(plan, out, executor=trial.executor, alter_roles=trial.alter_roles) as run:
        detector = with_tensors(_build(trial.policy.settings), run.model)
        found = detect(with_anomalies(held_out, _ALTERED_SHARE, trial.policy.seed), detector)
        notes = [_EXAMPLE_NOTE, *found.notes]
        title = "Example detections"
        run.sections = [
            events_section(found.tracks, found.events, notes, title=title, most=_EXAMPLES)
        ]
        run.lead = trial.lead
    return run.audit


def _hold_out(tracks: Tracks, trial: Trial) -> list[Tracks]:
    """The target's tracks for its participants, and a fifth of the vehicles for the issuer."""
    vehicles = len(set(tracks.vehicles))
    if vehicles <= trial.participants:
        raise InputError(
            f"Training needs {trial.participants + 1} vehicles, one for each participant and one "
            f"to score on, and the data has {vehicles}. Use fewer participants or more data. "
            "The model of `fedtrail demo` needs no tracks of yours."
        )
    return split_by_vehicle(tracks, [4, 1], trial.policy.seed)


def _load(path: Path, options: ReadOptions | None) -> training.Examples:
    tracks = read(path, options, need_time=True)
    for note in blind_spots(tracks):
        log.warning("%s: %s", path, note)
    try:
        return training.prepare(tracks)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _build(settings: Settings) -> models.Detector:
    name = settings.get("architecture")
    return models.build() if name is None else models.build(str(name))
