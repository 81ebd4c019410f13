"""A consortium set up with the documented commands alone: a home for each role."""

from dataclasses import dataclass
from pathlib import Path

from fedtrail.devnet import persistent
from tests.harness.homes import Homes

CODE = Path(__file__).parents[2] / "examples" / "numpy_job.py"
HOSTS = ("operator", "auditor")  # The homes that run the two Kubo nodes.


@dataclass(frozen=True)
class Organisations:
    """The members, each named after its home."""

    homes: Homes
    areas: dict  # name: participants
    roles: dict  # name: role

    def terms(self, top="", tables=""):
        """Write a terms file for these members, with more keys and more tables."""
        text = f'global_server = "global"\nauditors = ["auditor"]\n{top}\n{tables}\n'
        for area, participants in self.areas.items():
            text += f'[areas.{area}]\nserver = "{area}"\nparticipants = {participants}\n'
        return self.homes.write("terms.toml", text)

    def open(self, top="", tables="", options=("--code", CODE)):
        """Open a task, have everyone join it, and return its number."""
        task = int(
            self.homes.run("issuer", "task", "open", self.terms(top, tables), *options).stdout
        )
        joining = [name for name in self.roles if name not in ("issuer", "auditor")]
        self.homes.run_all((name, "task", "join", "--yes", task) for name in joining)
        return task

    def start(self, name, task):
        """Start a member's role for one task."""
        arguments = ["run", self.roles[name], "--task", task]
        if self.roles[name] in ("participant", "issuer"):
            arguments += ["--code", CODE, "--data", f"{name}.data"]
        return self.homes.start(name, *arguments)

    def play(self, task):
        """Run every role until the task ends."""
        return [role.finish() for role in [self.start(name, task) for name in self.roles]]


def organise(homes, sizes, rpc=None):
    """Areas of these sizes, on the chain at `rpc` or on `up`'s own.

    Members take turns between two Kubo nodes, so that content must cross the swarm.
    """
    areas = {
        area: [f"{area}-{number}" for number in range(1, size + 1)]
        for area, size in zip(("north", "south", "east"), sizes, strict=False)
    }
    roles = {"issuer": "issuer", "global": "global-server"}
    for area, participants in areas.items():
        roles |= {area: "area-server"} | dict.fromkeys(participants, "participant")
    if rpc:
        homes.run("operator", "deploy", rpc)
    deployment = homes.run("operator", "up", "--json").json()["deployment"]
    homes.run("auditor", "up", "--join", deployment)
    for number, name in enumerate(roles):
        homes.lend_node(name, persistent.known_kubo(homes[HOSTS[number % 2]].services))
        homes.write(f"{name}.data", str(number))
    roles["auditor"] = "auditor"
    homes.run_all(
        (
            name,
            "member",
            "request",
            name,
            "--role",
            role,
            "--join",
            deployment,
            "--out",
            f"{name}.json",
        )
        for name, role in roles.items()
    )
    homes.run("operator", "member", "admit", "--yes", *(f"{name}.json" for name in roles))
    return Organisations(homes, areas, roles)
