"""Publishing an ONNX export as a release whose parent is its source."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fedtrail.audit.references import find_parent
from fedtrail.edge.export import export_onnx
from fedtrail.errors import InputError
from fedtrail.exchange.publishing import Listing, publish_path
from fedtrail.exchange.recalled import RecallCheck
from fedtrail.member.home import Home
from fedtrail.member.peers import in_swarm
from fedtrail.member.queries import Published
from fedtrail.protocol.recalls import Recalls
from fedtrail.protocol.releases import Release
from fedtrail.roles.actor import Actor


def publish_from_home(
    model: Path, out: Path, name: str, version: str | None, to: Sequence[str], allow_recalled: bool
) -> Published:
    """`publish_onnx` as the member whose home this is. See `Client.publish` for the arguments."""
    listing = Listing(name=name, version=version, allow_recalled=allow_recalled)
    with in_swarm(Home.default()) as actor:
        listing = replace(listing, readers=list(map(actor.ledger.members.find, to)) or None)
        return Published.of(publish_onnx(actor, model, out, listing), Recalls(actor.ledger))


def publish_onnx(actor: Actor, model: Path, out: Path, listing: Listing) -> Release:
    """Export and publish a model, which must be a task's or a release that is not recalled."""
    try:
        source = find_parent(actor.reader, model)
    except InputError:
        raise InputError(
            f"{model} is neither a task's model nor a release here, so the export would have no "
            f"parent. Publish it first: fedtrail publish {model} --name NAME"
        ) from None
    recalls = RecallCheck(actor.ledger, actor.member.id, allow=listing.allow_recalled)
    recalls.model(source)
    recalls.path(model, str(model))
    export_onnx(model, out)
    return publish_path(actor, out, replace(listing, parents=[source, *listing.parents]))
