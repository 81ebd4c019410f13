import re
from collections import Counter

from tests.chain.hosted import WIDEST_LOGS, hosted
from tests.member.calls import ledger_of, open_pair, start_pair


def test_a_task_and_its_audit_finish_behind_a_hosted_node(homes, own_anvil, kubo_node):
    with hosted(own_anvil) as proxy:

        def fund(message):
            (address,) = set(re.findall(r"0x[0-9a-fA-F]{40}", message))
            proxy.ask("anvil_setBalance", address, hex(10**18))

        for name in ("operator", "harbour"):
            homes.lend_node(name, kubo_node)
        deploy = ("operator", "deploy", proxy.url, "--out", "deployment.json")
        empty = homes.run(*deploy, status=1).stderr
        assert "too little ether for gas" in empty
        fund(empty)
        homes.run(*deploy, "--members-rpc", proxy.url)
        assert homes["operator"].deployment().confirmations == 2
        proxy.ask("anvil_mine", 2 * WIDEST_LOGS)  # A newcomer has more to read than one page.
        homes.run("harbour", "member", "request", "harbour", "--join", "deployment.json")
        unfunded = homes.run("operator", "member", "admit", "--yes", "request.json").stderr
        assert "needs ether" in unfunded
        assert "too little ether" in homes.run("harbour", "doctor", "member", status=1).stdout
        fund(unfunded)

        homes.write("harbour.data", "1")
        task = open_pair(homes, rounds=2)
        auditor = homes.start("operator", "run", "auditor", "--task", task)
        for role in [*start_pair(homes, "--task", task), auditor]:
            role.finish()
        audit = homes.run("operator", "audit", task, "--json").json()
        records = ledger_of(homes).records.values()

    assert (audit["verdict"], audit["fusions_recomputed"]) == ("pass", 4)
    assert list(Counter(record.round for record in records if record.round).values()) == [4, 4]
    assert {"capped", "throttled", "dropped eth_sendRawTransaction"} <= set(proxy.faults)
    assert not any("secret-key" in command.stderr for command in homes.commands)
