"""Short ways to ask a home what it sees."""

from tests.harness.organisations import CODE

PAIR = """
global_server = "operator"
auditors = ["operator"]
rounds = {rounds}
deadlines = {{ {deadlines} }}
settings = {{ {settings} }}
[areas.city]
server = "operator"
participants = ["harbour"]
"""


def ledger_of(homes, name="operator"):
    with homes[name].chain() as chain:
        return chain.ledger


def pair_terms(homes, rounds=1, deadlines="", settings=""):
    """Terms under which harbour trains, and the operator does the rest."""
    return homes.write(
        "terms.toml", PAIR.format(rounds=rounds, deadlines=deadlines, settings=settings)
    )


def open_pair(homes, code=CODE, **terms):
    task = homes.run("operator", "task", "open", pair_terms(homes, **terms), "--code", code)
    homes.run_all(
        (name, "task", "join", "--yes", int(task.stdout)) for name in ("operator", "harbour")
    )
    return int(task.stdout)


def start_pair(homes, *options, code=CODE):
    """The four roles of `pair_terms`, the participant last."""
    served = ("issuer", "global-server", "area-server")
    roles = [homes.start("operator", "run", role, *options) for role in served]
    own = ("--code", code, "--data", "harbour.data")
    return [*roles, homes.start("harbour", "run", "participant", *options, *own)]
