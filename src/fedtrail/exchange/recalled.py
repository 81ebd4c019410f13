"""Refusing a recalled model, wherever a member would take it or pass it on."""

import logging
from collections.abc import Iterable
from pathlib import Path

from fedtrail.errors import FedtrailError
from fedtrail.exchange import archives
from fedtrail.exchange.digests import release_digest, tensor_digests
from fedtrail.protocol.ancestry import whole_size
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.recalls import Recall, Recalls
from fedtrail.protocol.records import Record

_FILE_SLACK_BYTES = 1 << 20  # For a safetensors header, and the start of an envelope.
_FOLDER_SLACK_BYTES = 33 << 20  # For a folder's list of files as well.

log = logging.getLogger(__name__)


class Recalled(FedtrailError):
    """A recall stops this model."""


class RecallCheck:
    """Refuses a recalled model or, where the member asks to `allow` it, warns once."""

    def __init__(self, ledger: Ledger, member: int | None = None, *, allow: bool = False) -> None:
        self._ledger, self._allow = ledger, allow
        self._recalls = Recalls(ledger, member)
        self.warned: set[Record] = set()  # The recalls that were let pass.

    def model(self, record: Record) -> None:
        """Check a release or a task's model."""
        if record.kind is Kind.PUBLISH:
            name = self._ledger.releases.by_index[record.index].ref
        else:
            name = f"Task {record.task}'s {record.kind.label}"
        self._refuse(self._recalls.of(record), name)

    def digests(self, digests: Iterable[bytes], name: str, owner: int | None = None) -> None:
        """Check the tensors with these digests, which come from the member `owner`."""
        self._refuse(self._recalls.of_content(digests, owner), name)

    def path(self, path: Path, name: str, owner: int | None = None) -> None:
        """Check what a file, or a folder and each file in it, really holds."""
        if not (sizes := {whole_size(self._ledger, record) for record in self._recalls.contents}):
            return

        def could_match(size: int, slack: int) -> bool:
            """Only then is it worth reading. The two formats' headers differ in size."""
            return any(abs(stored - size) < slack + size // 10 for stored in sizes)

        files = {entry.name: entry.size for entry in archives.entries(path) if entry.size}
        if path.is_dir() and could_match(sum(files.values()), _FOLDER_SLACK_BYTES):
            self.digests([release_digest(path)], name, owner)
        for inner, size in files.items():
            if could_match(size, _FILE_SLACK_BYTES):
                digests = release_digest(path / inner), *tensor_digests(path / inner, self._ledger)
                recall = self._recalls.of_content(digests, owner)
                self._refuse(recall, f"{inner} in {name}" if inner else name)

    def _refuse(self, recall: Recall | None, name: str) -> None:
        if recall is None or recall.record in self.warned:
            return
        why = recall.explain(self._ledger, name)
        if not self._allow:
            raise Recalled(f"{why} Nothing was written. To investigate it, add --allow-recalled.")
        self.warned.add(recall.record)
        log.warning("RECALLED: %s", why)
