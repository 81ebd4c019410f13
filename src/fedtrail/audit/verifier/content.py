"""What it means for an audit when a key or some content does not open."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from fedtrail.audit.verifier.findings import Finding, Tally
from fedtrail.errors import Unavailable
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.reader import BadKeyring, NoKey, Reader, key_flaw
from fedtrail.protocol.records import Record
from fedtrail.protocol.verdicts import Rejected

NOTHING_OPENED = "no verdict, fusion or release was recomputed"


@contextmanager
def unchecked_if_unreadable(ledger: Ledger, record: Record, tally: Tally) -> Iterator[None]:
    """Count the record as unchecked if the block lacks a key or content."""
    try:
        yield
    except (NoKey, BadKeyring, Unavailable, Rejected) as error:
        rule = "no_key" if isinstance(error, NoKey | BadKeyring) else "missing_content"
        what = "release" if record.kind is Kind.PUBLISH else record.kind.label
        cause = "no key at hand opens it" if isinstance(error, NoKey) else error
        message = f"its {what} was not checked: {cause}"
        tally.unchecked.append(Finding.about(ledger, record, rule, message))


def not_recomputed(what: str, cause: str, record: Record | None = None) -> Finding:
    """An entry for checks that a broken rule cut short. It is about no member."""
    task, number = (record.task, record.round) if record and record.kind.has_round else (0, 0)
    return Finding("not_recomputed", f"{what}, as {cause}", None, number or None, task or None)


def check_unused_keys(ledger: Ledger, channels: Iterable[Record]) -> Tally:
    """A key that nothing could be sealed to stalls a task, and leaves no content to show it."""
    tally = Tally()
    for channel in channels:
        if flaw := key_flaw(ledger, channel):
            message = str(BadKeyring(ledger, channel, flaw))
            tally.findings.append(Finding.about(ledger, channel, "wrong_wrap", message))
    return tally


def check_keyrings(reader: Reader, channels: Iterable[Record]) -> Tally:
    """Each must list exactly its readers. Only a wrap to a key at hand can be opened."""
    ledger, tally = reader.ledger, Tally()
    for channel in channels:
        with unchecked_if_unreadable(ledger, channel, tally):
            try:
                reader.wraps(channel)
                with suppress(NoKey):  # Whatever needed this key says so itself.
                    reader.channel_key(channel)
            except BadKeyring as error:
                tally.findings.append(Finding.about(ledger, channel, "wrong_wrap", str(error)))
    return tally
