import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

from fedtrail.detection import detect, models, scoring, training, windows
from fedtrail.detection.labels import NAMES
from fedtrail.detection.synthesis import with_anomalies
from fedtrail.errors import InputError
from fedtrail.fl.training.seeding import seeded
from tests.detection.roads import TIME, path, tracks_of, traffic, wave
from tests.harness import scores
from tests.harness.sensors import resampled


def trained(examples, seed, architecture="dilated"):
    with seeded(0):
        model = models.build(architecture)
    with seeded(seed, threads=1):
        training.train(model, examples, steps=5)
    return model


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.parameters())


@pytest.mark.parametrize("architecture", models.ARCHITECTURES)
def test_a_round_depends_only_on_the_model_the_tracks_and_the_seed(areas, architecture):
    examples = training.prepare(areas["suburb"])
    first = trained(examples, 1, architecture)
    assert first.rounds.item() == 1
    again = trained(pickle.loads(pickle.dumps(examples)), 1, architecture)
    assert torch.equal(weights(first), weights(again))
    assert not torch.equal(weights(first), weights(trained(examples, 2, architecture)))


def test_the_score_is_high_for_a_trained_model_and_repeats(areas, detector):
    examples = training.prepare(areas["suburb"])
    score = training.evaluate(detector, examples)
    assert score > 0.95
    assert score == training.evaluate(detector, training.prepare(areas["suburb"]))
    assert training.evaluate(trained(examples, 0), examples) < 0.4


def test_tracks_at_1_hz_train_a_detector(areas):
    examples = training.prepare(resampled(areas["ring"], 1, 0.05))
    with seeded(0, threads=1):
        model = models.build()
        for _ in range(3):
            training.train(model, examples, steps=300)
    assert training.evaluate(model, examples) > 0.6


def test_a_file_s_own_labels_teach_the_detector(detector):
    def weaving(period):  # slower than any swerve that training makes up
        return path(12, 1.5 * wave(20, period, 32 / period))

    tracks = tracks_of({f"w{n}": (TIME, weaving(8.5 + n / 4)) for n in range(5)} | traffic())
    labels = np.full((17, len(TIME)), "", "U9")
    labels[:5, (TIME > 20) & (TIME < 52)] = "Swerving"
    unseen = tracks_of({"new": (TIME, weaving(9.1))} | traffic())
    assert detect(unseen, detector).events.is_empty()
    model = copy.deepcopy(detector)
    model.rounds[0] = 4
    with seeded(0, threads=1):
        training.train(model, training.prepare(replace(tracks, labels=labels.ravel())), steps=300)
    assert set(detect(unseen, model).events.select("track_id", "label").rows()) == {
        ("new", "swerving")
    }


def test_a_whole_track_s_label_does_not_teach_that_every_second_is_anomalous():
    tracks = replace(tracks_of(traffic(2)), labels=np.full(2 * len(TIME), "swerving"))
    drawn = windows.draw(windows.recorded_motion(tracks), 20, np.random.default_rng(0))
    assert (drawn.targets == windows.UNSURE).all()
    assert set(np.unique(drawn.somewhere)) == {0, NAMES.index("swerving")}


def test_one_short_track_is_enough_to_train_and_score():
    examples = training.prepare(tracks_of({"only": (TIME[:30], path(0)[:30])}))
    model = trained(examples, 0)
    assert weights(model).isfinite().all()
    assert 0 <= training.evaluate(model, examples) <= 1


def test_tracks_too_sparse_to_train_on_are_refused():
    with pytest.raises(InputError, match="1 Hz or faster"):
        training.prepare(resampled(tracks_of(traffic()), 1 / 15, 0))


def test_another_kind_of_model_is_refused(areas):
    with pytest.raises(InputError, match="Linear is not a detector"):
        training.train(torch.nn.Linear(1, 1), training.prepare(areas["suburb"]))


def test_altering_changes_the_given_share_and_nothing_else(areas):
    tracks = areas["ring"]
    altered = with_anomalies(tracks, 0.25, seed=3)
    truth = scoring.true_labels(altered)
    assert np.bincount(truth).tolist() == [135, 9, 9, 9, 9, 9]
    for track, label in enumerate(truth):
        before, after = tracks.xy[tracks.span(track)], altered.xy[altered.span(track)]
        assert np.array_equal(before, after) == (label == 0)
        time = altered.time[altered.span(track)]
        assert (np.diff(time) > 0).all()
        if NAMES[label] == "long_stop":
            standing = altered.labels[altered.span(track)] == "long_stop"
            assert np.ptp(time[standing]) >= 25
            assert np.ptp(after[standing], axis=0).max() < 1


def test_scores_weigh_the_classes_as_the_paper_does():
    counts = np.diag([99.0, 10, 10, 10, 10, 5])
    counts[0, 1], counts[5, 0] = 1, 5
    normal = 2 * 0.9405 / (0.95 + 0.9405 + 0.005)
    acceleration, reverse = 2 * 0.01 / (0.01 + 0.0195), 2 * 0.005 / (0.01 + 0.005)
    score = scores.score(counts)
    assert score.macro_f1 == pytest.approx((normal + acceleration + 3 + reverse) / 6)
    assert score.false_alarms == pytest.approx(0.01)
    assert score.accuracy == pytest.approx(0.9855)
