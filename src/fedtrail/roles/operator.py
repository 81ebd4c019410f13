"""The operator's statements, and a member's rotation of its own key."""

from fedtrail.errors import FedtrailError
from fedtrail.protocol.bodies import NewKey, Subject
from fedtrail.protocol.eip712 import word
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Member, Role, admission
from fedtrail.roles.actor import Actor


def require_operator(actor: Actor) -> None:
    """Refuse, by name, what the contract would refuse by number."""
    if actor.member.id != (members := actor.ledger.members).operator:
        raise FedtrailError(
            f"Only the operator can do this, and that is {members.name(members.operator)}, "
            f"not {actor.member.name}."
        )


def admit(actor: Actor, certified: bytes, roles: Role, name: str) -> None:
    """Certify a member's public keys and roles. On a development chain, also fund it."""
    require_operator(actor)
    statement = actor.statement(Kind.ADMIT, body=admission(certified, roles, name))
    actor.chain.sender.fund(
        certified[:20]
    )  # First, so that a crash leaves no member without ether.
    actor.chain.post(actor.key, statement)


def revoke(actor: Actor, member: Member) -> None:
    """Stop a member's submissions now, and its reading as soon as the owners share new keys."""
    require_operator(actor)
    actor.send(actor.statement(Kind.REVOKE, body=Subject(member.id)))


def hand_over(actor: Actor, member: Member) -> None:
    """Make another member the operator."""
    require_operator(actor)
    epoch = word(actor.ledger.members.epoch)
    actor.send(actor.statement(Kind.HANDOVER, context=epoch, body=Subject(member.id)))


def rotate(actor: Actor, new: Key) -> None:
    """Replace the member's key, at the old account's expense."""
    actor.chain.sender.fund(new.public.address)
    actor.send(actor.statement(Kind.ROTATE, body=NewKey(new.certified(actor.ledger.domain))))
