"""The ledger: the state that a deployment's records add up to, by the contracts' own rules.

Whoever reads records replays them here, signatures included, and so need not trust the chain.
"""

from fedtrail.errors import InputError
from fedtrail.protocol import task_rules
from fedtrail.protocol.eip712 import Domain, address_text
from fedtrail.protocol.members import Members
from fedtrail.protocol.records import Checkpoint, Entry, Kind, Record, fold
from fedtrail.protocol.releases import Releases
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.violations import require


class Ledger:
    """Members, tasks and releases, with the entries that they came from."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.entries: list[Entry] = []
        self.heads = [domain.id]  # heads[n] commits to the first n entries.
        self.records: dict[int, Record] = {}  # By index; only those that kept the rules.
        self.members = Members(domain)
        self.tasks: dict[int, Task] = {}
        self.results: dict[bytes, list[Record]] = {}  # Global models, by digest.
        self.releases = Releases(self.members)

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.domain.id, len(self.entries), self.heads[-1])

    def extends(self, checkpoint: Checkpoint) -> bool:
        """Whether this history begins with the one that the checkpoint commits to."""
        same = self.heads[checkpoint.count : checkpoint.count + 1] == [checkpoint.head]
        return same and checkpoint.deployment == self.domain.id

    def task(self, number: int) -> Task:
        if number not in self.tasks:
            known = f"The tasks are 1 to {len(self.tasks)}" if self.tasks else "None has opened"
            raise InputError(f"There is no task {number}. {known}.")
        return self.tasks[number]

    def signer(self, record: Record) -> str:
        """The address that signed a record."""
        key = self.members.by_id[record.author].key_at(record.index)
        assert key is not None
        return address_text(key.address)

    def append(self, entry: Entry) -> Record:
        """Take the next entry. One that raises a violation is hashed, and changes nothing else."""
        index = len(self.entries)
        self.entries.append(entry)
        self.heads.append(fold(self.heads[-1], entry.raw))
        record = Record.parse(entry.raw, index)
        tag = self.domain.id[:4]
        require(record.tag == tag, "wrong_deployment", record.tag, tag)
        self.domain.verify(record.hash(), record.signature, self.members.signer_of(record))
        self._apply(record)
        self.records[index] = record
        if record.kind is Kind.GLOBAL_MODEL and record.cid:
            self.results.setdefault(record.digest, []).append(record)
        return record

    def _apply(self, record: Record) -> None:
        next_task = len(self.tasks) + 1
        match record.kind:
            case Kind.ADMIT:
                self.members.admit(record)
            case Kind.REVOKE:
                self.members.revoke(record)
            case Kind.ROTATE:
                self.members.rotate(record)
            case Kind.HANDOVER:
                self.members.hand_over(record)
            case Kind.ANNOUNCE:
                self.members.announce(record)
            case Kind.SHARE:
                self.releases.share(record)
            case Kind.PUBLISH:
                self.releases.publish(record)
            case Kind.RECALL:
                self.releases.recall(record)
            case Kind.OPEN:
                self.tasks[next_task] = task_rules.open_task(record, self.members, next_task)
            case _:
                require(record.task in self.tasks, "wrong_task", record.task, next_task)
                task_rules.apply(self.tasks[record.task], record)
