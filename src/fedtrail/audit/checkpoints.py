"""Reading a checkpoint, and comparing two."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fedtrail.audit.sources import Source, is_bundle
from fedtrail.errors import InputError
from fedtrail.protocol.checkpoints import PREFIX, Checkpoint
from fedtrail.protocol.ledger import Ledger
from fedtrail.support.files import read_small

Trust = Source | Checkpoint


@dataclass(frozen=True)
class Relation:
    """How two checkpoints stand to each other."""

    name: str
    message: str
    exit_status: int


_UNRELATED = Relation("unrelated", "They are of different deployments.", 1)


def read_checkpoint(given: Trust) -> Checkpoint:
    """The checkpoint that a file holds or a string spells."""
    if isinstance(given, Checkpoint):
        return given
    if isinstance(given, str) and PREFIX.match(given.strip().lower()):
        return Checkpoint.parse(given)  # Never a file's name: one could come with the bundle.
    if not (path := Path(given)).exists() or path.is_dir():
        raise InputError(f"There is no file {given}. Give a checkpoint, or a file that holds one.")
    if is_bundle(path):
        raise InputError(f"{given} is a bundle, not a checkpoint. Name a bundle with --bundle.")
    return Checkpoint.parse(read_small(path))


def compare(first: Checkpoint, second: Checkpoint, records: Callable[[], Ledger]) -> Relation:
    """Where their counts differ, `records` must supply the longer one's history."""
    short, long = sorted((first, second), key=lambda checkpoint: checkpoint.count)
    if short == long:
        return Relation("same", "They are the same checkpoint.", 0)
    is_upgrade = short.version < long.version and short.count < long.count
    if short.deployment != long.deployment and not is_upgrade:
        return _UNRELATED
    forked = Relation(
        "forked", f"History forked: they differ in the first {short.count} records.", 1
    )
    if short.count == long.count:
        return forked
    ledger = records()
    if ledger.domain.id == long.deployment and short.deployment not in {
        d.id for d in ledger.domains
    }:
        return _UNRELATED
    if ledger.extends(long):
        message = f"The one of {long.count} records extends the one of {short.count}."
        return Relation("extends", message, 0) if ledger.extends(short) else forked
    if ledger.domain.id == long.deployment and len(ledger.entries) >= long.count:
        message = f"History forked: these records are not those of the one of {long.count}."
        return Relation("forked", message, 1)
    message = "These records do not reach the longer one. Give a bundle that does with --bundle."
    return Relation("unknown", message, 3)
