"""Finding the records that a user means by a task number, a name, a CID or a model file.

Members choose the names of releases, and can sign any digest. Neither may stand in for what the
user named: a path that exists is that file, and what could mean two things is refused.
"""

import os
import re
from functools import partial
from pathlib import Path

from fedtrail.audit.claims import content_holds, holder
from fedtrail.audit.verifier.scope import result_of
from fedtrail.errors import InputError
from fedtrail.exchange.digests import release_digest, tensor_digests
from fedtrail.protocol.ancestry import MODELS, is_adopted
from fedtrail.protocol.cids import parse_cid
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.members import Member, parse_address
from fedtrail.protocol.reader import Reader
from fedtrail.protocol.records import Record
from fedtrail.protocol.releases import NAME
from fedtrail.protocol.round_types import INPUTS
from fedtrail.support.text import listed

BUNDLE_FILE, MODEL_FILE = "run.car", "model.safetensors"  # As a run folder names them.

_CONTENT = (*MODELS, Kind.AREA_MODEL, *INPUTS)
_TASK = re.compile(r"(?:task[: ]?)?([0-9]{1,9})", re.IGNORECASE)
_RECORD = re.compile(r"record:([0-9]{1,10})", re.IGNORECASE)
_CID = re.compile(r"baf[a-z2-7]{56}", re.IGNORECASE)
_DIGEST = re.compile(r"(?:0x)?([0-9a-f]{64})", re.IGNORECASE)
_FILE_ENDING = re.compile(r"\.[a-z][a-z0-9_]*", re.IGNORECASE)


def find_claims(ledger: Ledger, reference: str | os.PathLike[str]) -> list[Record]:
    """The records that a reference could mean, oldest first. Only content can have several.

    A reference is a file or a folder, `3` or `task:3` (its opening), `record:57`, a CID, a digest,
    or `NAME[@VERSION]`.
    """
    text, path = os.fspath(reference), Path(reference)
    if is_path(reference):
        found = _claims_to_path(ledger, path)
    elif not isinstance(reference, str):
        raise InputError(f"There is no file {text}.")
    elif match := _TASK.fullmatch(text):
        return [ledger.task(int(match[1])).opening]
    elif match := _RECORD.fullmatch(text):
        found = [record] if (record := ledger.records.get(int(match[1]))) else []
    elif _CID.fullmatch(text):  # Whoever stored the bytes was the first to know their CID.
        cid = parse_cid(text.lower())
        found = [r for r in ledger.records.values() if r.cid == cid and r.kind in _CONTENT][:1]
    elif match := _DIGEST.fullmatch(text):
        digest = bytes.fromhex(match[1])
        found = [record for record in ledger.records.values() if record.digest == digest]
    else:
        return [_release(ledger, text)]
    if not (claims := [record for record in found if record.cid and record.kind in _CONTENT]):
        hint = f" To check only its model, name {path / MODEL_FILE}."
        raise InputError(
            f"No model, update or release in these records matches {text}."
            + (hint if os.path.lexists(path / MODEL_FILE) else "")
        )
    return claims


def is_path(reference: str | os.PathLike[str]) -> bool:
    """Whether a reference is a file or a folder. One named like a task or a record is refused."""
    text = os.fspath(reference)
    if not os.path.lexists(text):
        return False
    if isinstance(reference, str) and (_TASK.fullmatch(text) or _RECORD.fullmatch(text)):
        other = "run this in another folder" if ":" in text else "give task:N"
        raise InputError(
            f"{text!r} is both a path here and a task or record. For the path, give ./{text}; "
            f"for the other, {other}."
        )
    return True


def find_source(ledger: Ledger, reference: str) -> Member | list[Record]:
    """A member by name, address or `member:ID`; or else what `find_claims` finds."""
    members = ledger.members
    if reference.startswith("member:"):
        return members.find(reference.removeprefix("member:"))
    if parse_address(reference):
        return members.find(reference)
    member = members.by_name.get(reference.encode(errors="replace"))
    try:
        claims = find_claims(ledger, reference)
    except InputError as error:
        # A folder that matches nothing may well bear a member's name, as its home does.
        if member and not Path(reference).is_file():
            return member
        if not member:
            known = listed([member.name for member in members.by_id.values()], 20)
            raise InputError(f"{error} Nor is it a member ({known}).") from None
        claims = []
    if not member:
        return claims
    if is_path(reference):
        other = f"./{reference}"
    else:
        first = claims[0]
        other = f"task:{first.task}" if first.kind is Kind.OPEN else f"record:{first.index}"
    raise InputError(
        f"{reference!r} is both a member and a model. Give member:{member.id} or {other}."
    )


def model_record(ledger: Ledger, record: Record) -> Record:
    """`result_of`, for a record that must have one."""
    if result := result_of(ledger, record):
        return result
    raise InputError(
        f"Task {record.task} has no model: it is {ledger.tasks[record.task].phase.label}."
    )


def find_parent(reader: Reader, reference: str | os.PathLike[str]) -> Record:
    """A release or a task's global model, as what something else came from."""
    ledger = reader.ledger
    record = holder(ledger, find_claims(ledger, reference), partial(content_holds, reader))
    if record.kind is Kind.OPEN:
        record = ledger.tasks[record.task].model or model_record(ledger, record)
    if record.kind not in MODELS:
        raise InputError(f"{reference} is an {record.kind.label}. Give a release or task:N.")
    if not is_adopted(ledger, record):
        raise InputError(f"{reference} was never signed off, so nothing can descend from it.")
    return record


def _claims_to_path(ledger: Ledger, path: Path) -> list[Record]:
    """A release signs the digest of its bytes, and a task's record that of its tensors."""
    model = path
    # Only a run's folder stands for its model. In any other, the rest could have been altered.
    if (path / BUNDLE_FILE).is_file() or (path.is_dir() and len(list(path.iterdir())) == 1):
        model = path / MODEL_FILE
    of_bytes, of_tensors = {release_digest(path)}, tensor_digests(model, ledger)
    return [
        record
        for record in ledger.records.values()
        if record.digest in (of_bytes if record.kind is Kind.PUBLISH else of_tensors)
    ]


def _release(ledger: Ledger, text: str) -> Record:
    name, path = text.partition("@")[0], Path(text)
    if not (NAME.fullmatch(name) and ledger.releases.versions(name)):
        raise InputError(
            f"{text!r} is not a file, a task number, a CID or a published name. "
            "`fedtrail list` and `fedtrail task status` show what the chain has."
        )
    release = ledger.releases.find(text)
    in_a_folder = len(path.parts) > 1 and Path(path.parts[0]).is_dir()
    if name == text and (in_a_folder or _FILE_ENDING.fullmatch(path.suffix)):
        raise InputError(
            f"There is no file {text}. If you mean the release of that name, which "
            f"{ledger.members.name(release.record.author)} published, give {release.ref}."
        )
    return release.record
