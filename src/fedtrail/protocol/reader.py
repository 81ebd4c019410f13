"""Opening what records point to, the same way for a role and for an auditor."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from fedtrail.errors import FedtrailError, InputError
from fedtrail.protocol import envelopes
from fedtrail.protocol.bodies import Channel, Keyring, Share
from fedtrail.protocol.cids import NOWHERE
from fedtrail.protocol.envelopes import SealError
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.model_formats import (
    MAX_MODEL_BYTES,
    Sealed,
    first_size,
    open_model,
    source_rounds,
)
from fedtrail.protocol.records import Record
from fedtrail.protocol.releases import Release
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.verdicts import Reason, Rejected
from fedtrail.protocol.versions import binding
from fedtrail.support.streams import Chunk
from fedtrail.support.text import listed

MAX_RELEASE_BYTES = 1 << 40
_SLACK_BYTES = 64 << 10  # Two files of the same tensors differ only in their headers.

Fetch = Callable[[Record], Iterable[Chunk]]
"""Yields a record's stored bytes, and raises before it ends unless they match the CID."""


class NoKey(FedtrailError):
    """None of the keys at hand is among the content's readers."""


class BadKeyring(SealError):
    """A channel's owner did not wrap its key rightly to its readers."""

    def __init__(self, ledger: Ledger, channel: Record, cause: object) -> None:
        owner = ledger.members.name(channel.author)
        super().__init__(f"the key that {owner} shared is not usable: {cause}")


class Reader:
    """Holds private keys, and the channel keys unwrapped with them.

    `skim` is a `Fetch` that need not hash the bytes. It is used only for a round's base, which its
    digest vouches for, and on whose bytes no verdict rests.
    """

    def __init__(
        self,
        ledger: Ledger,
        keys: Sequence[Key],
        fetch: Fetch,
        unwrapped: dict[int, X25519PrivateKey] | None = None,
        *,
        skim: Fetch | None = None,
    ) -> None:
        self.ledger, self.keys, self.fetch = ledger, keys, fetch
        self._unwrapped = unwrapped or {}  # By the index of the channel's record.
        self._skim, self._lock = skim, threading.RLock()
        self._held: tuple[Record, Tensors] | None = None

    def wraps(self, channel: Record) -> dict[int, bytes]:
        """The keyring of a channel or a share, which must list exactly its readers."""
        readers = self.ledger.members.encryption_keys(
            readers_of(self.ledger, channel), channel.index
        )
        try:
            if flaw := key_flaw(self.ledger, channel):
                raise SealError(flaw)
            wraps = envelopes.read_keyring(b"".join(self.fetch(channel)))
            if wraps.keys() != readers.keys():
                raise SealError("it is wrapped to other members than its readers")
        except SealError as error:
            raise BadKeyring(self.ledger, channel, error) from None
        return wraps

    def channel_key(self, channel: Record) -> X25519PrivateKey:
        """The private key of a channel or a share."""
        if channel.index not in self._unwrapped:
            member, key = self._own_key(channel)
            wrap, bound_to = self.wraps(channel)[member], self._binding(channel)
            try:
                self._unwrapped[channel.index] = envelopes.unwrap_key(
                    wrap, key.decryption, channel.body_as(Keyring).public_key, bound_to
                )
            except SealError as error:
                raise BadKeyring(self.ledger, channel, f"for member {member}, {error}") from None
        return self._unwrapped[channel.index]

    def tensors(self, record: Record, base: Tensors | None = None) -> Tensors:
        """Fetch and open a task record's content, and check it against the signed digest.

        Args:
            base: For whoever judges a global model: its base, which is all that it may point to.

        Raises:
            Rejected: It is not what the record claims. Its reason goes into a server's verdict.
            NoKey: None of the keys at hand is a reader's.
            BadKeyring: The channel's owner wrapped its key wrongly.
            Unavailable: No node serves the bytes.
        """
        return self._open(record, self.fetch, base)

    def base(self, record: Record) -> Tensors:
        """`tensors`, for a first or global model. The last one is kept, and must not be changed."""
        with self._lock:
            if self._held is None or self._held[0] != record:
                model = None
                if self._skim:
                    with suppress(Rejected):  # Only checked bytes can show whose fault that is.
                        model = self._open(record, self._skim, None)
                self._held = record, self.tensors(record) if model is None else model
            return self._held[1]

    def sources(self, record: Record) -> list[Record]:
        """The first and global models whose envelopes hold the tensors of this one."""
        rounds = source_rounds(self.base(record))
        return list(filter(None, map(self.ledger.tasks[record.task].model_of, rounds)))

    def hold(self, record: Record, model: Tensors) -> None:
        """Keep a global model that was just sealed or opened, and is likely to be the next base."""
        self._held = record, model

    def release_key(self, release: Release) -> X25519PrivateKey:
        """The key of a release that is not public, from any share that reaches us."""
        failure: FedtrailError = NoKey(f"{release.ref} is not shared with this key")
        for share in reversed(shares_of(self.ledger, release)):
            try:
                return self.channel_key(share)
            except NoKey:
                continue
            except FedtrailError as error:
                failure = error
        raise failure

    def release(self, release: Release) -> Iterator[Chunk]:
        """A release's plain bytes. They are sound only once the iterator has ended."""
        if release.public:
            return iter(self.fetch(release.record))
        key = self.release_key(release)
        return envelopes.unseal(self.fetch(release.record), key, self._binding(release.record))

    def _own_key(self, channel: Record) -> tuple[int, Key]:
        readers = readers_of(self.ledger, channel)
        for key in self.keys:
            member = self.ledger.members.by_address.get(key.public.address)
            if member and member.id in readers and member.key_at(channel.index) == key.public:
                return member.id, key
        what = "a release"
        if channel.kind is Kind.CHANNEL:
            what = f"task {channel.task}'s {channel.body_as(Channel).purpose.label}"
        names = [self.ledger.members.name(member) for member in dict.fromkeys(readers)]
        owners = f"as of record {channel.index}, of {listed(names, 5)}"
        raise NoKey(f"This key cannot open {what}. That takes the key, {owners}.")

    def _binding(self, record: Record) -> bytes:
        return binding(record.domain, record)

    def _open(self, record: Record, fetch: Fetch, base: Tensors | None) -> Tensors:
        key, streams = self.channel_key(public_checks(self.ledger, record)), []

        def stream(source: Record) -> Iterator[Chunk]:
            streams.append(iter(fetch(source)))
            return streams[-1]

        held = self._held
        sealed = Sealed(
            record=record,
            task=self.ledger.tasks[record.task],
            key=key,
            fetch=stream,
            read_base=lambda: self.base(self.ledger.round_of(record).base),
            held=held[1] if held and held[0].task == record.task else None,
            judged_against=base,
        )
        try:
            opened, digest = open_model(sealed)
        except (SealError, InputError):
            for _ in chain(*streams):
                pass  # Raises if the copy, and not the author, is at fault.
            raise Rejected(Reason.UNREADABLE, record) from None
        if digest != record.digest:
            raise Rejected(Reason.WRONG_DIGEST, record)
        return opened


def public_checks(ledger: Ledger, record: Record) -> Record:
    """The channel of a task record's content, after the checks that need no key."""
    task = ledger.tasks[record.task]
    limit = MAX_MODEL_BYTES
    if record.round and task.first_model:
        as_the_base = first_size(task) + _SLACK_BYTES
        limit = task.rounds[record.round - 1].type.max_bytes or as_the_base
    if record.cid in (b"", NOWHERE):
        raise Rejected(Reason.EMPTY, record)
    if record.size > limit:
        raise Rejected(Reason.OVERSIZED, record)
    if (channel := task.channel_of(record)) is None:
        raise Rejected(Reason.WRONG_CHANNEL, record)
    return channel


def key_flaw(ledger: Ledger, channel: Record) -> str | None:
    """Why a channel's or a share's key cannot be used, where anyone can tell."""
    return envelopes.keyring_flaw(channel, ledger.members, readers_of(ledger, channel))


def shares_of(ledger: Ledger, release: Release) -> list[Record]:
    """The publisher's records that wrap this release's key."""
    first = ledger.records.get(release.record.channel)
    if first is None or first.kind is not Kind.SHARE or first.index > release.record.index:
        return []
    return ledger.releases.shares.get(
        (release.record.author, first.body_as(Keyring).public_key), []
    )


def readers_of(ledger: Ledger, channel: Record) -> Sequence[int]:
    """The members that a channel or a share is for."""
    if channel.kind is Kind.SHARE:
        return channel.body_as(Share).readers
    return ledger.tasks[channel.task].readers(channel.body_as(Channel).purpose, channel.area)
