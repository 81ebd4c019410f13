"""The ledger: the state that a deployment's records add up to, by the contracts' own rules.

Whoever reads records replays them here, signatures included, and so need not trust the chain.
"""

from typing import NamedTuple

from fedtrail.errors import FedtrailError, InputError
from fedtrail.protocol.checkpoints import Checkpoint
from fedtrail.protocol.eip712 import Domain, address_text
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Members
from fedtrail.protocol.records import RawRecord, Record, Statement, fold
from fedtrail.protocol.releases import ReleaseIndex
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.v2.wire import sign_statement
from fedtrail.protocol.versions import NEWEST, VERSIONS
from fedtrail.protocol.violations import require


class Predecessor(NamedTuple):
    """The deployment that another continues, after this many of its records."""

    domain: Domain
    records: int


class Ledger:
    """Members, tasks and releases, with the entries that they came from.

    A `predecessor`'s entries come first, and the count goes on, so that one history spans both.
    """

    def __init__(self, domain: Domain, predecessor: Predecessor | None = None) -> None:
        self.domain, self.predecessor = domain, predecessor
        self.entries: list[RawRecord] = []
        self.heads = [self.domain_at(0).id]  # heads[n] commits to the first n entries.
        self.records: dict[int, Record] = {}  # By index; only those that kept the rules.
        self.members = Members()
        self.tasks: dict[int, Task] = {}
        self.results: dict[bytes, list[Record]] = {}  # Global models, by digest.
        self.models: dict[bytes, Record] = {}  # Those that can be named as parents, by their id.
        self.releases = ReleaseIndex()
        self.notes: dict[bytes, Record] = {}  # By their hash.
        self.carries_due: list[Statement] = []  # What an upgrade has yet to record.

    @property
    def domains(self) -> list[Domain]:
        """This deployment's, after any predecessor's."""
        return [self.predecessor.domain, self.domain] if self.predecessor else [self.domain]

    def domain_at(self, index: int) -> Domain:
        """The deployment of the entry with this index."""
        earlier = self.predecessor
        return earlier.domain if earlier and index < earlier.records else self.domain

    @property
    def checkpoint(self) -> Checkpoint:
        return self.checkpoint_at(len(self.entries))

    def checkpoint_at(self, count: int) -> Checkpoint:
        """The checkpoint of the first `count` entries."""
        domain = self.domain_at(count - 1)
        return Checkpoint(domain.id, count, self.heads[count], domain.version)

    def extends(self, checkpoint: Checkpoint) -> bool:
        """Whether this history begins with the one that the checkpoint commits to."""
        same = self.heads[checkpoint.count : checkpoint.count + 1] == [checkpoint.head]
        return same and checkpoint.deployment == self.domain_at(checkpoint.count - 1).id

    def task(self, number: int) -> Task:
        if number not in self.tasks:
            known = f"The tasks are 1 to {len(self.tasks)}" if self.tasks else "None has opened"
            raise InputError(f"There is no task {number}. {known}.")
        return self.tasks[number]

    def round_of(self, record: Record) -> Round:
        """The round that an input, a fusion or a review belongs to."""
        return self.tasks[record.task].rounds[record.round - 1]

    def signer(self, record: Record) -> str:
        """The address that signed a record."""
        key = self.members.by_id[record.author].key_at(record.index)
        assert key is not None
        return address_text(key.address)

    def sign(self, statement: Statement, key: Key) -> bytes:
        """The bytes that this deployment's contracts take for a statement."""
        require_writable(self.domain)
        return sign_statement(statement, self.domain, key)

    def parse(self, entry: RawRecord, index: int) -> Record:
        """The record that an entry would be at this index. No signature or rule is checked."""
        domain = self.domain_at(index)
        return VERSIONS[domain.version].parse(entry.raw, index, domain)

    def append(self, entry: RawRecord) -> Record:
        """Take the next entry: check its signature, then apply the contracts' rules to it.

        Raises:
            Violation: The contracts should have refused it. It is folded into the running hash all
                the same, and changes nothing else.
        """
        index = len(self.entries)
        domain = self.domain_at(index)
        head = self.heads[-1] if domain is self.domain_at(index - 1) else domain.id
        self.entries.append(entry)
        self.heads.append(fold(head, entry.raw))
        record = self.parse(entry, index)
        require(domain.id.startswith(record.tag), "wrong_deployment", record.tag, domain.id[:4])
        domain.verify(record.struct_hash, record.signature, self.members.signer_of(record))
        VERSIONS[domain.version].apply(self, record)
        self.records[index] = record
        if record.kind is Kind.GLOBAL_MODEL and record.cid:
            self.results.setdefault(record.digest, []).append(record)
        return record


def require_writable(domain: Domain) -> None:
    """Refuse to add to a deployment of an earlier version."""
    if domain.version != NEWEST:
        raise FedtrailError(
            f"This deployment is of version {domain.version}, which can be read but not added to. "
            "Run `fedtrail upgrade`: first the operator, then each member."
        )
