"""Pulling a release: nothing appears at its target until signer, CID and digest are checked."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from fedtrail.errors import FedtrailError, InputError
from fedtrail.exchange import archives
from fedtrail.files import atomic_file, atomic_folder
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.members import parse_address
from fedtrail.protocol.reader import MAX_RELEASE_BYTES, NoKey, Reader
from fedtrail.protocol.releases import Release
from fedtrail.streams import Chunk


def require_trusted(ledger: Ledger, release: Release, signed_by: str) -> None:
    """Refuse a release that is recalled, or that the named signer does not stand behind."""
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
    if release.recall and (notice := release.notice):
        cause = f" It was reached by {notice.cause}." if notice.cause else ""
        raise FedtrailError(
            f"{release.ref} was recalled by {ledger.members.name(release.recall.author)}: "
            f"{notice.reason.rstrip('.')}.{cause} Nothing was written."
        )


def pull(reader: Reader, release: Release, signed_by: str, out: Path) -> None:
    """Write a release to `out`, which must not exist yet. Nothing in it is ever run."""
    require_trusted(reader.ledger, release, signed_by)
    if release.label is None or release.record.size > MAX_RELEASE_BYTES:
        raise FedtrailError(
            f"{release.ref} is malformed, or of a newer format than this fedtrail's."
        )
    content = checked_content(reader, release)
    if release.label.folder:
        with atomic_folder(out) as folder:
            archives.unpack(content, folder)
    else:
        with atomic_file(out, overwrite=False) as file:
            file.writelines(content)


def checked_content(reader: Reader, release: Release) -> Iterator[Chunk]:
    """A release's bytes. The iterator raises before it ends unless they are the signed ones."""
    try:
        content = reader.release(release)
    except NoKey as error:
        publisher = reader.ledger.members.name(release.record.author)
        raise FedtrailError(f"{error}. Ask {publisher} to run `fedtrail share`.") from None
    hasher = hashlib.sha256()
    for chunk in content:
        hasher.update(chunk)
        yield chunk
    if hasher.digest() != release.record.digest:
        raise FedtrailError(
            f"{release.ref} is not the content that was signed. Nothing was written."
        )
