from types import SimpleNamespace

import pytest

from fedtrail.protocol.members import Role
from fedtrail.protocol.rosters import Roster
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.terms import Area, Policy, Terms, weighting
from fedtrail.roles.positions import Position, partners_of, positions_of, readers_of, roles_of

ISSUER, GLOBAL, AUDITOR = 1, 2, 3
AREAS = (Area(10, (11, 12, 13)), Area(20, (21, 22)), Area(30, (30,)))
EVERYONE = {ISSUER, GLOBAL, AUDITOR, 10, 11, 12, 13, 20, 21, 22, 30}


def task_of(areas=AREAS, **policy):
    policy = Policy(auditors=(AUDITOR,), **policy | weighting(False, policy.get("delta")))
    terms = Terms(global_server=GLOBAL, areas=areas, rounds=1, policy=policy)
    return Task(SimpleNamespace(author=ISSUER), terms, None, None, Roster.of(terms), b"", 0)


def test_a_member_has_a_place_for_each_role_and_serves_those_it_has_joined():
    task = task_of()
    assert positions_of(task, 30) == [
        Position(3, Role.AREA_SERVER, 2),
        Position(9, Role.PARTICIPANT, 2),
    ]
    task.joined[9] = None
    assert roles_of(task, 30) == Role.AREA_SERVER | Role.PARTICIPANT
    assert roles_of(task, 30, joined=True) == Role.PARTICIPANT
    assert roles_of(task, ISSUER, joined=True) == Role.ISSUER


@pytest.mark.parametrize(
    ("member", "policy", "readers"),
    [
        (11, {}, {10, AUDITOR}),
        (21, {}, {20, AUDITOR, GLOBAL, ISSUER}),
        (11, {"area_quorum": 0}, {10, AUDITOR, GLOBAL, ISSUER}),
        (11, {"area_quorum": 0, "global_quorum": 0}, EVERYONE),
        (21, {"global_quorum": 0}, EVERYONE),
        (21, {"global_quorum": 0, "delta": 0.5}, {20, AUDITOR, GLOBAL, ISSUER}),
        (11, {"area_quorum": 0, "delta": 0}, EVERYONE),
        (21, {"delta": 1}, EVERYONE),
        (21, {"delta": 1, "global_quorum": 1}, {20, AUDITOR, GLOBAL, ISSUER}),
        (10, {}, {AUDITOR, GLOBAL, ISSUER}),
        (GLOBAL, {}, EVERYONE),
    ],
)
def test_whoever_reads_a_fusion_that_may_have_one_input_reads_that_input(member, policy, readers):
    task = task_of(**policy)
    assert readers_of(task, *positions_of(task, member)) == readers


def test_a_member_needs_the_nodes_of_those_it_exchanges_models_with():
    task = task_of()
    assert partners_of(task, 21) == {20, GLOBAL, ISSUER}
    assert partners_of(task, 20) == {21, 22, GLOBAL, ISSUER}
    assert partners_of(task, GLOBAL) == {10, 20, 30, ISSUER}
