"""A member at work: its keys, its view of the chain and its Kubo node."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from msgspec import structs

from fedtrail.chain.client import Chain
from fedtrail.errors import FedtrailError
from fedtrail.ipfs.kubo import IDLE_TIMEOUT, Kubo
from fedtrail.protocol import envelopes
from fedtrail.protocol.bodies import Channel, Keyring, Stored
from fedtrail.protocol.eip712 import address_text, word
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.ledger import Ledger, require_writable
from fedtrail.protocol.members import Member
from fedtrail.protocol.reader import BadKeyring, Reader, key_flaw
from fedtrail.protocol.records import Record, Statement
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.v2.content import Model, hashed, seal
from fedtrail.protocol.versions import binding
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
        self.reader = Reader(chain.ledger, keys, self._fetch, skim=self._skim)
        self.idle_timeout, self.quiet = IDLE_TIMEOUT, quiet
        self.fetch_until = math.inf  # The `time.monotonic` at which transfers are cut off.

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
        require_writable(self.ledger.domain)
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
        level = logging.DEBUG if self.quiet and level == logging.INFO else level
        log.log(level, "%s: %s %s", place, self.member.name, event)

    def store(self, statement: Statement, content: Iterable[Chunk]) -> Statement:
        """Pin content, and give the statement its CID and size."""
        return _stored(statement, *self.kubo.add(content))

    def seal(self, statement: Statement, content: Iterable[Chunk], channel: Record) -> Statement:
        """Store a release so that only the channel's readers can open it."""
        envelope = envelopes.seal(content, *self._sealing(statement, channel))
        return self.store(_with_body(statement, channel=channel.index), envelope)

    def seal_tensors(
        self, statement: Statement, content: Tensors, channel: Record, base: Tensors | None = None
    ) -> tuple[Statement, Model]:
        """Store the tensors that differ from `base`, for the channel's readers.

        Returns:
            The statement with its CID and digest, and the model as a reader would open it.
        """
        base = base if isinstance(base, Model) else None
        model, stands_alone = Model(), statement.kind in (Kind.FIRST_MODEL, Kind.GLOBAL_MODEL)
        model.update(known := hashed(content, base))
        model.digests = known.digests
        envelope, model.places = seal(
            model,
            *self._sealing(statement, channel),
            base,
            round_number=statement.round if stands_alone else None,
        )
        statement = replace(_with_body(statement, channel=channel.index), digest=model.digest)
        return _stored(statement, *self.kubo.add_unhashed(envelope)), model

    def share_key(
        self, statement: Statement, key: X25519PrivateKey, readers: Iterable[int]
    ) -> Record:
        """Put a key on the record, with its private half wrapped to the readers' current keys."""
        members, public_key = self.ledger.members, key.public_key().public_bytes_raw()
        statement = replace(
            _with_body(statement, public_key=public_key), context=word(members.epoch)
        )
        keys = members.encryption_keys(readers, len(self.ledger.entries))
        keyring = envelopes.make_keyring(key, keys, binding(self.ledger.domain, statement))
        return self.send(self.store(statement, [keyring]))

    def refresh_channel(self, task: Task, purpose: Purpose, area: int = 0) -> bool:
        """Open a channel that this member owns, if there is none or a reader's key has changed."""
        if task.fresh_channel(purpose, area):
            return False
        body = Channel(0, b"", purpose, earlier=len(task.channels_of(purpose, area)))
        statement = self.statement(Kind.CHANNEL, task=task.id, area=area, body=body)
        readers = task.readers(purpose, area)
        try:
            record = self.share_key(statement, X25519PrivateKey.generate(), readers)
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
        """The current round's base model, read once. It must not be changed."""
        return self.reader.base(task.round.base)

    def base_to_judge_by(self, task: Task) -> Tensors:
        """`base`, or nothing in a round that does not train, whose inputs are not models."""
        return self.base(task) if task.round.type.trains else {}

    def _sealing(self, statement: Statement, channel: Record) -> tuple[bytes, bytes]:
        """The public key to seal to, and what ties the envelope to its statement."""
        if not envelopes.can_seal_to(public_key := channel.body_as(Keyring).public_key):
            raise BadKeyring(self.ledger, channel, key_flaw(self.ledger, channel))
        return public_key, binding(self.ledger.domain, statement)

    def _skim(self, record: Record) -> Iterator[Chunk]:
        return self.kubo.skim(record.cid, record.size, self.idle_timeout)

    def _fetch(self, record: Record) -> Iterator[Chunk]:
        return self.kubo.stream(record.cid, record.size, self.idle_timeout, self.fetch_until)


def _with_body(statement: Statement, **fields: Any) -> Statement:
    assert isinstance(statement.body, Stored)
    return replace(statement, body=structs.replace(statement.body, **fields))


def _stored(statement: Statement, cid: bytes, size: int) -> Statement:
    return replace(_with_body(statement, size=size), cid=cid)
