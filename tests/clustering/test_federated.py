import copy
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import settings as trials
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors.torch import load_file
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score

from fedtrail.clustering import cluster, federated
from fedtrail.clustering.privacy import form_groups, group_means, quantise, rotation
from fedtrail.clustering.regrouping import joined, regroup
from fedtrail.errors import InputError
from fedtrail.trajectories.projection import reproject
from tests.harness.clustering_task import SECRET, federate
from tests.harness.route_scenes import bend, city, crowded, junction, motorway


@pytest.fixture(scope="module")
def task():
    return federate(bend()[0], rounds=3)


def agreement(labels, tracks, truth):
    return adjusted_rand_score(truth, [labels[track] for track in tracks.ids])


@pytest.mark.parametrize("name", ["cross", "i5sim3"])
def test_group_means_cost_little_on_public_sets(cvrr, name):
    tracks, truth = cvrr(name)
    k = len(set(truth))
    alone = adjusted_rand_score(truth, cluster(tracks, k).labels)
    assert agreement(federate(tracks, rounds=3).labels(k), tracks, truth) > alone - 0.05


@pytest.mark.parametrize(("k", "min_group"), [(6, 5), (None, 5), (6, 1)])
def test_lanes_are_found_from_what_participants_send(task, k, min_group):
    assert agreement(task.labels(k, min_group), *bend()) > 0.97


def test_strays_send_no_group_that_would_take_a_lane_s_medoid():
    tracks, truth = crowded()
    labels = federate(tracks, rounds=3).labels(6)
    assert agreement(labels, tracks.take(np.flatnonzero(truth >= 0)), truth[truth >= 0]) > 0.97


@pytest.mark.parametrize("metres", [300, 300_000])
def test_areas_with_different_roads_and_origins_share_one_task(metres):
    (first, a), (second, b) = junction(), motorway()
    first = replace(first, origin=(13.0, 52.0))
    second = replace(second, xy=second.xy + metres, ids=tuple(f"m{i}" for i in second.ids))
    second = reproject(replace(second, origin=(13.0, 52.0)), (14.0, 53.0))
    labels = federate(first, second, rounds=3).labels(26)
    found = [labels[track] for track in first.ids + second.ids]
    assert adjusted_rand_score(np.r_[a, b + 16], found) > 0.8


def test_one_track_from_far_away_stays_out_of_the_update(task):
    tracks = bend()[0]
    tracks.xy[tracks.span(0)] += 1e7
    model = federated.build(task.settings)
    federated.train(model, federated.prepare(tracks, task.settings))
    assert model.moment.abs().max() < 10


@given(
    arrays(np.float64, (30, 2), elements=st.integers(-9, 9), fill=st.nothing()),
    arrays(np.int64, 30, elements=st.integers(0, 11), fill=st.nothing()),
    st.integers(2, 8),
)
def test_no_group_is_ever_smaller_than_asked(latents, vehicles, min_group):
    groups = form_groups(latents, vehicles, min_group)
    assert (groups.max() >= 0) == (len(set(vehicles)) >= min_group)
    for group in range(groups.max() + 1):
        assert len(set(vehicles[groups == group])) >= min_group


@trials(max_examples=15, deadline=None)
@given(
    arrays(np.float64, (30, 2), elements=st.integers(-9, 9), fill=st.nothing()),
    arrays(np.int64, 15, elements=st.integers(0, 14), fill=st.nothing()),
    st.integers(2, 6),
)
def test_regrouping_leaves_no_group_smaller_than_asked(rows, again, min_group):
    vehicles = np.r_[np.arange(15), again]
    groups = regroup(rows, vehicles, form_groups(rows, vehicles, min_group), min_group, price=0)
    for group in range(groups.max() + 1):
        assert len(set(vehicles[groups == group])) >= min_group


def test_four_vehicles_on_a_rare_route_borrow_a_fifth():
    rows = np.r_[np.linspace(0, 1, 12), 50, 51, 52, 53][:, None]
    vehicles = np.arange(16)
    groups = regroup(rows, vehicles, form_groups(rows, vehicles, 5), 5, price=1)
    assert (groups == groups[-1]).tolist() == [False] * 11 + [True] * 5


def test_the_groups_of_one_route_are_sent_as_one():
    rows, groups = np.repeat([0, 0.3, 9, 99], 5)[:, None], np.repeat([0, 1, 2, -1], 5)
    one, same, other, none = joined(rows, np.arange(20), groups, within=1)[::5]
    assert (one == same != other, none) == (True, -1)


def test_a_vehicle_counts_once_and_a_stray_not_at_all():
    latents = np.array([10.0] * 3 + [11, 12, 13, 14, 900])[:, None]
    vehicles = np.array([0, 0, 0, 1, 2, 3, 4, 5])
    groups = form_groups(latents, vehicles, 5)
    assert groups.tolist() == [0] * 7 + [-1]
    assert group_means(latents[:7], vehicles[:7], groups[:7]).tolist() == [[12]]


def test_five_vehicles_send_only_their_plain_mean(task):
    data = federated.prepare(bend()[0].take(range(5)), task.settings)
    means, sizes = federated.summarise(task.model, data, SECRET, 5)
    mean = federated.encode(task.model, data.features.own.mean(axis=0, keepdims=True))
    assert sizes.tolist() == [5]
    assert means == pytest.approx(mean @ rotation(SECRET, 16) * 1000, abs=1)


def test_four_vehicles_send_and_teach_nothing_but_get_labels(task):
    tracks, truth = bend()
    few = replace(tracks, vehicles=tuple(str(i % 4) for i in range(len(tracks))))
    data, model = federated.prepare(few, task.settings), copy.deepcopy(task.model)
    means, sizes = federated.summarise(model, data, SECRET, 5)
    assert (means.shape, means.dtype, sizes.shape) == ((0, 16), np.int16, (0,))
    federated.train(model, data)
    torch.testing.assert_close(model.state_dict(), task.model.state_dict(), rtol=0, atol=0)
    theirs = federated.summarise(model, task.members[0], SECRET, 5)[0]
    labels = federated.label(model, data, SECRET, theirs)
    assert (
        np.mean(
            [
                np.bincount(truth[labels == label]).max() / np.sum(labels == label)
                for label in set(labels)
            ]
        )
        > 0.97
    )


def test_the_secret_changes_the_values_and_keeps_the_distances(task):
    one, again, other = (
        federated.summarise(task.model, task.members[0], secret, 5)[0].astype(float)
        for secret in (SECRET, SECRET, bytes(32))
    )
    assert (one == again).all()
    assert np.sort(pdist(one)) == pytest.approx(np.sort(pdist(other)), abs=4)
    assert np.linalg.norm(one[:, None] - other, axis=2).min() > 500


def test_a_far_latent_is_drawn_in_without_wrapping_around():
    assert quantise(np.array([[3e9, -4e9], [1.0, 0]]), 32).tolist() == [[19200, -25600], [1000, 0]]


def test_a_round_depends_only_on_the_model_the_data_and_torchs_seed(task):
    states = []
    for seed, data in enumerate([task.members[0], pickle.loads(pickle.dumps(task.members[0]))] * 2):
        model = federated.build(json.loads(json.dumps(task.settings)))
        model.load_state_dict(task.model.state_dict())
        torch.manual_seed(seed // 2)
        federated.train(model, data)
        states.append(model.state_dict())
    torch.testing.assert_close(states[0], states[1], rtol=0, atol=0)
    assert not torch.equal(states[0]["vae.projection"], states[2]["vae.projection"])


def test_an_encoder_stored_by_release_0_2_0_gives_the_latents_that_it_gave_there(task):
    model = federated.build(task.settings)
    model.load_state_dict(load_file(Path(__file__).with_name("encoder-0.2.0.safetensors")))
    latents = federated.encode(model, np.linspace(-1, 1, 33)[None] / 4)
    assert latents[0, :3] == pytest.approx([-5.983898257, -6.157825990, -2.616210484])


def test_a_worse_model_scores_lower(task):
    model = copy.deepcopy(task.model)
    assert 0.99 < federated.evaluate(model, task.members[0]) <= 1
    model.vae.projection.data /= 2
    assert federated.evaluate(model, task.members[0]) < 0.6


def test_settings_do_not_depend_on_any_one_trip():
    tracks = replace(city()[0], origin=(121.4731, 31.2304))
    settings = federated.plan(tracks)
    assert settings["origin"] == [121, 31]
    assert all(value % max(4096, 8 * settings["unit"]) == 0 for value in settings["centre"])
    moved = tracks.xy.copy()
    moved[tracks.span(0)] += 90_000
    assert federated.plan(replace(tracks, xy=moved)) == settings
    assert federated.plan(tracks.take([0])) == federated.plan(tracks.take([1, 2]))


@pytest.mark.parametrize(
    "change",
    [{"version": 2}, {"unit": 0}, {"unit": float("nan")}, {"centre": [1]}, {"origin": [0, 91]},
     {"timed": "yes"}, {"code": "os.system"}],
)  # fmt: skip
def test_bad_settings_are_refused(task, change):
    with pytest.raises(InputError, match="settings cannot be used"):
        federated.build(task.settings | change)


@pytest.mark.parametrize(
    ("change", "message"), [({"time": None}, "no times"), ({"origin": (0.0, 0.0)}, "share a map")]
)
def test_tracks_that_do_not_fit_the_task_are_refused(task, change, message):
    with pytest.raises(InputError, match=message):
        federated.prepare(replace(bend()[0], **change), task.settings)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("version", 2, "format 2"),
        ("spread", np.nan, "damaged"),
        ("vae.mean.bias", np.inf, "damaged"),
    ],
)
def test_a_damaged_model_is_refused(task, name, value, message):
    model = copy.deepcopy(task.model)
    model.state_dict()[name].fill_(value)
    with pytest.raises(InputError, match=message):
        federated.summarise(model, task.members[0], SECRET, 5)


def test_a_short_secret_and_wrong_medoids_are_refused(task):
    with pytest.raises(InputError, match="must have 32"):
        federated.summarise(task.model, task.members[0], b"short", 5)
    with pytest.raises(InputError, match="rows of 16"):
        federated.label(task.model, task.members[0], SECRET, np.zeros((2, 3), np.int16))
