import pytest

from fedtrail.protocol.terms import Policy
from tests.harness.poisoning import trial


@pytest.fixture(scope="module")
def run(anvil, kubo_node):
    return lambda attack, bad, **terms: trial(anvil.url, kubo_node, Policy(**terms), attack, bad, 5)


def test_bound_saves_a_model_that_a_thousandfold_step_would_ruin(run):
    honest, attack = run(None, set()).points, "step × 1,000"
    for bad in ({0}, {3, 4, 5}):
        outcome = run(attack, bad)
        assert (outcome.points > honest - 2, outcome.honest_rejected) == (True, 0)
    assert run(attack, {0}, bound=None).points < honest - 20


def test_lowered_variance_costs_nothing_and_would_ruin_the_model_if_unlisted(run, monkeypatch):
    honest, outcome = run(None, set()).points, run("lowered variance", {4})
    assert (outcome.points > honest - 2, outcome.is_named) == (True, True)
    monkeypatch.setattr("fedtrail.roles.issuer._VARIANCES", ())
    with pytest.warns(RuntimeWarning, match="invalid value"):
        assert run("lowered variance", {4}).points == 0
