"""Checking one release: its content, and any claim that it is a task's model."""

import hashlib

from fedtrail.audit.verifier.content import check_keyrings, not_recomputed, unchecked_if_unreadable
from fedtrail.audit.verifier.findings import Finding, Tally
from fedtrail.errors import InputError
from fedtrail.protocol import tensors
from fedtrail.protocol.ancestry import parents_of
from fedtrail.protocol.envelopes import SealError
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.model_formats import MAX_MODEL_BYTES, digest_in
from fedtrail.protocol.reader import BadKeyring, Reader, shares_of
from fedtrail.protocol.records import Record
from fedtrail.protocol.releases import Release


def check_release(reader: Reader, release: Release) -> Tally:
    """Everything that can be said of a release."""
    ledger, record = reader.ledger, release.record
    tally = check_keyrings(reader, shares_of(ledger, release))

    def fail(rule: str, message: str) -> None:
        tally.findings.append(Finding.about(ledger, record, rule, f"{release.ref} {message}"))

    for recall in ledger.releases.recalls.get(record.index, ()):
        message = f"it recalled {release.ref}: {recall.notice.reason}"
        tally.notes.append(Finding.about(ledger, recall.record, "recalled", message))
    parents = parents_of(ledger, record)
    is_copy = bool(release.label and release.label.same_as_parent)
    if flaw := _flaw(ledger, release):
        fail("bad_release", flaw)
        tally.unchecked.append(not_recomputed(f"{release.ref} was not read", f"it {flaw}"))
    else:
        tally.attested["parents"] += len(parents) - (1 if is_copy else 0)
        with unchecked_if_unreadable(ledger, record, tally):
            digest, kept = _read(reader, release, keep=is_copy and record.size <= MAX_MODEL_BYTES)
            if digest != record.digest:
                fail("bad_content", "does not hold the content that was signed")
            elif is_copy and _tensor_digest(kept, parents[0]) != parents[0].digest:
                fail("wrong_parent", "is not the model that it claims to be a copy of")
            tally.recomputed["releases"] += 1
    return tally


def _flaw(ledger: Ledger, release: Release) -> str | None:
    if (label := release.label) is None:
        return "has a label that cannot be read"
    parents = parents_of(ledger, release.record)
    if len(parents) != len(set(label.parents)) or (label.same_as_parent and not parents):
        return "names a parent that is not an earlier model or release"
    if not release.public and not shares_of(ledger, release):
        return "is sealed to a key that its publisher never shared"
    return None


def _read(reader: Reader, release: Release, *, keep: bool) -> tuple[bytes | None, bytes]:
    hasher, kept = hashlib.sha256(), []
    try:
        for chunk in reader.release(release):
            hasher.update(chunk)
            if keep:
                kept.append(chunk)
    except BadKeyring:
        raise
    except SealError:
        for _ in reader.fetch(release.record):
            pass  # Raises if the copy, and not the publisher, is at fault.
        return None, b""
    return hasher.digest(), b"".join(kept)


def _tensor_digest(content: bytes, parent: Record) -> bytes | None:
    try:
        return digest_in(parent.domain, tensors.parse(content))
    except InputError:
        return None
