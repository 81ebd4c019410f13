"""`fedtrail run auditor --task`, with a node of its own."""

from contextlib import closing

from fedtrail.devnet.kubo import throwaway_kubo
from fedtrail.ipfs.kubo import Kubo
from fedtrail.protocol.cids import cid_text
from tests.member.calls import CODE, ledger_of, open_pair, pair_terms, start_pair


def test_auditor_of_one_task_answers_for_its_ancestors_content_too(operator, kubo_node):
    first = open_pair(operator)
    for role in start_pair(operator, "--task", first):
        role.finish()
    terms = pair_terms(operator)
    operator.run("operator", "task", "open", terms, "--code", CODE, "--from", f"task:{first}")
    operator.run("operator", "task", "cancel", 2, "--yes")
    records = [record for record in ledger_of(operator).records.values() if record.cid]
    lost = next(record for record in records if record.task == 1)
    with (
        throwaway_kubo() as node,
        closing(Kubo(kubo_node.url, kubo_node.token)) as authors,
        closing(Kubo(node.url, node.token)) as own,
    ):
        for record in set(records) - {lost}:
            own.add(authors.stream(record.cid, record.size))
        operator.lend_node("operator", node)
        short = operator.run("operator", "run", "auditor", "--task", 2, status=1)
    assert cid_text(lost.cid) in short.stderr
    assert "No node served the content of 1 " in short.stderr
