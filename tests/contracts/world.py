"""A deployment that is driven statement by statement, with a ledger shadowing every attempt."""

from dataclasses import replace

from web3 import Web3

from fedtrail.chain import contracts
from fedtrail.chain.client import Chain
from fedtrail.chain.deploy import deploy_contracts
from fedtrail.protocol import bodies
from fedtrail.protocol.cids import RAW, cid_of
from fedtrail.protocol.eip712 import keccak, word
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.members import Role, admission
from fedtrail.protocol.records import RawRecord, Statement
from fedtrail.protocol.tasks import Phase
from fedtrail.protocol.terms import Area, Deadlines, Terms
from fedtrail.protocol.v2.wire import sign_statement, struct_hash
from fedtrail.protocol.verdicts import Reason, Verdict
from fedtrail.protocol.violations import Violation
from tests.harness.statements import consent, publication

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


class World:
    def __init__(self, url):
        self.keys = {OPERATOR: Key.generate()}
        self.tickets = {}  # Invitations' one-time keys, by address.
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

    def contract(self, name):
        """For its views, through web3."""
        address = contracts.address_of(self.chain.rpc, self.chain.deployment.registry, name)
        node = Web3(Web3.HTTPProvider(self.chain.rpc.url))
        return node.eth.contract(address, abi=contracts.compiled()[name]["abi"], decode_tuples=True)

    def sign(self, statement, key=None):
        own = self.keys.get(statement.author, self.payer)
        if statement.kind is Kind.ACCEPT:
            own = self.tickets.get(statement.body.ticket, own)
        return sign_statement(statement, self.domain, key or own)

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
        assert getattr(refusal, "rule", None) == getattr(expected, "rule", None), kind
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

    def by_operator(self, kind, body):
        members = self.ledger.members
        return Statement(kind=kind, author=members.operator, context=word(members.epoch), body=body)

    def admission(self, name, roles, key):
        return self.by_operator(Kind.ADMIT, admission(key.certified(self.domain), roles, name))

    def admit(self, roles):
        number, key = len(self.ledger.members.by_id) + 1, Key.generate()
        self.send(self.admission(f"m{number}", roles, key))
        self.keys[number] = key
        return number

    def about(self, kind, member):
        return self.by_operator(kind, bodies.Subject(member))

    def invitation(self, name, seconds=STEP):
        ticket = Key.generate()
        self.tickets[address := ticket.public.address] = ticket
        body = bodies.Invitation(address, Role.PARTICIPANT, self.now + seconds, name.encode())
        return self.by_operator(Kind.INVITE, body)

    def acceptance(self, invitation, key):
        body = bodies.Acceptance(invitation.body.ticket, key.certified(self.domain))
        return Statement(kind=Kind.ACCEPT, author=0, body=body)

    def stewards(self, quorum, *members):
        return self.by_operator(Kind.STEWARDS, bodies.Quorum(quorum, members))

    def endorsement(self, author, statement):
        return Statement(kind=Kind.ENDORSE, author=author, context=struct_hash(statement))

    def note(self, author, topic=b"metrics", data=b""):
        place = {"task": len(self.ledger.tasks), "round": 1}
        return Statement(kind=Kind.NOTE, author=author, body=bodies.Note(0, topic, data), **place)

    def opening(self, terms=TERMS, parents=()):
        number = len(self.ledger.tasks) + 1
        body = bodies.Opening(terms, None, tuple(map(struct_hash, parents)))
        fields = {"task": number, "digest": keccak(b"%d" % number), "body": body}
        return Statement(kind=Kind.OPEN, author=ISSUER, **fields)

    def joining(self, position):
        return consent(self.task, position)

    def addition(self, member, area=0, suspended=()):
        place = {"task": self.task.id, "area": area, "context": self.task.terms_hash}
        return Statement(
            kind=Kind.ADD, author=ISSUER, body=bodies.Addition(member, suspended), **place
        )

    def returning(self, member):
        """The consent of a participant that was added, or is away."""
        task, seat = self.task, self.task.roster.seats.get(member)
        area, changes = (seat.area, seat.changes) if seat else (0, 0)
        place = task.roster.listed[area].index(member) if seat else 0
        body = bodies.Seating(Role.PARTICIPANT, place, changes)
        fields = {"task": task.id, "area": area, "context": task.terms_hash, "body": body}
        return Statement(kind=Kind.JOIN, author=member, **fields)

    def departure(self, member):
        seat = self.task.roster.seats.get(member)
        changes = word(seat.changes if seat else 0)
        return Statement(kind=Kind.LEAVE, author=member, task=self.task.id, context=changes)

    def in_round(self, kind, author, **fields):
        task = self.task
        place = {"task": task.id, "round": len(task.rounds), "context": task.base_digest}
        return Statement(kind=kind, author=author, **place | fields)

    def first_model(self):
        fields = {"cid": CID, "digest": self.task.opening.digest, "body": bodies.Input(7, 1)}
        return self.in_round(Kind.FIRST_MODEL, ISSUER, **fields)

    def channel(self, author, purpose, area=0):
        earlier = len(self.task.channels.get((purpose, area), ()))
        fields = {"context": word(self.ledger.members.epoch), "area": area, "cid": CID}
        body = bodies.Channel(7, bytes(32), purpose, earlier * (purpose != Purpose.ROTATION))
        return self.in_round(Kind.CHANNEL, author, body=body, **fields)

    def update(self, author):
        kind, area = self.task.round_type.input_kind, self.task.seats.get(author, 0)
        fields = {"cid": CID, "digest": keccak(word(len(self.ledger.entries)))}
        return self.in_round(kind, author, area=area, body=bodies.Input(80_000, 20), **fields)

    def fusion(self, area=None, cid=CID):
        task = self.task
        inputs = task.inputs_of(task.round, area) if task.rounds else []
        verdicts = tuple(Verdict(r.index, Reason.ACCEPTED, 0.5) for r in inputs)
        fields = {"cid": cid, "digest": keccak(word(len(self.ledger.entries)))}
        fields["body"] = bodies.Fusion(7, 1, verdicts, task.round.input_count if task.rounds else 0)
        if area is not None:
            return self.in_round(
                Kind.AREA_MODEL, task.terms.areas[area].server, area=area, **fields
            )
        kind = task.round_type.result_kind
        return self.in_round(kind, task.terms.global_server, **fields)

    def review(self, score=None, kind=Kind.SIGN_OFF):
        result = self.task.rounds and self.task.round.result
        digest = result.digest if result else bytes(32)
        return self.in_round(kind, ISSUER, digest=digest, body=bodies.Review(score))

    def timeout(self):
        return self.in_round(Kind.TIMEOUT, ISSUER)

    def cancellation(self):
        return replace(self.in_round(Kind.CANCEL, ISSUER), context=self.task.opening.struct_hash)

    def publication(self, author, name, version, parents=()):
        body, digest = publication(name, version, parents), keccak(f"{name}@{version}".encode())
        return Statement(kind=Kind.PUBLISH, author=author, cid=CID, digest=digest, body=body)

    def about_name(self, kind, author, body):
        name = self.ledger.releases.names.get(body.name)
        revision = word(name.revision if name else 0)
        return Statement(kind=kind, author=author, context=revision, body=body)

    def publisher(self, author, name, member, allowed=True):
        body = bodies.Publisher(name.encode(), member, allowed)
        return self.about_name(Kind.PUBLISHER, author, body)

    def stage(self, author, name, quorum, *approvers):
        body = bodies.Stage(quorum, approvers, name.encode(), b"production")
        return self.about_name(Kind.STAGE, author, body)

    def approval(self, author, release):
        body = bodies.Approval(b"production")
        return Statement(kind=Kind.APPROVE, author=author, context=struct_hash(release), body=body)

    def recall(self, author, model, **notice):
        body = bodies.Notice(reason="bad", **notice)
        return Statement(kind=Kind.RECALL, author=author, context=struct_hash(model), body=body)

    def share(self, author):
        body, epoch = bodies.Share(7, bytes(32), (author,)), word(self.ledger.members.epoch)
        return Statement(kind=Kind.SHARE, author=author, context=epoch, cid=CID, body=body)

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
        areas = range(len(task.terms.areas))
        for area in areas:
            if not task.list_is_closed(area, self.now):
                return self.update(task.missing(area)[0])
        return self.fusion(next((a for a in areas if not task.is_settled(a, self.now)), None))

    def _can_join(self, position):
        task, members = self.task, self.ledger.members
        member, seat = task.terms.roster[position], position >= task.terms.starts[0]
        role = Role.PARTICIPANT if seat else Role.AREA_SERVER if position else Role.GLOBAL_SERVER
        known = member in members.by_id and role in members.by_id[member].roles
        free = position not in task.joined and not (seat and member in task.roster.seats)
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
