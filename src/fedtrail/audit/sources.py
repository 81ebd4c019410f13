"""Where to read the records for what a user names: a bundle, or else the live chain."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fedtrail.audit.claims import content_holds, holder
from fedtrail.audit.evidence import Evidence
from fedtrail.audit.references import BUNDLE_FILE, MODEL_FILE, find_claims, is_path
from fedtrail.audit.verifier.findings import Finding
from fedtrail.errors import InputError
from fedtrail.exchange.digests import tensor_digests
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.reader import Reader

Source = str | os.PathLike[str]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    """A thing that a user named, and the records to find it in."""

    bundle: Path | None  # None for the live chain.
    reference: Source | None = None  # None for whatever the bundle is about.
    is_run_folder: bool = False

    @property
    def model_file(self) -> Path | None:
        """The file that was named, or that lies beside the bundle. It may be of another model."""
        beside = self.bundle and self.bundle.with_name(MODEL_FILE)
        path = beside if self.reference is None else Path(self.reference)
        return path if path and path.is_file() else None


def choose_subject(
    evidence: Evidence,
    target: Target,
    keys: Callable[[], Sequence[Key]],
    *,
    full_audit: bool = False,
) -> None:
    """Make the evidence about the thing that was named.

    Where several records claim a file's content, `keys` open it to see which one holds it.
    """
    ledger, within = evidence.ledger, evidence.subjects
    if target.reference is None:
        if target.is_run_folder and not evidence.broken and (file := target.model_file):
            evidence.broken += _check_model_file(file, evidence)
        return
    try:
        evidence.subjects = claims = find_claims(ledger, target.reference)
    except InputError:
        evidence.subjects = []
        if evidence.broken:  # It may be what the history has lost.
            return
        raise
    reader = cache(lambda: Reader(ledger, keys(), evidence.fetch))
    chosen = holder(
        ledger, claims, lambda r: content_holds(reader(), r), within, check_copy=full_audit
    )
    evidence.subjects = [chosen]


def locate(source: Source, bundle: Source | None = None) -> Target:
    """`source` is a bundle, a run folder or its model, or a reference for `find_claims`."""
    path = Path(source)
    if not os.fspath(source).strip():
        raise InputError("The name is empty. Give a bundle, a model, a task or a release.")
    if bundle is not None:
        return Target(bundle_file(bundle), source)
    if is_path(source) and (path / BUNDLE_FILE).is_file():
        return Target(path / BUNDLE_FILE, is_run_folder=True)
    if is_bundle(path):
        return Target(bundle_file(path))
    if (
        path.name == MODEL_FILE
        and path.is_file()
        and (beside := path.with_name(BUNDLE_FILE)).is_file()
    ):
        log.info("Reading the records in %s.", beside)
        return Target(beside, source)
    if path.is_dir() and (runs := sorted(path.glob(f"*/{BUNDLE_FILE}"))):
        raise InputError(f"{source} holds runs. Name one of them, such as {runs[0].parent}.")
    return Target(None, source)


def bundle_file(source: Source) -> Path:
    """The bundle that `source` is or, as a run folder, holds."""
    path = Path(source, BUNDLE_FILE) if Path(source).is_dir() else Path(source)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give a bundle or a run folder.")
    return path


def is_bundle(path: Path) -> bool:
    """Whether a path is named as a CAR file, or begins as one."""
    if path.suffix.lower() == ".car":
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(8)[1:] == b"\xa2\x65roots"


def _check_model_file(file: Path, evidence: Evidence) -> list[Finding]:
    """A verdict on a run folder is taken for one on its model, so that must be the bundle's."""
    tasks = [evidence.ledger.tasks[r.task] for r in evidence.subjects if r.kind is Kind.OPEN]
    if tasks and tensor_digests(file, evidence.ledger).isdisjoint(
        task.base_digest for task in tasks
    ):
        return [Finding("other_model", f"{file.name} is not the model that the bundle is about")]
    return []
