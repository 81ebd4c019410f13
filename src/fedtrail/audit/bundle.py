"""The bundle: a CAR file with every record, and the content of what is audited."""

import logging
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
from msgspec import Meta

from fedtrail.audit.verifier.scope import content_of, scope_of
from fedtrail.errors import InputError, Unavailable
from fedtrail.ipfs import car
from fedtrail.ipfs.car import CarReader, CarWriter, DamagedCar
from fedtrail.protocol.cids import DAG_CBOR, cid_of, cid_text
from fedtrail.protocol.eip712 import Domain
from fedtrail.protocol.ledger import Ledger, Predecessor
from fedtrail.protocol.reader import Fetch
from fedtrail.protocol.records import MAX_STATEMENT_BYTES, RawRecord, Record
from fedtrail.protocol.versions import NEWEST
from fedtrail.support.files import atomic_file
from fedtrail.support.streams import Chunk

MAX_FILES, MAX_SUBJECTS = 1_000_000, 256  # With these, the manifest stays a small block.
_PAGE_LINKS = 20_000  # Keeps a page of links within one block.
_ENTRY = struct.Struct(">I32s")  # The record's length and transaction; the record follows.
_LEAST_RECORD_BYTES = 110
_MOST_REPEATED_BYTES = 1 << 30  # Equal blocks are held once, so a few can stand for terabytes.

_Number = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_Address = Annotated[str, Meta(pattern=r"^[0-9a-f]{40}\Z")]
_Nonce = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]

log = logging.getLogger(__name__)


class _Predecessor(msgspec.Struct, forbid_unknown_fields=True):
    registry: _Address
    nonce: _Nonce
    records: Annotated[int, Meta(ge=1, le=2**32 - 1)]


class _Manifest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    fedtrail: Annotated[
        int, Meta(ge=1, le=NEWEST)
    ]  # The bundle's format, which is its deployment's version.
    chain_id: _Number
    registry: _Address
    nonce: _Nonce
    subjects: Annotated[list[_Number], Meta(min_length=1)]
    records: bytes
    records_size: _Number
    content: list[bytes]
    predecessor: _Predecessor | None = None


def write_bundle(
    path: Path, ledger: Ledger, subjects: Sequence[Record], fetch: Fetch
) -> list[Record]:
    """Write the bundle of some tasks or releases. Returns the records whose content is gone."""
    needed = content_of(ledger, scope_of(ledger, subjects))
    if len(needed) > MAX_FILES or len(subjects) > MAX_SUBJECTS:
        raise InputError(
            f"A bundle holds at most {MAX_SUBJECTS} subjects and {MAX_FILES:,} files. "
            "Export fewer, or audit them on the live chain."
        )
    with atomic_file(path, overwrite=False) as file:
        return write_car(file, ledger, ledger.entries, [s.index for s in subjects], needed, fetch)


def write_car(
    file: BinaryIO,
    ledger: Ledger,
    entries: Sequence[RawRecord],
    subjects: Sequence[int],
    content: Iterable[Record],
    fetch: Fetch,
) -> list[Record]:
    """Write exactly these entries and this content, as of the ledger's deployment."""
    writer, held, gone = CarWriter(file), dict[bytes, None](), []
    for record in content:
        try:
            if record.cid not in held:
                held[writer.add_file(fetch(record))] = None
        except Unavailable:
            log.warning("The bundle lacks the %s of record %d.", record.kind.label, record.index)
            gone.append(record)

    def add(value: object) -> bytes:
        block = car.encode(value)
        return writer.add_block(cid_of(block, DAG_CBOR), block)

    links = list(held)
    pages = [add(links[at : at + _PAGE_LINKS]) for at in range(0, len(links), _PAGE_LINKS)]
    records = writer.add_file(_ENTRY.pack(len(e.raw), e.transaction) + e.raw for e in entries)
    domain, old = ledger.domain, ledger.predecessor
    manifest = _Manifest(
        domain.version,
        *(domain.chain_id, domain.registry.hex(), domain.nonce.hex()),
        subjects=list(subjects),
        records=records,
        records_size=sum(_ENTRY.size + len(entry.raw) for entry in entries),
        content=pages,
        predecessor=old
        and _Predecessor(old.domain.registry.hex(), old.domain.nonce.hex(), old.records),
    )
    writer.finish(add(msgspec.to_builtins(manifest, builtin_types=(bytes,))))
    return gone


class Bundle:
    """An open bundle, every block of which has been checked against its CID."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._car = CarReader(file, name)
        found = car.decode(self._car.block(self._car.root))
        version = found.get("fedtrail") if isinstance(found, dict) else None
        if type(version) is not int or not 0 < version < 1000:
            raise InputError(f"{name} is a CAR file, but not a fedtrail bundle.")
        if version > NEWEST:
            raise InputError(
                f"{name} is a bundle of format {version}. Upgrade fedtrail to read it."
            )
        try:
            manifest = msgspec.convert(found, _Manifest, builtin_types=(bytes,))
        except msgspec.ValidationError as error:
            raise DamagedCar(f"its manifest is malformed: {error}") from None
        self._manifest = manifest
        if manifest.predecessor and manifest.fedtrail == 1:
            raise DamagedCar("its manifest is malformed: version 1 has no predecessor")
        if manifest.records_size > self._car.size:  # No valid record comes twice.
            raise DamagedCar("its records are longer than the whole file")
        self.subjects = manifest.subjects
        self._records = manifest.records, manifest.records_size
        pages = set(manifest.content)
        self.content = {link for page in pages for link in car.decode_links(self._car.block(page))}
        seen = {self._car.root, *pages}
        for root in (self._records[0], *self.content):
            self._car.tree(root, seen)
        if strays := self._car.places.keys() - seen:
            raise DamagedCar(f"nothing links to its block {cid_text(min(strays))}")

    def new_ledger(self) -> Ledger:
        """An empty ledger for its records."""
        manifest, old = self._manifest, self._manifest.predecessor

        def domain(of: _Manifest | _Predecessor, version: int) -> Domain:
            registry, nonce = bytes.fromhex(of.registry), bytes.fromhex(of.nonce)
            return Domain(manifest.chain_id, registry, nonce, version)

        return Ledger(
            domain(manifest, manifest.fedtrail),
            Predecessor(domain(old, 1), old.records) if old else None,
        )

    def entries(self) -> Iterator[RawRecord]:
        rest = b""
        try:
            for chunk in self._car.stream(*self._records):
                data, at = rest + chunk, 0
                while at + _ENTRY.size <= len(data):
                    length, transaction = _ENTRY.unpack_from(data, at)
                    if not _LEAST_RECORD_BYTES <= length <= 8 + MAX_STATEMENT_BYTES:
                        raise DamagedCar("one of its records has an impossible length")
                    if (end := at + _ENTRY.size + length) > len(data):
                        break
                    yield RawRecord(data[end - length : end], transaction)
                    at = end
                rest = data[at:]
        except Unavailable as error:
            raise DamagedCar(str(error)) from None
        if rest:
            raise DamagedCar("its last record is cut short")

    def fetch(self, record: Record) -> Iterator[Chunk]:
        if record.cid not in self.content:
            raise Unavailable(f"the bundle lacks {cid_text(record.cid)}")
        if record.size > self._car.size + _MOST_REPEATED_BYTES:
            raise Unavailable(f"{cid_text(record.cid)} is over 1 GiB larger than the whole bundle")
        return self._car.stream(record.cid, record.size)
