"""One run of the benchmarks: its options, its scratch folder, and what its sections share."""

import os
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from benchmarks.measuring import Failed
from benchmarks.page import cells
from benchmarks.tasks import noise_plan, require_clean, write_evidence
from fedtrail.devnet import persistent
from fedtrail.devnet.chain import throwaway_chain
from fedtrail.devnet.kubo import throwaway_kubo
from fedtrail.member.home import Home
from fedtrail.member.keystore import save_key
from fedtrail.simulation.deployment import LocalConsortium, consortium_on
from fedtrail.simulation.in_process import run_in_this_process
from fedtrail.simulation.plan import Simulation, start_simulation

PASSWORD = "benchmark"
PARAMETERS = 20_000


@dataclass(frozen=True)
class History:
    """A running deployment on which one task has ended."""

    consortium: LocalConsortium
    simulation: Simulation
    evidence: Path
    env: dict[str, str]  # Makes a command the operator's.

    @property
    def updates(self):
        return len(self.simulation.participants) * len(self.simulation.task.rounds)


@dataclass
class Bench:
    stack: ExitStack
    quick: bool = False
    peers: bool = True
    chain: str = "anvil"
    failures: list[str] = field(default_factory=list)

    def pick(self, full, quick):
        return quick if self.quick else full

    def folder(self):
        """A new empty folder, which goes when the run ends."""
        return Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="fedtrail-bench-")))

    def home(self):
        """The environment of a member with a new home."""
        return {"FEDTRAIL_HOME": str(self.folder() / "home"), "FEDTRAIL_PASSWORD": PASSWORD}

    def fail(self, error):
        self.failures.append(str(error))
        say(f"FAILED: {error}")

    def attempt(self, measure, *arguments, **options):
        """The cells for one measurement. A failure shows in them, and spares the others."""
        try:
            return cells(measure(*arguments, **options))
        except Failed as error:
            self.fail(error)
            return "failed", ""

    @cached_property
    def data(self):
        """The folder of real trajectories, if there is one."""
        named = not self.quick and os.environ.get("FEDTRAIL_DATA")
        return Path(named).resolve() if named else None

    @cached_property
    def short_history(self):
        return self._history(*self.pick((100, 10), (5, 1)))

    @cached_property
    def long_history(self):
        return self._history(*self.pick((100, 100), (10, 3)))

    def _history(self, participants, rounds):
        say(f"Recording {participants * rounds:,} updates on {self.chain}")
        node = self.stack.enter_context(throwaway_kubo())
        consortium = self.stack.enter_context(consortium_on(self._chain_url(), node))
        simulation = start_simulation(
            consortium, noise_plan(PARAMETERS, participants, rounds, areas=5)
        )
        run_in_this_process(simulation)
        require_clean(simulation.task)
        env = self.home() | {"FEDTRAIL_IPFS": node.url, "FEDTRAIL_IPFS_TOKEN": node.token}
        home = Home(Path(env["FEDTRAIL_HOME"]))
        save_key(home.folder / "keys/0001.key", consortium.operator.key, PASSWORD)
        consortium.chain.deployment.save(home.deployment_file)
        return History(consortium, simulation, write_evidence(simulation, self.folder()), env)

    def _chain_url(self):
        if self.chain == "anvil":
            return self.stack.enter_context(throwaway_chain()).url
        self.stack.callback(persistent.stop, folder := self.folder())
        return persistent.start_chain(folder).url


def say(text):
    print(text, file=sys.stderr, flush=True)
