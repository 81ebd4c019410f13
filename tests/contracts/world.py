"""A deployment that is driven statement by statement, with a ledger shadowing every attempt."""

import struct
from dataclasses import replace
from unittest import mock

import msgspec

from fedtrail.chain.client import Chain
from fedtrail.chain.deploy import deploy_contracts
from fedtrail.protocol.bodies import Notice, ReleaseLabel
from fedtrail.protocol.cids import RAW, cid_of
from fedtrail.protocol.eip712 import keccak, word
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.members import Role
from fedtrail.protocol.records import RawRecord, Statement
from fedtrail.protocol.tasks import Phase
from fedtrail.protocol.terms import Area, Deadlines, Terms
from fedtrail.protocol.v1.details import (
    CONTENT,
    admission,
    encode_release,
    encode_score,
    encode_terms,
    encode_verdicts,
)
from fedtrail.protocol.v1.wire import sign_statement, struct_hash
from fedtrail.protocol.verdicts import Reason, Verdict
from fedtrail.protocol.violations import Violation

CID = cid_of(b"content", RAW)
STEP = 1000  # Seconds for every deadline: the wall clock never crosses one by itself.
OPERATOR, ISSUER, HUB, NORTH, SOUTH, ANN, BOB, CY = range(1, 9)
ROLES = [Role.ISSUER, Role.GLOBAL_SERVER, *[Role.AREA_SERVER] * 2, *[Role.PARTICIPANT] * 3]
TERMS = Terms(
    global_server=HUB,
    areas=(Area(NORTH, (ANN, BOB)), Area(SOUTH, (CY,))),
    rounds=2,
    deadlines=Deadlines(*[STEP] * 5),
)


def unchecked(terms):
    """Terms as a modified client would encode them, flawed or not."""
    with mock.patch.object(Terms, "flaw", return_value=None):
        return encode_terms(terms)


class World:
    def __init__(self, url):
        self.keys = {OPERATOR: Key.generate()}
        self.payer = self.keys[OPERATOR]  # Anyone may relay a statement.
        self.chain = Chain(deploy_contracts(url, self.payer))
        self.domain = self.chain.ledger.domain
        self.ledger = Ledger(self.domain)
        self.send(self.admission("operator", Role(0), self.payer))
        for roles in ROLES:
            self.admit(roles)

    @property
    def task(self):
        return self.ledger.tasks[len(self.ledger.tasks)]

    def sign(self, statement, key=None):
        return sign_statement(
            statement, self.domain, key or self.keys.get(statement.author, self.payer)
        )

    def attempt(self, kind, signed):
        """The contract's violation, or None. The ledger must decide the same."""
        refusal = expected = None
        try:
            registry = self.chain.deployment.registry
            self.receipt = self.chain.sender.submit(registry, self.payer, kind, signed, 9_000_000)
        except Violation as violation:
            refusal = violation
        self.now = int(
            self.chain.rpc.call("eth_getBlockByNumber", "latest", False)["timestamp"], 16
        )
        try:
            self.ledger.append(RawRecord(self.now.to_bytes(8) + signed, bytes(32)))
        except Violation as violation:
            expected = violation
        assert getattr(refusal, "rule", None) == getattr(expected, "rule", None)
        return refusal

    def send(self, statement):
        if refusal := self.attempt(statement.kind, self.sign(statement)):
            raise refusal
        return statement

    def refusal(self, statement, signed=None):
        refusal = self.attempt(statement.kind, signed or self.sign(statement))
        assert refusal, "the contract took it"
        return refusal

    def wait(self, seconds):
        self.chain.rpc.call("evm_increaseTime", seconds)
        self.now += seconds

    def admission(self, name, roles, key):
        details = admission(key.certified(self.domain), roles, name)
        return Statement(kind=Kind.ADMIT, author=self.ledger.members.operator, details=details)

    def admit(self, roles):
        number, key = len(self.keys) + 1, Key.generate()
        self.send(self.admission(f"m{number}", roles, key))
        self.keys[number] = key
        return number

    def about(self, kind, member):
        members = self.ledger.members
        details, epoch = member.to_bytes(4), word(members.epoch)
        return Statement(kind=kind, author=members.operator, context=epoch, details=details)

    def opening(self, terms=TERMS):
        number = len(self.ledger.tasks) + 1
        fields = {"task": number, "digest": keccak(b"%d" % number), "details": unchecked(terms)}
        return Statement(kind=Kind.OPEN, author=ISSUER, **fields)

    def joining(self, position):
        terms = self.task.terms
        return Statement(
            kind=Kind.JOIN,
            author=terms.roster[position],
            task=self.task.id,
            area=max(0, sum(start <= position for start in terms.starts) - 1),
            context=self.task.opening.struct_hash,
            details=position.to_bytes(4),
        )

    def in_round(self, kind, author, **fields):
        task = self.task
        place = {"task": task.id, "round": len(task.rounds), "context": task.base_digest}
        return Statement(kind=kind, author=author, **place | fields)

    def first_model(self):
        fields = {"cid": CID, "digest": self.task.opening.digest, "details": CONTENT.pack(7, 1)}
        return self.in_round(Kind.FIRST_MODEL, ISSUER, **fields)

    def channel(self, author, purpose, area=0):
        fields = {"context": word(self.ledger.members.epoch), "area": area, "cid": CID}
        details = CONTENT.pack(7, purpose) + bytes(32)
        return self.in_round(Kind.CHANNEL, author, details=details, **fields)

    def update(self, author):
        kind = self.task.round_type.input_kind
        fields = {"cid": CID, "digest": keccak(word(len(self.ledger.entries)))}
        details = CONTENT.pack(80_000, 20) + bytes(4)
        return self.in_round(
            kind, author, area=self.task.seats.get(author, 0), details=details, **fields
        )

    def fusion(self, area=None, cid=CID):
        task = self.task
        inputs = task.inputs_of(task.round, area) if task.rounds else []
        verdicts = encode_verdicts(Verdict(r.index, Reason.ACCEPTED, 0.5) for r in inputs)
        fields = {"cid": cid, "digest": keccak(word(len(self.ledger.entries)))}
        fields["details"] = CONTENT.pack(7, 1) + verdicts
        if area is not None:
            return self.in_round(
                Kind.AREA_MODEL, task.terms.areas[area].server, area=area, **fields
            )
        kind = task.round_type.result_kind
        return self.in_round(kind, task.terms.global_server, **fields)

    def review(self, score=None, kind=Kind.SIGN_OFF):
        result = self.task.rounds and self.task.round.result
        details = b"" if score is None else encode_score(score)
        return self.in_round(
            kind, ISSUER, digest=result.digest if result else bytes(32), details=details
        )

    def timeout(self):
        return self.in_round(Kind.TIMEOUT, ISSUER)

    def cancellation(self):
        return replace(self.in_round(Kind.CANCEL, ISSUER), context=self.task.opening.struct_hash)

    def publication(self, author, name, version):
        details = CONTENT.pack(7, 0) + encode_release(name, version, ReleaseLabel())
        return Statement(kind=Kind.PUBLISH, author=author, cid=CID, details=details)

    def recall(self, author, publication):
        details = msgspec.json.encode(Notice(reason="bad"))
        return Statement(
            kind=Kind.RECALL, author=author, context=struct_hash(publication), details=details
        )

    def share(self, author):
        details = CONTENT.pack(7, 0) + bytes(32) + struct.pack(">I", author)
        epoch = word(self.ledger.members.epoch)
        return Statement(kind=Kind.SHARE, author=author, context=epoch, cid=CID, details=details)

    def owed(self):
        """What an honest member would send next."""
        if not self.ledger.tasks or self.task.ended:
            return self.opening()
        task = self.task
        if self.now > task.times_out_at():
            return self.timeout()
        if task.phase is Phase.SIGNING_OFF:
            return self.review()
        absent = [p for p in range(len(task.terms.roster)) if self._can_join(p)]
        if absent or task.phase is Phase.JOINING:
            return self.joining(absent[0]) if absent else self.first_model()
        for area in range(len(task.terms.areas)):
            if not task.list_is_closed(area, self.now):
                return self.update(task.missing(area)[0])
            if not task.is_settled(area, self.now):
                return self.fusion(area)
        return self.fusion()

    def _can_join(self, position):
        task, members = self.task, self.ledger.members
        member, seat = task.terms.roster[position], position >= task.terms.starts[0]
        role = Role.PARTICIPANT if seat else Role.AREA_SERVER if position else Role.GLOBAL_SERVER
        known = member in members.by_id and role in members.by_id[member].roles
        free = position not in task.joined and not (seat and member in task.seats)
        return known and free and not members.is_revoked(member)

    def until(self, kind):
        """Play honestly up to the next statement of this kind, and return it unsent."""
        while (statement := self.owed()).kind is not kind:
            self.send(statement)
        return statement

    def start(self, **changes):
        """Open a new task and bring it to round 1."""
        self.send(self.opening(replace(TERMS, **changes)))
        self.until(Kind.UPDATE)
        return self.task
