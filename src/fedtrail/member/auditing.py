"""The client's audits: were the rules kept, where is a model from, and what did a source reach?

This is the one place where a home's checkpoint and keys stand in for those that were not given.
"""

import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from fedtrail.audit.bundle import write_bundle
from fedtrail.audit.checkpoints import Relation, Trust, compare, read_checkpoint
from fedtrail.audit.evidence import Evidence, bundle_evidence, unread
from fedtrail.audit.references import model_record
from fedtrail.audit.sources import Source, Target, bundle_file, choose_subject, locate
from fedtrail.audit.verifier.findings import Audit, Finding
from fedtrail.audit.verifier.scope import subject_of
from fedtrail.errors import FedtrailError, InputError
from fedtrail.lineage import exports
from fedtrail.lineage.ancestors import Lineage, lineage_of
from fedtrail.lineage.impact import Impact, impact_of
from fedtrail.member.home import HomeClient
from fedtrail.protocol.checkpoints import Checkpoint
from fedtrail.protocol.eip712 import Domain
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.reader import readers_of
from fedtrail.protocol.records import Record
from fedtrail.protocol.versions import NEWEST
from fedtrail.support.files import require_new_file

Keys = Sequence[Source | Key] | Source | Key

log = logging.getLogger(__name__)


class Auditing(HomeClient):
    """Audits, lineage, impact and exports, of a bundle or of the live chain."""

    def audit(
        self,
        source: Source,
        *,
        bundle: Source | None = None,
        trust: Trust | None = None,
        keys: Keys = (),
        executor: Executor | None = None,
    ) -> Audit:
        """Replay the record, and recompute every verdict and fusion behind a model.

        Args:
            source: A bundle, a run folder, a model file, a release, `task:N`, `record:N` or a CID.
            bundle: A bundle to look `source` up in, in place of the live chain.
            trust: A checkpoint that was got separately, or its file. By default, the one that this
                home's auditor saved.
            keys: Key files of the task's auditors. By default, this home's key.
            executor: Where to recompute the rounds, such as a Dask cluster.

        Returns:
            The outcome. A broken rule is one of its findings, and raises nothing.

        Raises:
            InputError: The source, the checkpoint or a key cannot be read or found.
        """
        target, loaded = locate(source, bundle), self._load(keys)
        checkpoint = None if trust is None else read_checkpoint(trust)
        with self._records(target) as evidence:
            choose_subject(evidence, target, lambda: loaded or self._own(evidence), full_audit=True)
            checkpoint = checkpoint or self._saved_checkpoint(target, evidence.ledger)
            return evidence.audit(checkpoint, loaded or self._own(evidence), executor)

    def lineage(
        self,
        source: Source,
        *,
        bundle: Source | None = None,
        trust: Trust | None = None,
        keys: Keys = (),
        rpc: str | None = None,
        registry: str | None = None,
    ) -> Lineage:
        """Trace a model back. It takes what `audit` takes; with no `keys` it reads no content.

        With a node's address as `rpc` and the `registry`'s, it needs no home and no membership.
        """
        if rpc or registry:
            if not (rpc and registry) or bundle or keys:
                raise InputError("Give --rpc and --registry together, and no --bundle or --key.")
            from fedtrail.member.live import public_evidence

            with public_evidence(rpc, registry) as evidence:
                choose_subject(evidence, Target(None, source), list)
                return _traced(
                    evidence.audit(None if trust is None else read_checkpoint(trust), [])
                )
        if keys:
            return _traced(self.audit(source, bundle=bundle, trust=trust, keys=keys))
        with self._about(target := locate(source, bundle)) as evidence:
            return _traced(self._public_audit(target, evidence, trust))

    def impact(
        self, source: Source, *, bundle: Source | None = None, trust: Trust | None = None
    ) -> tuple[Impact, Audit]:
        """What a member or a model reached, and the checks of all that which need no content."""
        if (target := locate(source, bundle)).reference is None:
            raise InputError(
                f"{source} is a bundle. Name a member or a model, and the bundle with --bundle."
            )
        with self._records(target) as evidence:
            try:
                impact = impact_of(evidence.ledger, os.fspath(source))
            except InputError as error:
                raise _explained(error, evidence.broken) from None
            evidence.subjects = [impact.steps[index].record for index in impact.reached]
            return impact, self._public_audit(target, evidence, trust)

    def export_bundle(
        self, source: Source, out: Path, *, bundle: Source | None = None
    ) -> tuple[Evidence, list[Record]]:
        """Write a bundle. Returns what it was made from, and the records whose content is gone."""
        require_new_file(out)
        with self._about(locate(source, bundle)) as evidence:
            ledger = evidence.ledger
            if not (subjects := [subject_of(ledger, record) for record in evidence.subjects]):
                raise FedtrailError(f"These records hold nothing to export ({evidence.broken[0]}).")
            return evidence, write_bundle(out, ledger, subjects, evidence.fetch)

    def export_statement(
        self,
        source: Source,
        out: Path,
        form: exports.Form,
        *,
        bundle: Source | None = None,
        trust: Trust | None = None,
        keys: Keys = (),
    ) -> Audit:
        """Audit a model, and write its ML-BOM or its provenance, which the first key signs."""
        require_new_file(out)
        loaded, file = self._load(keys), locate(source, bundle).model_file
        if form == "in-toto" and not (loaded or self.home.key_files()):
            raise InputError(f"{self.home.folder} holds no key to sign with. Give one with --key.")
        lineage = _traced(self.audit(source, bundle=bundle, trust=trust, keys=loaded))
        if form == "in-toto":
            exports.write_provenance(out, lineage, file, (loaded or self.home.keys())[0])
        else:
            exports.write_bom(out, lineage, file)
        return lineage.audit

    def explore(
        self,
        source: Source,
        out: Path,
        *,
        bundle: Source | None = None,
        trust: Trust | None = None,
        keys: Keys = (),
    ) -> Audit:
        """`audit`, and write the outcome to `out` as one page that holds no content."""
        from fedtrail.console.explorer import write_explorer  # Only this needs Jinja.

        require_new_file(out)
        write_explorer(out, outcome := self.audit(source, bundle=bundle, trust=trust, keys=keys))
        return outcome

    def history(self, bundle: Source | None = None) -> Ledger:
        """A bundle's ledger or the live chain's. Raises FedtrailError if it breaks a rule."""
        with self._records(Target(bundle_file(bundle) if bundle else None)) as evidence:
            if evidence.broken:
                raise FedtrailError(f"The history breaks the rules ({evidence.broken[0]}).")
            return evidence.ledger

    def compare(
        self, first: Trust, second: Trust | None = None, *, bundle: Source | None = None
    ) -> Relation:
        """Whether two checkpoints are of one history. The second defaults to that of `history`."""
        checkpoint, history = read_checkpoint(first), cache(partial(self.history, bundle))
        other = history().checkpoint if second is None else read_checkpoint(second)
        return compare(checkpoint, other, history)

    def _records(self, target: Target) -> AbstractContextManager[Evidence]:
        if target.bundle:
            return bundle_evidence(target.bundle)
        if target.reference and not self.home.joined:
            exists = Path(target.reference).exists()
            cause = "is not a bundle or a run folder" if exists else "is not a file"
            raise InputError(
                f"{target.reference} {cause}, and this home has joined no deployment to look for "
                "it in. Name a bundle that holds it with --bundle. Lineage also takes a chain, "
                "with --rpc and --registry."
            )
        from fedtrail.member.live import live_evidence  # A bundle needs no HTTP client.

        return live_evidence(self.home)

    @contextmanager
    def _about(self, target: Target) -> Iterator[Evidence]:
        with self._records(target) as evidence:
            choose_subject(evidence, target, partial(self._own, evidence))
            yield evidence

    def _public_audit(self, target: Target, evidence: Evidence, trust: Trust | None) -> Audit:
        given = None if trust is None else read_checkpoint(trust)
        checkpoint = given or self._saved_checkpoint(target, evidence.ledger)
        return replace(evidence, fetch=unread).audit(checkpoint, [])

    def _saved_checkpoint(self, target: Target, ledger: Ledger) -> Checkpoint | None:
        """What `run auditor` saved, cut back to a bundle that was written before it."""
        count = len(ledger.entries)
        candidates = map(self.home.saved_checkpoint, self._domains_over(ledger))
        saved = next(filter(None, candidates), None)
        if saved is None or target.bundle is None or saved.count <= count:
            return saved
        log.info("This home saved %d records, and the bundle has only %d.", saved.count, count)
        try:
            live = self.history()
        except FedtrailError as error:
            log.warning("Only the chain can show that they are of one history. %s", error)
            return None
        return live.checkpoint_at(count) if live.extends(saved) else None

    def _domains_over(self, ledger: Ledger) -> list[Domain]:
        """The deployments whose history holds these records, newest first."""
        if ledger.domain.version < NEWEST and self.home.joined:
            own = self.home.deployment().new_ledger()
            if own.predecessor and own.domain_at(len(ledger.entries) - 1) == ledger.domain:
                return [own.domain, ledger.domain]
        return [ledger.domain]

    def _load(self, keys: Keys) -> list[Key]:
        listed = [keys] if isinstance(keys, str | os.PathLike | Key) else keys
        try:
            return [
                key if isinstance(key, Key) else self.home.load_key(Path(key)) for key in listed
            ]
        except (FileNotFoundError, IsADirectoryError) as error:
            raise InputError(f"There is no key file {error.filename}.") from None

    def _own(self, evidence: Evidence) -> list[Key]:
        """The home's keys, if they would open something and can be unlocked."""
        ledger = evidence.ledger
        if member := self.home.member_id(ledger):
            keyrings = (r for r in evidence.content if r.kind in (Kind.CHANNEL, Kind.SHARE))
            if any(member in readers_of(ledger, keyring) for keyring in keyrings):
                try:
                    return self.home.keys()
                except InputError as error:
                    log.warning("Auditing without this home's key. %s", error)
        return []


def audit(
    source: Source,
    *,
    bundle: Source | None = None,
    trust: Trust | None = None,
    keys: Keys = (),
    executor: Executor | None = None,
) -> Audit:
    """`Auditing.audit`, in the home that `FEDTRAIL_HOME` names."""
    return Auditing().audit(source, bundle=bundle, trust=trust, keys=keys, executor=executor)


def _traced(outcome: Audit) -> Lineage:
    try:
        if outcome.subject is None:
            raise InputError("These records hold no such model.")
        return lineage_of(outcome, model_record(outcome.ledger, outcome.subject))
    except InputError as error:
        raise _explained(error, outcome.findings) from None


def _explained(error: InputError, findings: Sequence[Finding]) -> FedtrailError:
    """What cannot be found in a broken history may be the very thing that it lost."""
    if not findings:
        return error
    return FedtrailError(f"The history breaks the rules ({findings[0]}). {error}")
