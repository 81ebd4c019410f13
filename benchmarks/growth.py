"""How gas and time grow with the members and the rounds."""

from collections import defaultdict

from benchmarks.measuring import require, timed
from benchmarks.page import duration, ratio
from benchmarks.tasks import noise_plan, require_clean, write_evidence
from fedtrail.protocol.kinds import Kind
from fedtrail.simulation.deployment import throwaway_consortium
from fedtrail.simulation.in_process import run_in_this_process
from fedtrail.simulation.plan import start_simulation
from fedtrail.simulation.runs import audit_run

_PARAMETERS = 1000


def gas(bench):
    shapes = bench.pick([(4, 1, 3), (4, 1, 30), (100, 5, 3)], [(2, 1, 2)])
    first = {"Admission": Kind.ADMIT, "Opening": Kind.OPEN, "Join": Kind.JOIN}
    first["First update"] = Kind.UPDATE
    later = {"Later update": Kind.UPDATE, "Area model": Kind.AREA_MODEL}
    later |= {"Global model": Kind.GLOBAL_MODEL, "Sign-off": Kind.SIGN_OFF}
    yield "Participants", "Areas", "Rounds", *first, *later
    for participants, areas, rounds in shapes:
        most = _most_gas(noise_plan(_PARAMETERS, participants, rounds, areas))
        used = [most[kind, False] for kind in first.values()]
        used += [most[kind, True] for kind in later.values()]
        yield participants, areas, rounds, *(f"{amount:,}" for amount in used)


def _most_gas(plan):
    """The dearest transaction, by kind of record and whether it came after the first round."""
    most = defaultdict(int)
    with throwaway_consortium() as consortium:
        run_in_this_process(simulation := start_simulation(consortium, plan))
        require_clean(simulation.task)
        chain = consortium.chain
        for record in chain.ledger.records.values():
            transaction = f"0x{chain.ledger.entries[record.index].transaction.hex()}"
            used = int(chain.rpc.call("eth_getTransactionReceipt", transaction)["gasUsed"], 16)
            key = record.kind, record.round > 1
            most[key] = max(most[key], used)
    return most


def scale(bench):
    areas, few, rounds = bench.pick((20, 100, 2), (2, 2, 1))
    yield (
        *("Participants", "Areas", "Rounds", "Admit and join", "Play", "Bundle and audit"),
        *("All three", "Against the first row", "Play alone, against it"),
    )
    first = None
    for participants, count in (few, rounds), (10 * few, rounds), (few, 10 * rounds):
        times = _stages(noise_plan(_PARAMETERS, participants, count, areas), bench.folder())
        first = first or times
        growth = ratio(sum(times), sum(first)), ratio(times[1], first[1])
        yield f"{participants:,}", areas, count, *map(duration, [*times, sum(times)]), *growth


def _stages(plan, folder):
    with throwaway_consortium() as consortium:
        joining, simulation = timed(start_simulation, consortium, plan)
        playing, _ = timed(run_in_this_process, simulation)
        auditing, outcome = timed(lambda: audit_run(write_evidence(simulation, folder)))
    require_clean(simulation.task)
    require(outcome.verdict == "pass", f"the audit's verdict is {outcome.verdict}")
    return joining, playing, auditing
