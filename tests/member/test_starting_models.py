"""`task open --from`."""

import pytest

from fedtrail.errors import FedtrailError, InputError
from fedtrail.exchange.publishing import Listing, publish_model, publish_path, recall
from fedtrail.member.tasks import open_from_file
from fedtrail.protocol.bodies import Notice
from tests.toy import played

TERMS = """
global_server = "global-server"
auditors = ["auditor"]
areas.north = { server = "north/server", participants = ["north/1"] }
"""


@pytest.fixture
def simulation(consortium):
    return played(consortium, sizes=(1,), rounds=1)


@pytest.fixture
def start(simulation, tmp_path):
    (terms := tmp_path / "terms.toml").write_text(TERMS)
    return lambda model: open_from_file(simulation.issuer.actor, terms, start=model)


def test_task_starts_from_a_tasks_model_or_a_release_and_names_it_as_parent(simulation, start):
    model = simulation.task.model
    release = publish_model(simulation.issuer.actor, model, Listing(name="best"))
    for name, parent in ("task:1", model), ("best", release.record):
        task = start(name)
        assert (task.first_model.digest, task.terms.policy.parents) == (
            model.digest,
            (parent.index,),
        )


def test_recalled_release_and_one_that_is_no_model_start_nothing(simulation, start, tmp_path):
    issuer = simulation.issuer.actor
    recall(
        issuer,
        publish_model(issuer, simulation.task.model, Listing(name="bad")),
        Notice(reason="poisoned"),
    )
    with pytest.raises(FedtrailError, match="poisoned"):
        start("bad")
    (notes := tmp_path / "notes.txt").write_text("not a model")
    publish_path(issuer, notes, Listing(name="notes"))
    with pytest.raises(InputError, match="notes is not a safetensors file"):
        start("notes")
    assert list(issuer.chain.sync().tasks) == [1]
