import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from fedtrail.clustering import VAE, KMedoids
from fedtrail.clustering.network import PAPER, Recipe
from fedtrail.errors import InputError


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks_pass():
    check_estimator(VAE(2, epochs=2))


def test_it_fits_in_a_pipeline():
    points, truth = make_blobs(200, 30, centers=4, random_state=0)
    pipeline = make_pipeline(VAE(3, random_state=0), KMedoids(4, random_state=0))
    assert adjusted_rand_score(truth, pipeline.fit_predict(points)) == 1


def test_latents_keep_distances_and_decode():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 3)) * [100, 10, 1] @ rng.normal(size=(3, 20)) + 1e4
    model = VAE(4, random_state=0).fit(points)
    latents = model.transform(points)
    assert pdist(latents) * model.scale_ == pytest.approx(pdist(points), rel=0.1)
    assert np.std(model.inverse_transform(latents) - points) < 0.05 * np.std(points)


def test_training_learns_a_curve_that_no_projection_can():
    along = np.linspace(-1, 1, 256)
    points = np.column_stack([along, 1.5 * along**2])
    recipe = Recipe(keep_distances=0, rates=(1e-2, 1e-3))
    errors = []
    for epochs in 1, 150:
        model = VAE(1, beta=0, epochs=epochs, recipe=recipe, random_state=0).fit(points)
        errors.append(np.std(model.inverse_transform(model.transform(points)) - points))
    assert errors[1] < errors[0] / 5


def test_a_seed_repeats_and_leaves_torch_as_it_was():
    points, state = make_blobs(50, 5, random_state=0)[0], torch.get_rng_state()
    first, again, other = (
        VAE(2, epochs=3, random_state=s).fit_transform(points) for s in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()
    assert torch.equal(state, torch.get_rng_state())


def test_cross_entropy_needs_values_from_0_to_1():
    with pytest.raises(InputError, match="from 0 to 1"):
        VAE(recipe=PAPER).fit([[0.0], [2.0]])
