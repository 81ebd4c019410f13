import pytest
from safetensors.torch import save_file

from fedtrail.detection import models, training
from fedtrail.fl.training.seeding import seeded
from fedtrail.trajectories.traffic import demo_areas


@pytest.fixture(scope="session")
def areas():
    return demo_areas()


@pytest.fixture(scope="session")
def detector(areas):
    """Trained on simulated traffic alone."""
    examples = [training.prepare(areas[name]) for name in ("ring", "town")]
    with seeded(0, threads=1):
        model = models.build()
        for round_ in range(10):
            training.train(model, examples[round_ % 2], steps=400)
    return model


@pytest.fixture(scope="session")
def model_file(detector, tmp_path_factory):
    path = tmp_path_factory.mktemp("detector") / "model.safetensors"
    save_file(detector.state_dict(), path)
    return path
