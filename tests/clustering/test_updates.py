"""In all that leaves an owner, a vehicle counts once and the terms' `min_group` holds."""

import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch

from fedtrail.clustering import federated
from fedtrail.fl.training.torch_trainer import tensors_of
from fedtrail.jobs.code import code_for
from fedtrail.protocol.terms import Policy
from tests.harness.clustering_task import SECRET, federate
from tests.harness.route_scenes import bend, city


@pytest.fixture(scope="module")
def task():
    return federate(city()[0], rounds=1)


@pytest.fixture(scope="module")
def trips():
    """Tracks that share no route, each of its own vehicle."""
    tracks, truth = city()
    return tracks.take(np.flatnonzero(truth < 0))


def repeated(tracks, times):
    """The first track driven this many times, and the others once."""
    return tracks.take(np.r_[np.zeros(times, int), 1 : len(tracks)])


def update_from(task, data, base=None):
    model = copy.deepcopy(base or task.model)
    torch.manual_seed(0)
    federated.train(model, data)
    return model


def sent_by(task, data):
    means, sizes = federated.summarise(task.model, data, SECRET, 5)
    score = federated.evaluate(task.model, data)
    return update_from(task, data).state_dict() | {"means": means, "sizes": sizes, "score": score}


def test_fifty_commutes_send_what_one_does(task, trips):
    once, often = (
        sent_by(task, federated.prepare(repeated(trips.take(range(5)), times), task.settings))
        for times in (1, 50)
    )
    torch.testing.assert_close(often, once)
    assert often["sizes"].tolist() == [5]


def test_a_commute_is_a_fifth_of_the_first_update_s_mean(task, trips):
    data = federated.prepare(repeated(trips.take(range(5)), 50), task.settings)
    update = update_from(task, data, federated.build(task.settings))
    assert update.mean.numpy() == pytest.approx(data.features.own[49:].mean(axis=0))


def test_vehicles_with_many_trips_do_not_outweigh_the_others(task):
    tracks, truth = bend()
    tracks = tracks.take(np.r_[np.flatnonzero(truth == 0), np.flatnonzero(truth == 5)])
    buses = tuple(f"bus {i % 5}" for i in range(80))
    data = federated.prepare(replace(tracks, vehicles=buses + tracks.ids[80:]), task.settings)
    theirs, others = data.features.own[:80].mean(axis=0), data.features.own[80:].mean(axis=0)
    way = theirs - others
    share = (update_from(task, data).mean.numpy() - others) @ way / (way @ way)
    assert share == pytest.approx(5 / 85, abs=0.015)


@pytest.mark.parametrize("name", ["moment", "spread"])
@pytest.mark.parametrize("vehicles", [5, 9, 14])
def test_second_moments_do_not_span_the_tracks(task, trips, name, vehicles):
    data = federated.prepare(trips.take(range(vehicles)), task.settings)
    update, own = update_from(task, data), data.features.own
    matrix = update.moment - torch.outer(update.mean, update.mean)
    axes = np.linalg.eigh((matrix if name == "moment" else update.spread).numpy())[1][:, -vehicles:]
    gaps = own[1:] - own[0]
    outside = np.linalg.norm(gaps - gaps @ axes @ axes.T, axis=1) / np.linalg.norm(gaps, axis=1)
    assert outside.min() > 0.005


def test_nothing_that_is_sent_depends_on_a_track_but_through_the_groups(task):
    data, rng = task.members[0], np.random.default_rng(0)
    noise = {n: rng.normal(size=getattr(data.features, n).shape) for n in ("own", "smooth")}
    other = replace(data, features=replace(data.features, **noise, spread=np.eye(33)))
    torch.testing.assert_close(sent_by(task, other), sent_by(task, data), rtol=0, atol=0)


def test_a_track_that_is_in_no_group_cannot_be_subtracted_from_the_update(task):
    tracks, truth = bend()
    tracks = tracks.take(np.flatnonzero(truth == 0)[:7])
    tracks.xy[tracks.span(6)] += 40
    data = federated.prepare(tracks, task.settings)
    assert federated.summarise(task.model, data, SECRET, 5)[1].tolist() == [6]
    mean = update_from(task, data).mean.numpy()
    assert mean == pytest.approx(data.features.own[:6].mean(axis=0))


def test_every_model_gets_the_same_groups(task):
    data, other = task.members[0], federate(bend()[0], rounds=1).model
    one, two = (np.sort(federated.summarise(m, data, SECRET, 5)[1]) for m in (task.model, other))
    assert one.tolist() == two.tolist()


def test_one_car_s_commutes_do_not_set_the_public_settings(trips):
    tracks = trips.take(range(7))
    tracks.xy[tracks.span(0)] = tracks.xy[tracks.span(0)] * 8 + 500_000
    assert federated.plan(repeated(tracks, 50)) == federated.plan(tracks)


def work_on(tracks, folder, policy):
    """What `fedtrail run participant` works with, for these terms."""
    points = {"vehicle_id": np.repeat(tracks.vehicles, np.diff(tracks.offsets)), "t": tracks.time}
    pl.DataFrame(points | {"x": tracks.xy[:, 0], "y": tracks.xy[:, 1]}).write_csv(folder / "a.csv")
    task = SimpleNamespace(terms=SimpleNamespace(policy=policy))
    return code_for(task.terms.policy, None).work(
        folder / "a.csv", task.terms.policy.settings, None
    )


@pytest.mark.parametrize(("vehicles", "sends"), [(9, False), (10, True)])
def test_the_terms_min_group_holds_for_updates_and_scores(task, tmp_path, caplog, vehicles, sends):
    policy = Policy(job="clustering", settings=task.settings, min_group=10)
    work, base = work_on(bend()[0].take(range(vehicles)), tmp_path, policy), tensors_of(task.model)
    update, samples = work.train(base, 0)
    assert any(not np.array_equal(update[name], base[name]) for name in base) == sends
    assert samples is None
    assert (work.evaluate(base, 0) > 0) == sends
    assert work.summarise(base, SECRET, 10)["sizes"].tolist() == [10] * sends
    assert ("9, where the task needs 10" in caplog.text) != sends


def test_the_terms_min_group_holds_for_the_settings(trips):
    blank = federated.plan(trips.take([0]))
    assert federated.plan(trips.take(range(9)), 10) == blank
    assert federated.plan(trips.take(range(10)), 10) != blank


def test_consent_to_per_track_latents_leaves_the_updates_in_groups(task, trips):
    data = federated.prepare(trips, task.settings, 1)
    assert federated.summarise(task.model, data, SECRET, 1)[1].tolist() == [1] * len(trips)
    usual = update_from(task, federated.prepare(trips, task.settings))
    torch.testing.assert_close(update_from(task, data).state_dict(), usual.state_dict())


@pytest.mark.parametrize("min_group", [2, 5])
@pytest.mark.parametrize("length", [0, 100])
def test_equal_or_parked_vehicles_give_a_usable_model(tracks_of, min_group, length):
    tracks = tracks_of(*[[(0, 0), (length, 0)]] * min_group)
    task = federate(tracks, participants=1, rounds=2, min_group=min_group)
    assert set(task.labels(None, min_group).values()) == {0}
