"""Coverage-guided fuzzing of our own parsers: `python -m experiments.fuzz TARGET CORPUS [FLAGS]`.

It needs `pip install atheris`; FLAGS are libFuzzer's, such as -max_total_time=600. Signatures and
block hashes are waved through, since no fuzzer gets past them and any member can make them.
Anything but a clear refusal is a crash.
"""

import logging
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from unittest.mock import ANY

import atheris
import numpy as np

with atheris.instrument_imports(include=["fedtrail"]):
    from fedtrail.audit.evidence import bundle_evidence
    from fedtrail.audit.verifier import replay, verify
    from fedtrail.errors import FedtrailError
    from fedtrail.exchange import archives
    from fedtrail.ipfs import car
    from fedtrail.member.keystore import load_key
    from fedtrail.member.terms_file import read_terms
    from fedtrail.protocol import envelopes, tensors
    from fedtrail.protocol.checkpoints import Checkpoint
    from fedtrail.protocol.cids import cid_text, parse_cid
    from fedtrail.protocol.eip712 import Domain
    from fedtrail.protocol.kinds import Kind
    from fedtrail.protocol.ledger import Ledger
    from fedtrail.protocol.records import RawRecord
    from fedtrail.trajectories.reader import inspect

FIXTURE = Path(__file__).parents[1] / "tests" / "fixtures" / "format-1"
KEY = load_key(FIXTURE / "auditor.key", str)
TRUST = Checkpoint.parse((FIXTURE / "checkpoint.txt").read_text())
SCRATCH = Path(tempfile.mkdtemp())
with bundle_evidence(FIXTURE / "run.car") as evidence:
    LEDGER = evidence.ledger
    CONTENT = {}
    for stored in LEDGER.records.values():
        with suppress(FedtrailError):
            CONTENT[stored.cid] = b"".join(evidence.fetch(stored))


def file_of(data: bytes, name: str) -> Path:
    (SCRATCH / name).write_bytes(data)
    return SCRATCH / name


def records(data: bytes) -> None:
    """One record of a history, with its terms, verdicts or label, then the whole audit."""
    entries = list(LEDGER.entries)
    entries[int.from_bytes(data[:1]) % len(entries)] = RawRecord(data[1:], bytes(32))
    ledger, broken = replay(Ledger(LEDGER.domain), entries)
    subjects = [r for r in ledger.records.values() if r.kind in (Kind.OPEN, Kind.PUBLISH)]
    try:
        for trust in None, TRUST:  # A history that TRUST contradicts is not looked into.
            outcome = verify(
                ledger, broken, subjects, lambda r: [CONTENT.get(r.cid, b"")], [KEY], trust
            )
    except FedtrailError as error:
        raise AssertionError("the verifier gave no verdict") from error
    assert outcome.verdict != "pass" or [e.raw for e in entries] == [e.raw for e in LEDGER.entries]


def bundle(data: bytes) -> None:
    """CAR framing, the manifest, UnixFS trees and the list of entries."""
    with bundle_evidence(file_of(data, "run.car")) as found:
        for record in found.ledger.records.values():
            with suppress(FedtrailError):
                b"".join(found.fetch(record))


def sealed(data: bytes) -> None:
    """Envelopes and keyrings."""
    with suppress(FedtrailError):
        for wrap in envelopes.read_keyring(data).values():
            envelopes.unwrap_key(wrap, KEY.decryption, bytes(32), b"")
    b"".join(envelopes.unseal([data], KEY.decryption, b""))


def model(data: bytes) -> None:
    """A safetensors file."""
    tensors.digest(tensors.parse(data))


def folder(data: bytes) -> None:
    """A published folder."""
    shutil.rmtree(SCRATCH / "box", ignore_errors=True)
    (target := SCRATCH / "box" / "out").mkdir(parents=True)
    try:
        archives.unpack([data], target)
    finally:
        assert list(target.parent.iterdir()) == [target]


def texts(data: bytes) -> None:
    """Checkpoints, CIDs and terms files."""
    for parse in (Checkpoint.parse, parse_cid):
        with suppress(FedtrailError):
            parse(data.decode(errors="replace"))
    read_terms(file_of(data, "terms.toml"), LEDGER.members)


def tracks(data: bytes) -> None:
    """The trajectory reader."""
    inspect(file_of(data, "tracks"))


TERMS = b"""rounds = 3\ntheta = 0.5\nglobal_server = "global-server"\nauditors = [3]\nbound = 2.0
[deadlines]\nupdate = 5\n[areas.a]\nserver = 5\nparticipants = [6, "north/2"]\n[settings]\na = 1"""
TRACKS = [
    b"track_id,time,x,y\n1,0.1,2,3\n1,0.2,3,4\n2,0.1,5,5\n2,0.3,6,6\n",
    b"id;timestamp;lat;lon\na;31.01.2020 10:00:00;52,1;4,2\na;31.01.2020 10:00:09;52,2;4,2\n",
    b'<gpx><trk><trkseg><trkpt lat="1" lon="2"><time>2020-01-01T00:00:00Z</time></trkpt>'
    b"</trkseg></trk></gpx>",
    b'<fcd-export><timestep time="0"><vehicle id="a" x="1" y="2"/></timestep></fcd-export>',
    b'{"type":"FeatureCollection","features":[{"type":"Feature","properties":{"id":1},'
    b'"geometry":{"type":"LineString","coordinates":[[1,2],[1.001,2]]}}]}',
]
TARGETS: dict[Callable[[bytes], None], list[bytes]] = {
    records: [bytes([index]) + entry.raw for index, entry in enumerate(LEDGER.entries)],
    bundle: [(FIXTURE / "run.car").read_bytes()],
    sealed: [*CONTENT.values(), b"".join(envelopes.seal([b"x"], KEY.public.encryption, b""))],
    model: [
        tensors.dump({name: np.ones((2, 1), tensors.dtype_of(name)) for name in tensors.DTYPES})
    ],
    folder: [CONTENT[LEDGER.releases.find("packaged").record.cid]],
    texts: [str(TRUST).encode(), cid_text(next(iter(CONTENT))).encode(), TERMS],
    tracks: TRACKS,
}


def main() -> None:
    name, corpus, *flags = sys.argv[1:]
    target = {function.__name__: function for function in TARGETS}[name]
    Path(corpus).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[target]):
        Path(corpus, f"seed-{number}").write_bytes(seed)
    Domain.verify = lambda *arguments: None
    car.cid_of = lambda *arguments: ANY
    logging.disable()

    def run(data: bytes) -> None:
        with suppress(FedtrailError):
            target(data)

    atheris.Setup([sys.argv[0], corpus, "-timeout=30", *flags], run)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
