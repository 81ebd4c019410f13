"""Rosters that move, and lists that close early. The ledger must agree at every attempt."""

from dataclasses import replace

import pytest

from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Role
from fedtrail.protocol.terms import Area
from tests.audit.readers import read_everything
from tests.contracts.world import ANN, BOB, CY, HUB, NORTH, SOUTH, STEP, World
from tests.harness.statements import with_body

pytestmark = pytest.mark.xdist_group("rosters")

PAIR = (Area(NORTH, (ANN, BOB)),)


@pytest.fixture(scope="module")
def world(node):
    world = World(node.url)
    world.others = [world.admit(Role.PARTICIPANT) for _ in range(4)]
    yield world
    read_everything(world.chain.sync())


def finish_round(world):
    """Play the round to its end, and return who had sent an update."""
    round_ = world.task.round
    world.send(world.until(Kind.SIGN_OFF))
    return [member for listed in round_.inputs for member in listed]


def test_newcomer_counts_from_the_round_after_it_joins(world):
    world.start(areas=PAIR, rounds=3)
    assert world.refusal(replace(world.addition(CY), author=ANN)).rule == "wrong_author"
    assert world.refusal(world.addition(HUB)).rule == "lacks_role"
    assert world.refusal(world.addition(BOB)).rule == "already_joined"
    assert world.refusal(world.send(world.addition(CY))).rule == "wrong_terms"
    assert finish_round(world) == [ANN, BOB]
    world.send(world.returning(CY))
    assert world.refusal(world.update(CY)).rule == "not_joined"
    assert finish_round(world) == [ANN, BOB]
    assert finish_round(world) == [ANN, BOB, CY]


def test_leaver_owes_this_round_and_no_later_one_and_nobody_can_bring_it_back(world):
    world.start(areas=PAIR, rounds=3)
    consent, departure = world.joining(3), world.send(world.departure(BOB))
    assert world.refusal(consent).rule == "stale_revision"
    assert finish_round(world) == [ANN, BOB]
    assert world.refusal(world.update(BOB)).rule == "not_joined"
    world.send(world.returning(BOB))
    assert world.refusal(departure).rule == "stale_revision"
    assert (finish_round(world), finish_round(world)) == ([ANN], [ANN, BOB])


def test_suspended_member_delays_nobody_until_it_consents_to_the_new_terms(world):
    world.start(areas=PAIR, rounds=3)
    old_terms = world.task.terms_hash
    assert world.refusal(world.addition(CY, suspended=(BOB, BOB))).rule == "not_joined"
    world.send(world.addition(CY, suspended=(BOB,)))
    assert finish_round(world) == [ANN, BOB]
    assert world.refusal(replace(world.returning(BOB), context=old_terms)).rule == "wrong_terms"
    world.send(world.returning(BOB))
    assert (finish_round(world), finish_round(world)) == ([ANN], [ANN, BOB])


def test_list_closes_a_grace_after_enough_and_never_with_half_or_fewer(world):
    late, *_ = world.others
    task = world.start(areas=(Area(NORTH, (ANN, BOB, CY, late), enough=1),), grace=100)
    for member in ANN, BOB:
        world.send(world.update(member))
    assert task.list_closes_at(0) == task.deadline
    world.send(world.update(CY))
    assert world.refusal(world.fusion(0)).rule == "too_early"
    world.wait(137)
    assert world.refusal(world.update(late)).rule == "late"
    world.send(world.fusion(0))


def test_enough_counts_whole_cohorts_and_the_rest_join_the_last(world):
    members = (ANN, BOB, CY, *world.others)  # Cohorts of three and four.
    task = world.start(areas=(Area(NORTH, members, enough=4),), cohort=3, grace=100)
    for member in members[1:-1]:
        world.send(world.update(member))
    assert task.list_closes_at(0) == task.deadline
    world.send(world.update(members[-1]))
    world.wait(137)
    assert world.refusal(world.update(ANN)).rule == "late"


def test_together_an_area_waits_for_every_list_and_gains_the_time(world):
    world.start(areas=(Area(NORTH, (ANN,)), Area(SOUTH, (BOB,))), together=True)
    world.send(world.update(ANN))
    assert world.refusal(world.fusion(0)).rule == "too_early"
    world.wait(int(1.5 * STEP))
    # A server that has missed an update would cap the samples wrongly, and be blamed.
    assert world.refusal(with_body(world.fusion(0), listed=0)).rule == "verdict_count"
    world.send(world.fusion(0))
