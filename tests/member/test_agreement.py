"""What `task join` tells a member before it consents."""

import pytest

from fedtrail.member.agreement import agreement_lines
from fedtrail.protocol.terms import Policy, weighting
from fedtrail.roles.positions import positions_of
from tests.toy import played

SIZES = (3, 1)


def told(simulation, name):
    task, ledger = simulation.task, simulation.auditor.ledger
    positions = positions_of(task, ledger.members.find(name).id)
    return "\n".join(agreement_lines(ledger, task, positions))


@pytest.mark.parametrize(
    "policy",
    [{}, {"across_areas": "mean"}, weighting(target=True, delta=0.2)],
    ids=["FedAvg", "equal areas", "a target"],
)
def test_weight_that_a_member_is_told_is_the_weight_that_it_gets(consortium, policy):
    simulation = played(consortium, sizes=SIZES, rounds=1, policy=Policy(**policy))
    round_ = simulation.task.round
    for area, name in enumerate(["north/1", "south/1"]):
        weight = round_.area_models[area].verdicts[0].weight * round_.result.verdicts[area].weight
        assert f"your update will be {weight:.1%} of a round's step" in told(simulation, name)


def test_member_is_told_its_readers_the_cap_and_the_first_models_origin(consortium):
    simulation = played(consortium, sizes=SIZES, rounds=1, policy=Policy(within_areas="samples"))
    text = told(simulation, "north/1")
    assert "can be read by: auditor, north/server." in text
    assert "over 4 times the median number of samples" in text
    assert "names no parent" in text
    assert "Your weight" not in told(simulation, "north/server")
