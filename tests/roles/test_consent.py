import pytest

from fedtrail.errors import FedtrailError, InputError
from fedtrail.protocol.bodies import (
    Opening,
)
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Role
from fedtrail.protocol.terms import RULES, Area, Policy, Terms
from fedtrail.protocol.violations import Violation
from fedtrail.roles.consent import join_task
from fedtrail.roles.issuer import cancel_task


@pytest.fixture
def opened(consortium):
    """Opens a task that ann serves and trains in, and gives ann and the task."""
    ann = consortium.admit("ann", Role(sum(Role)))

    def open_(clustering=False, **policy):
        me = ann.member.id
        areas, policy = (Area(me, (me,)),), Policy(**policy)
        terms = Terms(global_server=me, areas=areas, rounds=1, clustering=clustering, policy=policy)
        ann.send(ann.statement(Kind.OPEN, task=1, body=Opening(terms)))
        return ann, ann.ledger.task(1)

    return open_


def test_groups_of_under_five_need_the_participants_explicit_consent(opened):
    ann, task = opened(clustering=True, min_group=4)
    with pytest.raises(InputError, match="--allow-small-groups"):
        join_task(ann, task)
    assert not task.joined
    join_task(ann, task, small_groups=True)
    assert len(task.joined) == 3


@pytest.mark.parametrize(
    ("policy", "cause"),
    [({"auditors": (99,)}, "not usable"), ({"rules": RULES | {"fusion": 99}}, "Upgrade")],
)
def test_nobody_joins_under_terms_that_it_cannot_follow(opened, policy, cause):
    ann, task = opened(**policy)
    with pytest.raises(FedtrailError, match=cause):
        join_task(ann, task)
    assert not task.joined


def test_joining_twice_adds_nothing_and_the_contract_would_refuse_it(opened):
    ann, task = opened()
    join_task(ann, task)
    before = ann.ledger.checkpoint
    join_task(ann, task)
    assert ann.chain.sync().checkpoint == before
    with pytest.raises(Violation, match="already joined"):
        ann.send(task.joined[0])


def test_outsider_and_latecomer_are_told_why_they_cannot_join(opened, consortium):
    ann, task = opened()
    with pytest.raises(InputError, match="does not name operator"):
        join_task(consortium.operator, task)
    cancel_task(ann, task)
    with pytest.raises(FedtrailError, match="it is cancelled"):
        join_task(ann, task)
