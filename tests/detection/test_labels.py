from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from fedtrail.detection import detect, models, scoring, training
from fedtrail.detection.job import job
from fedtrail.detection.labels import NAMES, Behaviour
from fedtrail.detection.synthesis import with_anomalies
from fedtrail.errors import InputError
from fedtrail.trajectories import read
from tests.detection.roads import TIME, frame_of, tracks_of, traffic

TRACKS = tracks_of(traffic(3))


def labelled(text):
    """The frame of TRACKS, with this label on the second track from 20 s on."""
    rows = (pl.col("track_id") == TRACKS.ids[1]) & (pl.col("time") >= 20)
    return frame_of(TRACKS).with_columns(label=pl.when(rows).then(pl.lit(text)))


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("Swerving", Behaviour.SWERVING),
        (" LONG  STOP ", Behaviour.LONG_STOP),
        ("reverse-driving", Behaviour.REVERSE_DRIVING),
        ("Frequent\xa0–\xa0shifting", Behaviour.FREQUENT_SHIFTING),
        ("SuddenAcceleration", Behaviour.SUDDEN_ACCELERATION),
        *((text, Behaviour.NORMAL) for text in ("Normal", "", " ", "N/A", "NaN")),
    ],
)
def test_training_and_scoring_read_a_label_alike(text, label):
    examples = training.prepare(read(labelled(text)))
    assert set(examples.motion.given) == {Behaviour.NORMAL, label}
    assert scoring.true_labels(examples.tracks).tolist() == [
        Behaviour.NORMAL,
        label,
        Behaviour.NORMAL,
    ]


@pytest.mark.parametrize("text", ["swerve", "1"])
@pytest.mark.parametrize(
    "use", [training.prepare, scoring.true_labels, lambda tracks: with_anomalies(tracks, 0.5, 0)]
)
def test_unknown_label_is_refused_with_its_place_and_the_known_ones(use, text):
    message = f"'{text}' of track '{TRACKS.ids[1]}' at time 20.0 is not one of {', '.join(NAMES)}"
    with pytest.raises(InputError, match=message):
        use(read(labelled(text)))


def test_labels_of_another_meaning_stop_training_but_not_detection(tmp_path):
    labelled("lorry").write_csv(tmp_path / "fleet.csv")
    with pytest.raises(InputError, match=r"fleet\.csv: The label 'lorry'"):
        job().load(tmp_path / "fleet.csv", {})
    assert detect(tmp_path / "fleet.csv", models.build()).tracks.ids == TRACKS.ids


def test_synthetic_anomalies_leave_labelled_tracks_alone():
    tracks = replace(TRACKS, labels=np.repeat(["", "Reverse driving", ""], len(TIME)))
    altered = with_anomalies(tracks, 1, 0)
    assert np.array_equal(altered.xy[altered.span(1)], tracks.xy[tracks.span(1)])
    assert scoring.true_labels(altered)[1] == Behaviour.REVERSE_DRIVING
    assert scoring.true_labels(altered).all()
