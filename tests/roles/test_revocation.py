import pytest

from fedtrail.protocol.reader import NoKey
from fedtrail.protocol.tasks import Phase
from fedtrail.protocol.verdicts import Reason
from fedtrail.protocol.violations import Violation
from fedtrail.roles import operator
from fedtrail.roles.loop import advance
from fedtrail.simulation.in_process import run_in_this_process
from fedtrail.simulation.plan import start_simulation
from tests.toy import audited, toy_plan


def test_a_revoked_member_cannot_submit_or_read_on_and_its_old_records_verify(consortium):
    simulation = start_simulation(consortium, toy_plan(sizes=(2, 2), rounds=3))
    task, leaver = simulation.task, simulation.participants[0]
    while len(task.rounds) < 2:
        for role in (*simulation.participants, *simulation.others):
            advance(role, task)
    operator.revoke(consortium.operator, leaver.actor.member)

    with pytest.raises(Violation, match="is revoked"):
        leaver.step(task)
    simulation.participants.remove(leaver)
    run_in_this_process(simulation)  # The deadlines are a week: nobody waits for a revoked member.

    assert task.phase is Phase.EXHAUSTED
    first, *later = task.rounds
    assert leaver.actor.reader.tensors(first.result)["steps"] == 1
    for round_ in later:
        assert round_.result.channel != first.result.channel
        with pytest.raises(NoKey):
            leaver.actor.reader.tensors(round_.result)
    old = first.inputs[0][leaver.actor.member.id]
    verdict = first.area_models[0].verdicts[0]
    assert (verdict.record, verdict.reason) == (old.index, Reason.ACCEPTED)
    audit = audited(simulation)
    assert (audit.verdict, audit.as_json()["fusions_recomputed"]) == ("pass", 9)
