"""Ways to lie: through a role that signs what it should not, or by rewriting a history."""

from dataclasses import dataclass, replace

from fedtrail.audit import audit
from fedtrail.audit.bundle import write_car
from fedtrail.audit.verifier import replay
from fedtrail.audit.verifier.scope import content_of, scope_of
from fedtrail.fl.decisions import decide
from fedtrail.fl.rounds.inputs import Decision
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import RawRecord
from fedtrail.protocol.v2.wire import parse_record, sign_statement
from fedtrail.roles import servers
from tests.harness.statements import with_body

ROUND = 2  # Every lie is told in this round.


def actors(simulation):
    roles = [*simulation.participants, *simulation.others]
    return {actor.member.name: actor for actor in (simulation.auditor, *(r.actor for r in roles))}


def alter_statement(actor, kind, change, number=ROUND):
    """Have a member change its statement of this kind just before it signs it."""
    send = actor.send
    actor.send = lambda s: send(change(s) if (s.kind, s.round) == (kind, number) else s)
    actor.post = lambda statement, event: actor.send(statement)


def alter_verdicts(actor, kind, change):
    alter_statement(actor, kind, lambda s: with_body(s, verdicts=tuple(change(s.body.verdicts))))


def alter_decision(simulation, monkeypatch, area, lie, number=ROUND):
    """Have a server decide by `lie(redo, honest)`; `redo` decides with other terms or inputs."""

    def rule(task, round_, own_area, base, open_input, threads):
        def redo(terms=task.terms, through=lambda record, opened: opened(record)):
            altered = replace(task, terms=terms)
            return decide(
                altered, round_, own_area, base, lambda r: through(r, open_input), threads
            )

        return lie(redo, redo()) if (round_.number, own_area) == (number, area) else redo()

    simulation.global_server.rule = rule
    monkeypatch.setattr(servers, "decide", rule)


def keeping_verdicts(honest, other):
    return Decision(honest.verdicts, other.result)


@dataclass
class History:
    """A finished task's records, open to a chain operator with whom any member may collude."""

    simulation: object
    entries: list

    @staticmethod
    def of(simulation):
        return History(simulation, list(simulation.auditor.ledger.entries))

    @property
    def domain(self):
        return self.simulation.auditor.ledger.domain

    def find(self, kind, author, number=ROUND):
        member = self.simulation.task.members.find(author).id
        records = (
            parse_record(entry.raw, index, self.domain) for index, entry in enumerate(self.entries)
        )
        return next(r for r in records if (r.kind, r.author, r.round) == (kind, member, number))

    def entry(self, statement, time, key=None, domain=None):
        key = (
            key
            or actors(self.simulation)[self.simulation.task.members.name(statement.author)].keys[0]
        )
        return RawRecord(
            time.to_bytes(8) + sign_statement(statement, domain or self.domain, key), bytes(32)
        )

    def rewrite(self, record, key=None, domain=None, **changes):
        changed = replace(record, **changes)
        self.entries[record.index] = self.entry(changed, changed.time, key, domain)

    def end_with(self, after, statement, key=None):
        self.entries[after.index + 1 :] = [self.entry(statement, after.time, key)]

    def write(self, path, subjects=None, keep=lambda records: records):
        """Write a well-formed bundle of these entries, and return their own checkpoint."""
        ledger, _ = replay(Ledger(self.domain), self.entries)
        opening = self.simulation.task.opening
        held = [opening] if opening.index in ledger.records else []
        content = keep(content_of(ledger, scope_of(ledger, held)))
        with path.open("wb") as file:
            indexes = subjects or [opening.index]
            write_car(
                file,
                ledger,
                self.entries,
                indexes,
                content,
                self.simulation.auditor.reader.fetch,
            )
        return ledger.checkpoint

    def audit(self, path, trust=None, **options):
        own = self.write(path, **options)
        return audit(path, trust=trust or own, keys=self.simulation.auditor.keys)


def blamed(outcome):
    return [(finding.rule, finding.author, finding.round) for finding in outcome.findings]
