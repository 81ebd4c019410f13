import json
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from typing import get_args

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.metrics import adjusted_rand_score

from fedtrail.clustering import cluster, parts, sweep
from fedtrail.clustering.methods import Clusterer, Reducer
from fedtrail.clustering.results import assess
from fedtrail.errors import InputError
from fedtrail.trajectories.export import check_output
from fedtrail.trajectories.projection import to_degrees
from tests.harness.route_scenes import SCENES, bend, crowded, drive, speeds, turned


@pytest.fixture(scope="module")
def three_roads():
    routes = [[(0, 0), (900, 0)], [(900, 300), (0, 300)], [(400, -500), (400, 600)]]
    return drive(routes, [30, 20, 10], seed=0, speed=10, step=5, wander=3, jitter=1)


def test_public_sets_are_clustered_as_labelled(cvrr):
    sets = [cvrr(name) for name in ("cross", "i5", "labomni", "i5sim3")]
    scores = [adjusted_rand_score(y, cluster(tracks, len(set(y))).labels) for tracks, y in sets]
    assert min(scores) > 0.85
    assert np.mean(scores) > 0.95


@pytest.mark.parametrize("scene", SCENES)
def test_synthetic_scenes_are_clustered_as_driven(scene):
    tracks, truth = SCENES[scene](seed=7)
    labels = cluster(tracks, truth.max() + 1).labels
    assert adjusted_rand_score(truth[truth >= 0], labels[truth >= 0]) > 0.9


def test_strays_do_not_hide_the_lanes_when_k_is_chosen():
    tracks, truth = crowded(seed=8)
    labels = cluster(tracks, reducer="none").labels
    assert adjusted_rand_score(truth[truth >= 0], labels[truth >= 0]) > 0.98


@pytest.mark.parametrize("k", [3, None])
def test_a_lone_track_far_from_two_routes_gets_its_own_cluster(k):
    routes = [[(0, 0), (900, 0)], [(900, 30), (0, 30)], [(900, 800), (0, 500)]]
    tracks, truth = drive(routes, [11, 10, 1], seed=0, speed=10, step=1, wander=1, jitter=0.3)
    assert cluster(tracks, k).labels.tolist() == truth.tolist()


def test_heading_unit_and_origin_do_not_matter():
    tracks, _ = bend()
    moved = replace(tracks, xy=turned(tracks.xy, 123) * 3.28 + (6e6, 2e6))
    assert (cluster(moved, 6).labels == cluster(tracks, 6).labels).all()


def test_speed_parts_tracks_only_after_lanes_have():
    tracks, truth = speeds()
    assert adjusted_rand_score(truth % 3, cluster(tracks, 3).labels) > 0.97


def test_k_counts_lanes_that_are_small_beside_the_roads():
    roads = [turned([(0, 9 + 3.6 * lane), (150, 9 + 3.6 * lane)], 90 * arm)
             for arm in range(4) for lane in range(2)]  # fmt: skip
    tracks, truth = drive(roads, [25] * 8, seed=42, speed=10, step=0.5, wander=0.3, jitter=0.3)
    assert adjusted_rand_score(truth, cluster(tracks, reducer="none").labels) == 1


def test_k_is_chosen_the_same_on_an_executor(three_roads):
    tracks, truth = three_roads
    assert (cluster(tracks).labels == truth).all()  # Clusters are numbered by size.
    with ThreadPoolExecutor(2) as executor:
        assert (cluster(tracks, executor=executor).labels == truth).all()


def test_sweep_matches_scikit_learn_and_other_processes():
    points = np.random.default_rng(0).normal(size=(120, 3))
    trials = sweep(points, [1, 2, 40, 120])
    assert [trial.indices["silhouette"] is None for trial in trials] == [True, False, False, True]
    for trial in trials[1:3]:
        for name, value in trial.indices.items():
            assert value == pytest.approx(getattr(metrics, f"{name}_score")(points, trial.labels))
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        spread = sweep(points, [1, 2, 40, 120], executor=executor)
    assert [t.labels.tolist() for t in spread] == [t.labels.tolist() for t in trials]


@pytest.mark.parametrize(
    "part",
    [{"reducer": name} for name in get_args(Reducer)]
    + [{"reducer": "pca", "clusterer": name} for name in get_args(Clusterer)],
    ids=lambda part: "-".join(part.values()),
)
def test_every_part_finds_three_plain_roads(three_roads, part):
    tracks, truth = three_roads
    assert adjusted_rand_score(truth, cluster(tracks, 3, **part).labels) == 1


def test_paper_preset_finds_three_plain_roads(three_roads, monkeypatch):
    monkeypatch.setattr(parts, "_PAPER_EPOCHS", 20)
    tracks, truth = three_roads
    assert adjusted_rand_score(truth, cluster(tracks, 3, preset="paper").labels) > 0.9


def test_single_points_and_standing_vehicles_go_by_place(tracks_of):
    tracks = tracks_of(
        [(0, 0)], [(1, 1)] * 4, [(0, 1), (2, 0)], [(900, 0)], [(901, 0), (903, 1)]
    )  # fmt: skip
    assert cluster(tracks, 2).labels.tolist() == [0, 0, 0, 1, 1]
    assert cluster(tracks_of([(0, 0)], [(1, 0)], [(90, 0)]), 2).labels.tolist() == [0, 0, 1]


def test_copies_stay_together_and_bound_k(tracks_of):
    a, b, c = ([(0, y), (50, y), (100, y)] for y in (0, 10, 500))
    tracks = tracks_of(a, b, a, c, b, a)
    assert cluster(tracks, 3).labels.tolist() == [0, 1, 0, 2, 1, 0]
    assert cluster(tracks, 2).labels.tolist() == [0, 0, 0, 1, 0, 0]
    with pytest.raises(InputError, match="only 3 of the 6 tracks are different"):
        cluster(tracks, 4)


@pytest.mark.parametrize(("copies", "k"), [(1, None), (1, 1), (4, None)])
def test_one_route_is_one_cluster_without_indices(tracks_of, copies, k):
    found = cluster(tracks_of(*[[(0, 0), (9, 9)]] * copies), k)
    assert found.labels.tolist() == [0] * copies
    assert set(found.indices.values()) == {None}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "K is 0"),
        ({"k": 2.5}, "whole number"),
        ({"k": 61}, "at most 60"),
        ({"seed": -1}, "seed"),
        ({"reducer": "umap"}, "not a reducer. Use one of vae"),
    ],
)
def test_bad_options_are_refused(three_roads, options, message):
    with pytest.raises(InputError, match=message):
        cluster(three_roads[0], **options)


def test_a_parked_vehicle_does_not_represent_a_cluster(tracks_of):
    spokes = [turned([(-50, 0), (50, 0)], angle) for angle in (0, 90, 180, 270)]
    found = assess(tracks_of([(0, 0)], *spokes), [1] * 5)
    assert found.representatives[0] == -1
    assert found.representatives[1] > 0


def test_command_writes_labels_routes_and_a_page(cli, tmp_path, three_roads):
    tracks, truth = three_roads
    degrees = to_degrees(tracks.xy, (13.4, 52.5))
    ids = [f"00{track}" for track in tracks.ids]
    rows = {"track_id": np.repeat(ids, np.diff(tracks.offsets)), "time": tracks.time}
    pl.DataFrame(rows | {"lon": degrees[:, 0], "lat": degrees[:, 1]}).write_csv(tmp_path / "in.csv")
    done = cli("cluster", "in.csv", "--out", "k.csv", "--report", "k.html", "--json", cwd=tmp_path)
    labels = pl.read_csv(tmp_path / "k.csv", schema_overrides={"track_id": pl.String})
    assert labels.columns == ["track_id", "cluster", "stray"]
    assert dict(labels.drop("stray").rows()) == dict(zip(ids, truth, strict=True))
    assert json.loads(done.stdout)["silhouette"] > 0.9
    routes = json.loads((tmp_path / "k.routes.geojson").read_text())["features"]
    assert [route["properties"]["tracks"] for route in routes] == [30, 20, 10]
    typical = tracks.span(ids.index(routes[2]["properties"]["track_id"]))
    assert np.allclose(routes[2]["geometry"]["coordinates"], degrees[typical], rtol=0, atol=1e-6)
    assert "Cluster 2" in (tmp_path / "k.html").read_text()


def test_labels_may_replace_earlier_labels(tmp_path, three_roads):
    assess(*three_roads).write(tmp_path / "k.csv")
    assert (tmp_path / "k.csv").read_text().startswith("track_id,cluster,stray\n0,")
    check_output(tmp_path / "k.csv", tmp_path / "in.csv")


def test_labels_named_geojson_carry_each_track_s_path(tmp_path, tracks_of):
    paths = [[0, 0], [90, 0]], [[0, 1], [90, 1]], [[0, 70], [0, 20]]
    cluster(tracks_of(*paths), 2).write(tmp_path / "k.geojson")
    features = json.loads((tmp_path / "k.geojson").read_text())["features"]
    assert [feature["properties"]["cluster"] for feature in features] == [0, 0, 1]
    assert tuple(feature["geometry"]["coordinates"] for feature in features) == paths


@pytest.mark.parametrize(
    ("outputs", "message"),
    [(["--out", "in.csv"], "overwrite"), (["--out", "a", "--report", "a"], "same file")],
)
def test_command_overwrites_neither_input_nor_its_own_output(cli, tmp_path, outputs, message):
    (tmp_path / "in.csv").write_text("track_id,x,y\na,0,0\n")
    assert message in cli("cluster", "in.csv", *outputs, cwd=tmp_path, status=2).stderr
    assert (tmp_path / "in.csv").read_text() == "track_id,x,y\na,0,0\n"
