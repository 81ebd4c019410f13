"""How many blocks a round takes on a real network: `python -m experiments.blocks URL KEYFILE`.

Two areas of two run a task through the commands, a process for each role, and it is then audited.
KEYFILE holds a private key in hex, whose account pays for everyone. `--midway` names a program to
run once half of the rounds are over, such as one that kills a validator.
"""

import argparse
import shlex
import subprocess
import tempfile
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from fedtrail.chain.client import Chain
from fedtrail.chain.transactions import read_receipt
from fedtrail.protocol.eip712 import address_text
from tests.harness.homes import homes_in
from tests.harness.organisations import organise

ETHER = 10**18


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url")
    parser.add_argument("key", type=Path)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--midway", type=shlex.split)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, homes_in(Path(scratch)) as homes:
        homes.run("operator", "key", "import", options.key.resolve())
        members = organise(homes, (2, 2), options.url)
        with closing(Chain(homes["operator"].deployment())) as chain:
            (payer,) = homes["operator"].keys()
            for name in members.roles:
                transfer = {"to": address_text(homes[name].address()), "value": ETHER}
                chain.sender.transactions.send(payer, transfer | {"gas": 100_000})
            number = members.open(f"rounds = {options.rounds}")
            roles = [members.start(name, number) for name in members.roles]
            task = chain.sync().task(number)
            while len(task.rounds) <= options.rounds // 2 and not task.ended:
                chain.wait()
                chain.refresh()
            if options.midway:
                subprocess.run(options.midway, check=True)
            for role in roles:
                role.finish()
            entries = chain.sync().entries
            ends = (entries[round_.closed_by.index].transaction for round_ in task.rounds)
            blocks = [read_receipt(chain.rpc, f"0x{end.hex()}").block for end in ends]
        spans = [later - earlier for earlier, later in pairwise(blocks)]
        print(f"Blocks from each sign-off to the next: {spans}; mean {sum(spans) / len(spans):.1f}")
        print(f"Rounds signed off: {sum(round_.signed_off for round_ in task.rounds)}")
        print(f"Audit: {homes.run('auditor', 'audit', number, '--json').json()['verdict']}")


if __name__ == "__main__":
    main()
