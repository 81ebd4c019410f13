"""A key that nothing can be sealed to is its owner's fault, and not that of those who wait."""

import pytest

from fedtrail.errors import FedtrailError
from fedtrail.member.status import status
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.roles.actor import Actor
from fedtrail.roles.issuer import cancel_task
from fedtrail.roles.loop import advance
from fedtrail.simulation.plan import start_simulation
from tests.audit.tampering import blamed
from tests.harness.statements import with_body
from tests.toy import audited, played, toy_plan

LOW_ORDER = [bytes(32), b"\1" + bytes(31)]


@pytest.mark.parametrize("key", LOW_ORDER, ids=["zero", "one"])
@pytest.mark.parametrize(
    ("purpose", "owner"),
    [(Purpose.AREA_MODELS, "global-server"), (Purpose.UPDATES, "north/server")],
)
def test_status_log_and_audit_name_the_keys_owner(consortium, monkeypatch, purpose, owner, key):
    send = Actor.send

    def spoiled(actor, statement):
        if statement.kind is Kind.CHANNEL and statement.body.purpose == purpose:
            statement = with_body(statement, public_key=key)
        return send(actor, statement)

    monkeypatch.setattr(Actor, "send", spoiled)
    simulation = start_simulation(consortium, toy_plan(sizes=(1,)))
    with pytest.raises(FedtrailError, match=f"the key that {owner} shared is not usable"):
        for role in (*simulation.participants, *simulation.others):
            advance(role, simulation.task)
    (wait,) = status(simulation.task, consortium.chain.now())["waiting"]
    assert wait["members"] == [owner]
    cancel_task(simulation.issuer.actor, simulation.task)
    assert blamed(audited(simulation)) == [("wrong_wrap", owner, None)]


def test_declared_group_sizes_are_attested(consortium):
    simulation = played(consortium, sizes=(2,), rounds=1, clustering=True)
    assert audited(simulation).attested["group sizes"] == 2
