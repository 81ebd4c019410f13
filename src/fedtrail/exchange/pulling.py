"""Pulling a release: nothing appears at its target until signer, CID and digest are checked."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from fedtrail.errors import FedtrailError, InputError, Unavailable
from fedtrail.exchange import archives
from fedtrail.exchange.progress import reported
from fedtrail.exchange.recalled import RecallCheck
from fedtrail.protocol.bodies import ReleaseLabel
from fedtrail.protocol.envelopes import SealError
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.members import parse_address
from fedtrail.protocol.reader import MAX_RELEASE_BYTES, NoKey, Reader
from fedtrail.protocol.releases import Release
from fedtrail.support.files import atomic_file, atomic_folder, require_new_file, require_vacant
from fedtrail.support.streams import Chunk

_JOIN_FIRST = "Only members can be readers, so begin with `fedtrail member request`. "


def require_trusted(ledger: Ledger, release: Release, signed_by: str) -> None:
    """Refuse a release that the named signer does not stand behind."""
    if (address := parse_address(signed_by)) is None:
        raise InputError(
            f"{signed_by!r} is not an address. Give the publisher's, 0x and 40 digits."
        )
    publisher = ledger.members.by_id[release.record.author]
    # A key vouches for those that it was rotated to, never for those before it.
    if not any(k.address == address and at < release.record.index for at, k in publisher.keys):
        raise FedtrailError(
            f"{release.ref} was signed by {ledger.signer(release.record)} ({publisher.name}), "
            f"not by {signed_by}. Nothing was written."
        )


def require_pullable(
    ledger: Ledger, release: Release, signed_by: str, out: Path, recalls: RecallCheck
) -> ReleaseLabel:
    """The release's label, after all of the checks that need neither a key nor the content."""
    require_trusted(ledger, release, signed_by)
    recalls.model(release.record)
    if release.label is None or release.record.size > MAX_RELEASE_BYTES:
        raise FedtrailError(
            f"{release.ref} is malformed, or of a newer format than this fedtrail's."
        )
    require_vacant(out) if release.label.folder else require_new_file(out)
    return release.label


def pull(
    reader: Reader, release: Release, signed_by: str, out: Path, recalls: RecallCheck | None = None
) -> None:
    """Write a release to `out`, which must not exist yet. Nothing in it is ever run."""
    recalls = recalls or RecallCheck(reader.ledger)
    label = require_pullable(reader.ledger, release, signed_by, out, recalls)
    content = reported(checked_content(reader, release), "Fetched", release.record.size)
    # Only the bytes show a recalled model that was saved again, or put into a folder.
    if label.folder:
        with atomic_folder(out) as folder:
            archives.unpack(content, folder)
            recalls.path(folder, release.ref, release.record.author)
    else:
        with atomic_file(out, overwrite=False) as file:
            file.writelines(content)
            file.flush()
            recalls.path(Path(file.name), release.ref, release.record.author)


def checked_content(reader: Reader, release: Release) -> Iterator[Chunk]:
    """A release's bytes. The iterator raises before it ends unless they are the signed ones."""
    publisher, hasher = reader.ledger.members.name(release.record.author), hashlib.sha256()
    try:
        for chunk in reader.release(release):
            hasher.update(chunk)
            yield chunk
    except NoKey as error:
        known = reader.ledger.members.by_address
        first = "" if any(k.public.address in known for k in reader.keys) else _JOIN_FIRST
        raise FedtrailError(f"{error}. {first}Ask {publisher} to run `fedtrail share`.") from None
    except Unavailable as error:
        raise Unavailable(
            f"{release.ref} cannot be fetched: {error}. The node of {publisher}, or of a member "
            "that has pulled it, must be up and reachable."
        ) from None
    except SealError as error:
        raise SealError(f"{release.ref} does not open: {error}. Nothing was written.") from None
    if hasher.digest() != release.record.digest:
        raise FedtrailError(
            f"{release.ref} is not the content that was signed. Nothing was written."
        )
