"""The gas that version 1's contracts need."""

from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import Statement

DEPLOYMENT_GAS = 6_400_000  # The constructor makes all four contracts, so it cannot be split.
# An idle chain's clock stands still, so a trial against its last block would refuse these.
_TIMED = (Kind.AREA_MODEL, Kind.GLOBAL_MODEL, Kind.CLUSTERING, Kind.TIMEOUT)
_CONSTANT = (Kind.UPDATE, Kind.GROUP_MEANS, Kind.SIGN_OFF)


def gas_limit(ledger: Ledger, statement: Statement) -> int | None:
    """A generous limit for the statements of a round, which are sent without a trial."""
    task = ledger.tasks.get(statement.task)
    if task is None or statement.kind not in (*_TIMED, *_CONSTANT):
        return None
    gas = 200_000 + 70 * len(statement.details)
    if statement.kind in _TIMED:
        areas = task.terms.areas
        listed = task.round.inputs if task.rounds else [{} for _ in areas]
        sizes = (len(area.participants) for area in areas)
        unfilled = sum(n for n, inputs in zip(sizes, listed, strict=True) if len(inputs) < n)
        gas += 30_000 * len(areas) + 10_000 * unfilled
    return gas
