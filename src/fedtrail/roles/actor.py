"""A member at work: its keys, its view of the chain and its Kubo node."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import Any

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from fedtrail.chain.client import Chain
from fedtrail.errors import FedtrailError
from fedtrail.ipfs.kubo import IDLE_TIMEOUT, Kubo
from fedtrail.protocol import envelopes, tensors
from fedtrail.protocol.bodies import Keyring
from fedtrail.protocol.eip712 import address_text, word
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.members import Member
from fedtrail.protocol.reader import BadKeyring, Reader, key_flaw
from fedtrail.protocol.records import Record, Statement
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.v1.details import CONTENT
from fedtrail.protocol.violations import Violation
from fedtrail.support.streams import Chunk

log = logging.getLogger(__name__)


class Rotated(FedtrailError):
    """The member's key was replaced by one that the actor does not hold."""


class Actor:
    """Signs, seals and opens for one member. `keys` are its current key and any former ones.

    `kubo` may be a function that gives the node, since many statements have no content.
    """

    def __init__(
        self,
        chain: Chain,
        kubo: Kubo | Callable[[], Kubo],
        keys: Sequence[Key],
        *,
        quiet: bool = False,
    ) -> None:
        self.chain, self._kubo, self.keys = chain, kubo, keys
        self.reader = Reader(chain.ledger, keys, self._fetch)
        self.idle_timeout, self._quiet = IDLE_TIMEOUT, quiet
        self.fetch_until = math.inf  # The `time.monotonic` at which transfers are cut off.
        self._base: tuple[bytes, Tensors] | None = None

    @cached_property
    def kubo(self) -> Kubo:
        return self._kubo() if callable(self._kubo) else self._kubo

    @property
    def ledger(self) -> Ledger:
        return self.chain.ledger

    @property
    def member(self) -> Member:
        for key in self.keys:
            if member := self.ledger.members.by_address.get(key.public.address):
                return member
        raise FedtrailError(
            f"{address_text(self.keys[0].public.address)} is not a member of this deployment. "
            "Send the operator the file from `fedtrail member request`."
        )

    @property
    def key(self) -> Key:
        """The key that the registry now holds for this member."""
        member = self.member
        for key in self.keys:
            if key.public == member.key:
                return key
        raise Rotated(
            f"{member.name}'s key was rotated to {address_text(member.key.address)}, "
            "which is not among the keys loaded here. Start again from the home that holds it."
        )

    def require_standing(self) -> None:
        """Refuse to go on for a member that is revoked, or whose key is no longer one of these."""
        if self.member.revoked_at is not None:
            raise FedtrailError(f"{self.member.name} has been revoked, and can serve no more.")
        _ = self.key

    def statement(self, kind: Kind, **fields: Any) -> Statement:
        return Statement(kind=kind, author=self.member.id, **fields)

    def in_round(self, kind: Kind, task: Task, **fields: Any) -> Statement:
        """A statement about the task's current round, which builds on its base."""
        place = {"task": task.id, "round": len(task.rounds), "context": task.base_digest}
        return self.statement(kind, **place, **fields)

    def send(self, statement: Statement) -> Record:
        return self.chain.send(self.key, statement)

    def post(self, statement: Statement, event: str) -> None:
        """Send a statement that nothing of ours builds on, and log it."""
        self.chain.post(self.key, statement)
        self.report(statement, event)

    def report(self, record: Statement, event: str, level: int = logging.INFO) -> None:
        """Log one step in one line."""
        place = f"task {record.task}" + (f", round {record.round}" if record.round else "")
        level = logging.DEBUG if self._quiet and level == logging.INFO else level
        log.log(level, "%s: %s %s", place, self.member.name, event)

    def store(self, statement: Statement, content: Iterable[Chunk], channel: int) -> Statement:
        """Pin content, and give the statement its CID, size and channel."""
        cid, size = self.kubo.add(content)
        return replace(statement, cid=cid, details=CONTENT.pack(size, channel) + statement.details)

    def seal(self, statement: Statement, content: Iterable[Chunk], channel: Record) -> Statement:
        """Store content so that only the channel's readers can open it."""
        if not envelopes.can_seal_to(channel.body_as(Keyring).public_key):
            raise BadKeyring(self.ledger, channel, key_flaw(self.ledger, channel))
        bound_to = envelopes.binding(self.ledger.domain, statement)
        envelope = envelopes.seal(content, channel.body_as(Keyring).public_key, bound_to)
        return self.store(statement, envelope, channel.index)

    def seal_tensors(self, statement: Statement, content: Tensors, channel: Record) -> Statement:
        with ThreadPoolExecutor(1) as aside:  # Hashing overlaps the transfer.
            digest = aside.submit(tensors.digest, content)
            statement = self.seal(statement, tensors.pieces(content), channel)
        return replace(statement, digest=digest.result())

    def share_key(
        self, statement: Statement, key: X25519PrivateKey, readers: Iterable[int], purpose: int = 0
    ) -> Record:
        """Put a key on the record, with its private half wrapped to the readers' current keys."""
        members = self.ledger.members
        details = key.public_key().public_bytes_raw() + statement.details
        statement = replace(statement, context=word(members.epoch), details=details)
        keys = members.encryption_keys(readers, len(self.ledger.entries))
        keyring = envelopes.make_keyring(
            key, keys, envelopes.binding(self.ledger.domain, statement)
        )
        return self.send(self.store(statement, [keyring], purpose))

    def refresh_channel(self, task: Task, purpose: Purpose, area: int = 0) -> bool:
        """Open a channel that this member owns, if there is none or a reader's key has changed."""
        if task.fresh_channel(purpose, area):
            return False
        statement = self.statement(Kind.CHANNEL, task=task.id, area=area)
        readers = task.readers(purpose, area)
        try:
            record = self.share_key(statement, X25519PrivateKey.generate(), readers, purpose)
        except Violation as violation:
            # A command and this member's running role both try, and a key may change meanwhile.
            if violation.rule not in ("already_submitted", "stale_keys"):
                raise
            if not task.fresh_channel(purpose, area):
                self.chain.wait(0.25)
                self.chain.sync()
        else:
            self.report(record, f"shared a new key for {purpose.label}")
        return True

    def channel(self, task: Task, purpose: Purpose, area: int = 0) -> Record:
        """A fresh channel that this member owns, opened now if need be."""
        while not (channel := task.fresh_channel(purpose, area)):
            self.refresh_channel(task, purpose, area)
        return channel

    def base(self, task: Task) -> Tensors:
        """The current round's base model, read once."""
        record = task.round.base
        if self._base is None or self._base[0] != record.digest:
            self._base = None  # Free the old one first.
            self._base = record.digest, self.reader.tensors(record)
        return self._base[1]

    def base_to_judge_by(self, task: Task) -> Tensors:
        """`base`, or nothing in a round that does not train, whose inputs are not models."""
        return self.base(task) if task.round.type.trains else {}

    def remember(self, record: Record, model: Tensors) -> None:
        """Keep a global model that is likely to be the next base."""
        self._base = record.digest, model

    def _fetch(self, record: Record) -> Iterator[Chunk]:
        return self.kubo.stream(record.cid, record.size, self.idle_timeout, self.fetch_until)
