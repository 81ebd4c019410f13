"""The detection job: participants alter their own tracks into anomalies, and learn to find them."""

import logging
from collections.abc import Mapping
from pathlib import Path

from fedtrail.audit import Audit
from fedtrail.detection import detect, models, training
from fedtrail.detection.page import events_section
from fedtrail.detection.sparsity import sparsity_notes
from fedtrail.detection.synthesis import with_anomalies
from fedtrail.errors import InputError
from fedtrail.fl.training.job import Job, Settings
from fedtrail.fl.training.torch_trainer import with_tensors
from fedtrail.trajectories import ReadOptions, Tracks, read
from fedtrail.trajectories.simulation import RunSetup, errors_about
from fedtrail.trajectories.split import split_by_vehicle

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


def simulate(areas: Mapping[str, Tracks], setup: RunSetup, out: Path) -> Audit:
    """Train a detector on these areas into a run folder."""
    target = next(iter(areas))
    with errors_about(f"Area {target}"):
        rest, held_out = _hold_out(areas[target], setup)
        scoring = training.prepare(held_out)
    data = {}
    for name, tracks in {**areas, target: rest}.items():
        with errors_about(f"Area {name}"):
            data[name] = list(map(training.prepare, setup.split(tracks)))
        for note in sparsity_notes(tracks):
            log.warning("Area %s: %s", name, note)
    with setup.run(job(), data, scoring, out) as run:
        detector = with_tensors(_build(setup.policy.settings), run.model)
        found = detect(with_anomalies(held_out, _ALTERED_SHARE, setup.policy.seed), detector)
        found.notes.insert(0, _EXAMPLE_NOTE)
        run.sections = [events_section(found, title="Example detections", most=_EXAMPLES)]
    return run.audit


def _hold_out(tracks: Tracks, setup: RunSetup) -> list[Tracks]:
    """The target's tracks for its participants, and a fifth of the vehicles for the issuer."""
    vehicles = len(set(tracks.vehicles))
    if vehicles <= setup.participants:
        raise InputError(
            f"Training needs {setup.participants + 1} vehicles, one for each participant and one "
            f"to score on, and the data has {vehicles}. Use fewer participants or more data. "
            "The model of `fedtrail demo` needs no tracks of yours."
        )
    return split_by_vehicle(tracks, [4, 1], setup.policy.seed)


def _load(path: Path, options: ReadOptions | None) -> training.Examples:
    tracks = read(path, options, need_time=True)
    for note in sparsity_notes(tracks):
        log.warning("%s: %s", path, note)
    with errors_about(str(path)):
        return training.prepare(tracks)


def _build(settings: Settings) -> models.Detector:
    name = settings.get("architecture")
    return models.build() if name is None else models.build(str(name))
