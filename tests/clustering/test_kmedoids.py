import subprocess
import sys
import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from fedtrail.clustering import KMedoids, search
from fedtrail.errors import InputError


def blobs(count, centres, size, apart=4.0, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(centres, size=count)
    return apart * rng.normal(size=(centres, size))[truth] + rng.normal(size=(count, size)), truth


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [KMedoids(), KMedoids(3, method="alternate", n_init=3)])
def test_scikit_learn_checks_pass(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize("method", ["auto", "alternate"])
def test_small_weighted_problem_is_solved_exactly(method):
    points, _ = blobs(14, 3, 2)
    weights = np.random.default_rng(1).integers(1, 30, 14)
    table = cdist(points, points)
    best = min(combinations(range(14), 3), key=lambda m: weights @ table[:, m].min(axis=1))
    model = KMedoids(3, method=method, n_init=40, random_state=0).fit(points, sample_weight=weights)
    assert sorted(model.medoid_indices_) == list(best)
    assert model.inertia_ == pytest.approx(weights @ table[:, best].min(axis=1))


@pytest.mark.parametrize(("centres", "size", "apart"), [(20, 40, 2), (5, 40, 1), (20, 3, 2)])
@pytest.mark.parametrize("weighted", [False, True])
def test_search_without_a_matrix_matches_fasterpam(centres, size, apart, weighted):
    points, _ = blobs(2700, centres, size, apart)
    weights = np.random.default_rng(2).lognormal(size=len(points)) if weighted else None
    fast = KMedoids(12, random_state=0).fit(points, sample_weight=weights)
    slow = KMedoids(12, method="fasterpam", random_state=0).fit(points, sample_weight=weights)
    assert fast.inertia_ < 1.01 * slow.inertia_
    table = cdist(points, points[fast.medoid_indices_])
    assert (fast.labels_ == table.argmin(axis=1)).all()
    assert (fast.predict(points) == fast.labels_).all()
    assert fast.inertia_ == pytest.approx(np.sum(table.min(axis=1) * (weights if weighted else 1)))


def test_many_points_need_little_memory_and_a_remote_few_are_found():
    points, truth = blobs(70_000, 4, 6, apart=10)
    points[:3] += 1e6
    truth[:3] = 4
    tracemalloc.start()
    model = KMedoids(5, random_state=0).fit(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert np.bincount(model.labels_).min() == 3


@pytest.mark.parametrize("count", [300, 3000])
@pytest.mark.parametrize(("scale", "shift", "gap"), [(1e-30, 0, 0), (1e30, 0, 0), (1, 1e9, 1e5)])
def test_scale_and_offset_do_not_matter(count, scale, shift, gap):
    points, truth = blobs(count, 6, 5, apart=10)
    points = scale * (points + shift + gap * (truth[:, None] % 2))
    assert adjusted_rand_score(truth, KMedoids(6, random_state=0).fit_predict(points)) == 1


@pytest.mark.parametrize("count", [200, 3000])
def test_one_cluster_has_the_exact_medoid(count):
    points, _ = blobs(count, 1, 8)
    best = cdist(points, points).sum(axis=0).argmin()
    assert KMedoids(1).fit(points).medoid_indices_.tolist() == [best]


def test_order_and_repeats_do_not_matter():
    points, _ = blobs(2700, 3, 2, apart=1)
    weights = np.random.default_rng(0).integers(1, 3, len(points))
    repeated = np.repeat(points, weights, axis=0)[::-1]
    one = KMedoids(7, random_state=4).fit(points, sample_weight=weights)
    assert (
        one.cluster_centers_ == KMedoids(7, random_state=4).fit(repeated).cluster_centers_
    ).all()


def test_every_point_is_a_medoid_when_k_is_n():
    model = KMedoids(5).fit(blobs(5, 2, 2)[0])
    assert sorted(model.labels_) == [0, 1, 2, 3, 4]
    assert model.inertia_ == 0


def test_too_few_distinct_points_warn():
    with pytest.warns(ConvergenceWarning, match="Only 2 points are distinct"):
        model = KMedoids(3).fit([[0.0], [-0.0], [5], [5], [0]])
    assert adjusted_rand_score(model.labels_, [0, 0, 1, 1, 0]) == 1
    assert len(set(model.medoid_indices_)) == 3


@pytest.mark.parametrize(
    ("model", "points", "weights", "message"),
    [
        (KMedoids(3), [[0], [1]], None, "fewer clusters"),
        (KMedoids(2), [[0], [1]], [1, 0], "fewer clusters"),
        (KMedoids(1), [[0], [np.nan]], None, "NaN"),
        (KMedoids(1), [[0], [1]], [1, -1], "Negative"),
        (KMedoids(0), [[0], [1]], None, "n_clusters"),
        (KMedoids(1, method="pam"), [[0], [1]], None, "Use auto"),
    ],
)
def test_bad_input_is_refused(model, points, weights, message):
    with pytest.raises(ValueError, match=message):
        model.fit(points, sample_weight=weights)


def test_a_matrix_too_large_is_refused_before_it_is_built():
    with pytest.raises(InputError, match="too many for a matrix"):
        KMedoids(2, method="alternate").fit(np.arange(20_001.0)[:, None])


def test_a_draw_stands_for_the_whole_weight():
    rng = np.random.default_rng(0)
    weights = rng.lognormal(0, 2, 20_000)
    drawn, shares = search._draw(weights, rng.random(20_000), 2000, rng)
    assert weights.argmax() in drawn
    assert shares.sum() == pytest.approx(weights.sum(), rel=0.03)


def test_importing_the_estimator_leaves_torch_alone():
    program = "import sys; from fedtrail.clustering import KMedoids; exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
