"""Signed histories with chosen verdicts, written without a chain or any content."""

import hashlib
import itertools
from dataclasses import replace

from fedtrail.audit.bundle import write_car
from fedtrail.audit.evidence import Evidence
from fedtrail.errors import Unavailable
from fedtrail.lineage.ancestors import lineage_of
from fedtrail.protocol.bodies import (
    Channel,
    Fusion,
    Input,
    Notice,
    Opening,
    Review,
)
from fedtrail.protocol.cids import RAW, cid_of
from fedtrail.protocol.eip712 import Domain, word
from fedtrail.protocol.envelopes import keyring_size
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.members import Role, admission
from fedtrail.protocol.records import RawRecord, Statement
from fedtrail.protocol.round_types import CHANNELS
from fedtrail.protocol.terms import Area, Policy, Terms, score_units
from fedtrail.protocol.v2.wire import sign_statement
from fedtrail.protocol.verdicts import Reason, Verdict
from tests.harness.statements import consent, publication

START = 1_700_000_000  # 2023-11-14T22:13:20Z
HOSTILE = [
    "<script>window.hit=1</script>",
    "=cmd()",
    '"]; click r1 "x"\n\x1b[2J`**b**`',
    "</script><img src=x onerror=window.hit=1>",
]


def no_content(record):
    raise Unavailable("this history has no content")


class Scribe:
    """Holds every member's key. Members are admitted when first named."""

    def __init__(self):
        self.ledger = Ledger(Domain(1, bytes(20), bytes(32), 2))
        self.keys, self.ids, self._serial = {}, {}, itertools.count()
        self.id("operator")

    def id(self, name):
        if name not in self.ids:
            self.ids[name] = len(self.ids) + 1
            key = self.keys[self.ids[name]] = Key(hashlib.sha256(name.encode()).digest())
            body = admission(key.certified(self.ledger.domain), Role(sum(Role)), name)
            self.sign(Kind.ADMIT, 1, body=body)
        return self.ids[name]

    def sign(self, kind, author, **fields):
        return self.send(Statement(kind=kind, author=author, **fields))

    def send(self, statement):
        index = len(self.ledger.entries)
        raw = (START + index // 100).to_bytes(8)
        raw += sign_statement(statement, self.ledger.domain, self.keys[statement.author])
        return self.ledger.append(RawRecord(raw, hashlib.sha256(raw).digest()))

    def content(self, digest=None):
        unique = str(next(self._serial)).encode()
        return {"cid": cid_of(unique, RAW), "digest": digest or hashlib.sha256(unique).digest()}

    def task(self, areas, rounds, *, parents=(), first=None, by="issuer"):
        """Open and join a task. `areas` maps each area to its participants' names."""
        issuer, number = self.id(by), len(self.ledger.tasks) + 1
        terms = Terms(
            global_server=self.id("global"),
            areas=tuple(
                Area(self.id(f"server {at}"), tuple(map(self.id, names)))
                for at, names in enumerate(areas.values())
            ),
            rounds=rounds,
            policy=Policy(area_names=tuple(areas)),
        )
        digest = self.content(first)["digest"]
        self.sign(
            Kind.OPEN,
            issuer,
            task=number,
            digest=digest,
            body=Opening(terms, None, tuple(p.struct_hash for p in parents)),
        )
        task = self.ledger.tasks[number]
        for position in range(len(terms.roster)):
            self.send(consent(task, position))
        owners = [(issuer, Purpose.GLOBAL_MODELS, 0), (terms.global_server, Purpose.AREA_MODELS, 0)]
        owners += [(area.server, Purpose.UPDATES, at) for at, area in enumerate(terms.areas)]
        for owner, purpose, area in owners:
            size = keyring_size(len(set(task.readers(purpose, area))))
            body = Channel(size, self.keys[owner].public.encryption, purpose)
            place = {"task": number, "area": area, "context": word(0)}
            self.sign(Kind.CHANNEL, owner, **place, **self.content(), body=body)
        self._submit(task, Kind.FIRST_MODEL, issuer, digest=digest)
        return task

    def round(self, task, given=None, *, close=Kind.SIGN_OFF, score=None, swap=None, digest=None):
        """Play a round, by plain means unless `given` says otherwise.

        It maps participants' and areas' names to a weight, a reason, or both. An area that is
        EMPTY has no result. `swap` maps a name to the record that its verdict names instead.
        """
        given, swap, terms, round_ = given or {}, swap or {}, task.terms, task.round

        def judge(records, names):
            verdicts = []
            for record, name in zip(records, names, strict=True):
                verdict = Verdict(swap.get(name, record).index, Reason.ACCEPTED, 1 / len(records))
                for value in (
                    given[name] if isinstance(given.get(name), tuple) else [given.get(name)]
                ):
                    if isinstance(value, Reason):
                        verdict = replace(verdict, reason=value, weight=0.0)
                    elif value is not None:
                        verdict = replace(verdict, weight=value)
                verdicts.append(verdict)
            return tuple(verdicts)

        models = []
        for at, area in enumerate(terms.areas):
            names, updates = list(map(self.ledger.members.name, area.participants)), []
            for member, name in zip(area.participants, names, strict=True):
                own = task.base_digest if given.get(name) is Reason.UNCHANGED else None
                updates.append(self._submit(task, Kind.UPDATE, member, at, None, own))
            empty = given.get(terms.area_name(at)) is Reason.EMPTY
            verdicts = judge(updates, names)
            models.append(
                self._submit(task, Kind.AREA_MODEL, area.server, at, verdicts, None, empty)
            )
        verdicts = judge(models, terms.policy.area_names)
        result = self._submit(task, Kind.GLOBAL_MODEL, terms.global_server, 0, verdicts, digest)
        body = Review(None if score is None else score_units(score))
        self.sign(close, task.issuer, **self._place(task), digest=result.digest, body=body)
        return round_

    def publish(self, ref, parents=(), *, copy=False, digest=None, by="publisher"):
        name, _, version = ref.partition("@")
        body = publication(name, version or "1", parents, copy=copy)
        return self.sign(Kind.PUBLISH, self.id(by), **self.content(digest), body=body)

    def recall(self, release, reason, by="operator", **notice):
        body = Notice(reason=reason, **notice)
        return self.sign(Kind.RECALL, self.id(by), context=release.struct_hash, body=body)

    def audit(self, subject):
        return Evidence(self.ledger, no_content, [subject]).audit(self.ledger.checkpoint, [])

    def lineage(self, model):
        return lineage_of(self.audit(model), model)

    def bundle(self, path, subject, entries=None):
        with path.open("wb") as file:
            entries = entries or self.ledger.entries
            write_car(file, self.ledger, entries, [subject.index], [], no_content)
        return path

    def _place(self, task):
        return {"task": task.id, "round": len(task.rounds), "context": task.base_digest}

    def _submit(self, task, kind, author, area=0, verdicts=None, digest=None, empty=False):
        channel = task.fresh_channel(CHANNELS[kind], area if kind is Kind.UPDATE else 0)
        content = {} if empty else self.content(digest)
        stored = (0, 0) if empty else (10, channel.index)
        body = Input(*stored) if verdicts is None else Fusion(*stored, verdicts)
        return self.sign(kind, author, **self._place(task), area=area, **content, body=body)


def worked_case(scribe):
    """Three rounds whose weights are worked out by hand in test_lineage.py."""
    task = scribe.task({"north": ["ann", "bob"], "south": ["cat", "dan"]}, rounds=3)
    scribe.round(task, {"bob": (Reason.BOUNDED, 0.25), "north": 0.75, "south": 0.25}, score=0.5)
    scribe.round(task, close=Kind.DISPUTE)
    scribe.round(task, {"cat": 1.0, "dan": Reason.UNCHANGED}, score=0.75)
    return task
