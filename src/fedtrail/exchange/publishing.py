"""Publishing a release, sharing it with a later member, and recalling it."""

import hashlib
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from msgspec import structs

from fedtrail.errors import FedtrailError, InputError
from fedtrail.exchange import archives
from fedtrail.exchange.digests import tensor_digests
from fedtrail.exchange.progress import reported
from fedtrail.exchange.recalled import RecallCheck
from fedtrail.protocol import tensors
from fedtrail.protocol.ancestry import is_adopted, known_model, whole_size
from fedtrail.protocol.bodies import Notice, Publication, ReleaseLabel, Share
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Member
from fedtrail.protocol.reader import MAX_RELEASE_BYTES
from fedtrail.protocol.records import Record
from fedtrail.protocol.releases import MAX_PARENTS, NAME, PUBLIC, VERSION, Release
from fedtrail.protocol.violations import Violation
from fedtrail.roles.actor import Actor
from fedtrail.support.streams import Chunk

MAX_CARD_BYTES = 64_000
# A keystore, a deployment file, a swarm key, and any private key in PEM.
_KEY = re.compile(rb'"kdfparams"|"swarm_key"|^/key/swarm/psk/|^-----BEGIN [A-Z ]*PRIVATE KEY-----')
_KEY_FILE_BYTES = 4096

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Listing:
    """How a release is to appear."""

    name: str
    version: str | None = None  # By default, the next number.
    parents: Sequence[Record] = ()
    card: str = ""
    public: bool = False
    readers: Sequence[Member] | None = None  # By default, every member.
    allow_recalled: bool = False


def publish_path(actor: Actor, path: Path, listing: Listing) -> Release:
    """Publish a file or a folder. A file that is a task's model is recorded as that."""
    if path.resolve().name.startswith("models--") and (
        snapshots := sorted(path.glob("snapshots/*"))
    ):
        raise InputError(
            f"{path} is a Hugging Face cache, which holds each file twice and does not load as a "
            f"model. Publish one of its snapshots, such as {snapshots[0]}"
        )
    listed = archives.entries(path)
    for name, size, _ in listed:
        if size and size < _KEY_FILE_BYTES and _KEY.search((path / name).read_bytes()):
            raise InputError(
                f"{path / name} holds a key, and a release is for good. Publish the model alone."
            )
    if not (total := sum(entry.size or 0 for entry in listed)):
        raise InputError(f"{path} is empty, so there is nothing to publish.")
    if total > MAX_RELEASE_BYTES // 2:
        raise InputError(f"{path} is over 512 GiB. Publish it in parts.")
    source = None if (folder := path.is_dir()) else _same_model(actor, path, total, listing)
    _check_parents(actor, source, listing).path(path, str(path))
    content = reported(archives.pack(path, listed), "Stored", total)
    return _publish(actor, content, listing, source, folder=folder)


def publish_model(actor: Actor, model: Record, listing: Listing) -> Release:
    """Publish a task's model as a safetensors file."""
    _check_parents(actor, model, listing)
    content = tensors.pieces(actor.reader.tensors(model))
    return _publish(actor, content, listing, model, folder=False)


def share(
    actor: Actor, release: Release, readers: Sequence[Member], *, allow_recalled: bool = False
) -> None:
    """Let more members read a release. Its content stays as it is."""
    if release.public:
        raise InputError(f"{release.ref} is public: anyone can read it already.")
    if release.record.author != actor.member.id:
        publisher = actor.ledger.members.name(release.record.author)
        raise FedtrailError(f"Only {publisher}, its publisher, can share {release.ref}.")
    RecallCheck(actor.ledger, actor.member.id, allow=allow_recalled).model(release.record)
    _share(actor, actor.reader.release_key(release), readers)


def recall(actor: Actor, release: Release, notice: Notice) -> None:
    """Stop a release, as its publisher or the operator."""
    if not notice.reason.strip():
        raise InputError("A recall needs a reason. Give it with --reason.")
    actor.send(actor.statement(Kind.RECALL, context=release.record.struct_hash, body=notice))


def _publish(
    actor: Actor, content: Iterable[Chunk], listing: Listing, source: Record | None, *, folder: bool
) -> Release:
    ledger = actor.ledger
    _vacant_version(actor, listing)  # Before any content is stored.
    _require_card(listing.card)
    parents = tuple(dict.fromkeys(p.struct_hash for p in (source, *listing.parents) if p))
    if len(parents) > MAX_PARENTS:
        raise InputError(f"A release names at most {MAX_PARENTS} parents. Name the nearest ones.")
    label = ReleaseLabel(folder=folder, same_as_parent=bool(source), card=listing.card)
    body = Publication(0, PUBLIC, listing.name.encode(), b"", label, parents)
    statement, hasher = actor.statement(Kind.PUBLISH, body=body), hashlib.sha256()

    def hashed() -> Iterator[Chunk]:
        for chunk in content:
            hasher.update(chunk)
            yield chunk

    if listing.public:
        statement = actor.store(statement, hashed())
    else:
        everyone = [m for m in ledger.members.by_id.values() if m.revoked_at is None]
        readers = [actor.member, *(everyone if listing.readers is None else listing.readers)]
        statement = actor.seal(
            statement, hashed(), _share(actor, X25519PrivateKey.generate(), readers)
        )
    while True:
        # Another command may have taken the next number while the content was being stored.
        actor.chain.sync()
        assert isinstance(statement.body, Publication)
        body = structs.replace(statement.body, version=_vacant_version(actor, listing).encode())
        try:
            record = actor.send(replace(statement, digest=hasher.digest(), body=body))
        except Violation as violation:
            if violation.rule != "version_taken":
                raise
        else:
            return ledger.releases.by_index[record.index]


def _require_card(card: str) -> None:
    """A card is public for good, so a file that was named in its place must not get through."""
    if len(encoded := card.encode(errors="replace")) > MAX_CARD_BYTES:
        raise InputError(f"A model card has at most {MAX_CARD_BYTES:,} bytes. Shorten it.")
    if "\0" in card or "\ufffd" in card or _KEY.search(encoded):
        raise InputError(
            "The model card holds a key or is not UTF-8 text, and a card is public. "
            "Is it the right file?"
        )


def _vacant_version(actor: Actor, listing: Listing) -> str:
    """The version to publish under."""
    if not NAME.fullmatch(listing.name):
        raise InputError(
            f"{listing.name!r} cannot be a release's name. Use up to 100 letters, digits and "
            ". _ - /, not only digits; give the version with --version."
        )
    earlier = actor.ledger.releases.versions(listing.name)
    known = actor.ledger.releases.names.get(listing.name.encode())
    if known and actor.member.id not in (known.owner, *known.publishers):
        name = actor.ledger.members.name(known.owner)
        raise FedtrailError(f"The name {listing.name} belongs to {name}. Choose another.")
    taken = {release.version for release in earlier}
    numbers = (int(version) for version in taken if re.fullmatch("[0-9]+", version))
    version = str(max(numbers, default=0) + 1) if listing.version is None else listing.version
    if not VERSION.fullmatch(version):
        raise InputError(f"{version!r} cannot be a version. Use one such as 2 or 1.4.0.")
    if version in taken:
        raise FedtrailError(
            f"{listing.name}@{version} exists and can never be overwritten. Name another version."
        )
    return version


def _share(actor: Actor, key: X25519PrivateKey, readers: Sequence[Member]) -> Record:
    for member in readers:
        if member.revoked_at is not None:
            raise FedtrailError(f"{member.name} is revoked, so nothing more is shared with it.")
    ids = sorted({member.id for member in readers})
    statement = actor.statement(Kind.SHARE, body=Share(0, b"", tuple(ids)))
    return actor.share_key(statement, key, ids)


def _check_parents(actor: Actor, source: Record | None, listing: Listing) -> RecallCheck:
    check = RecallCheck(actor.ledger, actor.member.id, allow=listing.allow_recalled)
    for parent in filter(None, (source, *listing.parents)):
        check.model(parent)
    return check


def _same_model(actor: Actor, path: Path, size: int, listing: Listing) -> Record | None:
    """The task's model that a file holds: one named as a parent, or else the member's own."""
    ledger = actor.ledger
    sizes = (whole_size(ledger, model) for models in ledger.results.values() for model in models)
    if not any(abs(stored - size) < (1 << 20) + size // 10 for stored in sizes):
        return None
    digests = sorted(tensor_digests(path, ledger))
    claims = [m for d in digests for m in ledger.results.get(d, ()) if is_adopted(ledger, m)]
    named = next((model for model in claims if model in listing.parents), None)
    model = named or known_model(ledger, digests, actor.member.id)
    if claims and not model:
        log.warning(
            "Task %d, which you had no part in, claims these tensors. It is not recorded as their "
            "source unless you add --parent record:%d.",
            *(claims[0].task, claims[0].index),
        )
    return model
