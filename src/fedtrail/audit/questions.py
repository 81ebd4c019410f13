"""What an auditor asks: were the rules kept, where is this from, and what did that reach?"""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

from fedtrail.audit.checkpoints import Trust, read_checkpoint, saved_checkpoint
from fedtrail.audit.evidence import Evidence, unread
from fedtrail.audit.references import model_record
from fedtrail.audit.sources import Place, Source, locate
from fedtrail.audit.tracing.impact import Impact, impact_of
from fedtrail.audit.tracing.lineage import Lineage, lineage_of
from fedtrail.audit.verifier.findings import Audit, Finding
from fedtrail.errors import FedtrailError, InputError
from fedtrail.home import Home
from fedtrail.protocol.checkpoints import Checkpoint
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.reader import readers_of

Keys = Sequence[Source | Key]

log = logging.getLogger(__name__)


def audit(
    source: Source,
    *,
    bundle: Source | None = None,
    trust: Trust | None = None,
    keys: Keys | Source | Key = (),
    executor: Executor | None = None,
) -> Audit:
    """Audit a bundle or a run folder, or a task or model in `bundle` or on the live chain.

    `trust` is a checkpoint got separately, or its file; by default, the one that `run auditor`
    saved. `keys` are key files; by default, this home's if it holds one of the task's readers.
    """
    listed = [keys] if isinstance(keys, str | os.PathLike | Key) else keys
    return audit_at(locate(source, bundle), trust, listed, executor)


def audit_at(
    place: Place, trust: Trust | None, keys: Keys, executor: Executor | None = None
) -> Audit:
    """`audit`, for a source that has been located."""
    checkpoint, loaded = _given(trust), load_keys(keys)

    def unlocked(evidence: Evidence) -> list[Key]:
        loaded[:] = loaded or own_keys(evidence)  # A password is asked for only once.
        return loaded

    with place.evidence(unlocked, full_audit=True) as evidence:
        checkpoint = checkpoint or saved_checkpoint(place, evidence.ledger)
        return evidence.audit(checkpoint, unlocked(evidence), executor)


def trace(place: Place, trust: Trust | None = None, keys: Keys = ()) -> Lineage:
    """A model's lineage. With no key it reads no content, and checks what is public."""
    if keys:
        return traced(audit_at(place, trust, keys))
    checkpoint = _given(trust)
    with place.evidence(own_keys) as evidence:
        return traced(_public_audit(place, evidence, checkpoint))


def traced(audit: Audit) -> Lineage:
    """The lineage of the audited model."""
    try:
        if audit.subject is None:
            raise InputError("These records hold no such model.")
        return lineage_of(audit, model_record(audit.ledger, audit.subject))
    except InputError as error:
        raise _explained(error, audit.findings) from None


def follow(place: Place, trust: Trust | None = None) -> tuple[Impact, Audit]:
    """What a source reached, and the checks of all that which need no content."""
    if place.reference is None:
        raise InputError(
            f"{place.bundle} is a bundle. Name a member or a model, and the bundle with --bundle."
        )
    checkpoint = _given(trust)
    with place.records() as evidence:
        try:
            impact = impact_of(evidence.ledger, os.fspath(place.reference))
        except InputError as error:
            raise _explained(error, evidence.broken) from None
        evidence.subjects = [impact.steps[index].record for index in impact.reached]
        return impact, _public_audit(place, evidence, checkpoint)


def load_keys(keys: Keys) -> list[Key]:
    """The keys themselves, with each file unlocked."""
    home = Home.default()
    try:
        return [key if isinstance(key, Key) else home.load_key(Path(key)) for key in keys]
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"There is no key file {error.filename}.") from None


def _given(trust: Trust | None) -> Checkpoint | None:
    return None if trust is None else read_checkpoint(trust)


def _public_audit(place: Place, evidence: Evidence, checkpoint: Checkpoint | None) -> Audit:
    checkpoint = checkpoint or saved_checkpoint(place, evidence.ledger)
    return replace(evidence, fetch=unread).audit(checkpoint, [])


def own_keys(evidence: Evidence) -> list[Key]:
    """The home's keys, if they would open something and can be unlocked."""
    home, ledger = Home.default(), evidence.ledger
    if member := ledger.members.by_address.get(home.address() or b""):
        keyrings = (r for r in evidence.content if r.kind in (Kind.CHANNEL, Kind.SHARE))
        if any(member.id in readers_of(ledger, keyring) for keyring in keyrings):
            try:
                return home.keys()
            except InputError as error:
                log.warning("Auditing without this home's key. %s", error)
    return []


def _explained(error: InputError, findings: Sequence[Finding]) -> FedtrailError:
    """What cannot be found in a broken history may be the very thing that it lost."""
    if not findings:
        return error
    return FedtrailError(f"The history breaks the rules ({findings[0]}). {error}")
