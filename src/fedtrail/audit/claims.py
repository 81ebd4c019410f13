"""Choosing among the records that claim one digest.

Any member can sign any digest. So a file is taken for the earliest record that really holds it,
and no later record can take that one's place, hide it or spoil its audit.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache

from fedtrail.audit.verifier.releases import check_release
from fedtrail.audit.verifier.scope import subject_of
from fedtrail.errors import FedtrailError
from fedtrail.protocol.ancestry import MODELS, copied_model, is_adopted, owner_of, parents_of
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.reader import Reader
from fedtrail.protocol.records import Record
from fedtrail.protocol.round_types import RESULTS
from fedtrail.protocol.verdicts import Rejected

Holds = Callable[[Record], bool | None]
"""Whether a record's content is what the record claims; None if that cannot be told."""

log = logging.getLogger(__name__)


def content_holds(reader: Reader, record: Record) -> bool | None:
    """`Holds`, by reading the content."""
    try:
        if record.kind is not Kind.PUBLISH:
            reader.tensors(record)
            return True
        tally = check_release(reader, reader.ledger.releases.by_index[record.index])
    except Rejected:
        return False
    except FedtrailError:
        return None
    return False if tally.findings else None if tally.unchecked else True


def holder(
    ledger: Ledger,
    claims: Sequence[Record],
    holds: Holds,
    within: Sequence[Record] = (),
    *,
    check_copy: bool = True,
) -> Record:
    """The record to take some content for.

    Args:
        claims: The records that claim the content, oldest first.
        holds: Asked only where there is a choice.
        within: A bundle's subjects. Of records that are equally good, one of these comes first.
        check_copy: Whether to ask `holds` before a task's model gives way to its issuer's release.
    """
    holds = cache(holds)
    rivals = _rivals(ledger, claims)
    original = rivals[0] if len(rivals) == 1 else _original(ledger, rivals, holds, within)
    owners = (owner_of(ledger, original), ledger.members.operator)
    if strangers := [r for r in rivals if r.kind in MODELS and owner_of(ledger, r) not in owners]:
        log.warning(
            "Going by record:%d. %s claims the same content in record:%d.",
            *(original.index, ledger.members.name(strangers[0].author), strangers[0].index),
        )
    for copy in claims:
        is_official = copied_model(ledger, copy) == original and copy.author in owners
        if is_official and (not within or copy in within):
            state = holds(copy) if check_copy else True
            if state or (state is None and not holds(original)):
                return copy
    return original


def _rivals(ledger: Ledger, claims: Sequence[Record]) -> list[Record]:
    """The claims that could be where the content first came from."""
    known, first = set(claims), next((r for r in claims if is_adopted(ledger, r)), None)

    def is_rival(record: Record) -> bool:
        if first is None:
            return True
        if is_adopted(ledger, record):
            return record.kind in RESULTS or known.isdisjoint(parents_of(ledger, record))
        # In one task, an input can equal the result that it went into.
        same_task = subject_of(ledger, record) == subject_of(ledger, first)
        return record.index < first.index and not same_task

    return list(filter(is_rival, claims)) or list(claims)


def _original(
    ledger: Ledger, rivals: Sequence[Record], holds: Holds, within: Sequence[Record]
) -> Record:
    def is_result(record: Record) -> bool:
        """A signed-off result stands until it is refuted, so that no release hides its task."""
        return record.kind in RESULTS and is_adopted(ledger, record) and holds(record) is not False

    if first := next(filter(is_result, rivals), None):
        rivals = [r for r in rivals if r.index < first.index or r.kind in RESULTS]
    ordered = sorted(
        rivals, key=lambda r: (not is_adopted(ledger, r), subject_of(ledger, r) not in within)
    )
    confirmed = (record for record in ordered if is_result(record) or holds(record))
    return next(confirmed, None) or min(ordered, key=lambda record: holds(record) is False)
