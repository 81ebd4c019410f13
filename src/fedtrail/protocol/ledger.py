"""The ledger: the state that a deployment's records add up to, by the contracts' own rules.

Whoever reads records replays them here, signatures included, and so need not trust the chain.
"""

from fedtrail.errors import InputError
from fedtrail.protocol.checkpoints import Checkpoint
from fedtrail.protocol.eip712 import Domain, address_text
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Members
from fedtrail.protocol.records import RawRecord, Record, Statement, fold
from fedtrail.protocol.releases import ReleaseIndex
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.versions import VERSIONS
from fedtrail.protocol.violations import require


class Ledger:
    """Members, tasks and releases, with the entries that they came from."""

    def __init__(self, domain: Domain) -> None:
        self.domain, self.version = domain, VERSIONS[domain.version]
        self.entries: list[RawRecord] = []
        self.heads = [domain.id]  # heads[n] commits to the first n entries.
        self.records: dict[int, Record] = {}  # By index; only those that kept the rules.
        self.members = Members(domain)
        self.tasks: dict[int, Task] = {}
        self.results: dict[bytes, list[Record]] = {}  # Global models, by digest.
        self.releases = ReleaseIndex()

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.domain.id, len(self.entries), self.heads[-1], self.domain.version)

    def extends(self, checkpoint: Checkpoint) -> bool:
        """Whether this history begins with the one that the checkpoint commits to."""
        same = self.heads[checkpoint.count : checkpoint.count + 1] == [checkpoint.head]
        return same and checkpoint.deployment == self.domain.id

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
        return self.version.sign(statement, self.domain, key)

    def append(self, entry: RawRecord) -> Record:
        """Take the next entry: check its signature, then apply the contracts' rules to it.

        Raises:
            Violation: The contracts should have refused it. It is folded into the running hash all
                the same, and changes nothing else.
        """
        index = len(self.entries)
        self.entries.append(entry)
        self.heads.append(fold(self.heads[-1], entry.raw))
        record = self.version.parse(entry.raw, index)
        tag = self.domain.id[:4]
        require(record.tag == tag, "wrong_deployment", record.tag, tag)
        self.domain.verify(record.struct_hash, record.signature, self.members.signer_of(record))
        self.version.apply(self, record)
        self.records[index] = record
        if record.kind is Kind.GLOBAL_MODEL and record.cid:
            self.results.setdefault(record.digest, []).append(record)
        return record
