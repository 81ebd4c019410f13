"""`fedtrail publish`, `list`, `share`, `pull` and `recall`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedtrail.cli.options import AllowRecalled, AsJson
from fedtrail.cli.terminal import note, show, show_json, show_rows
from fedtrail.errors import FedtrailError, InputError

if TYPE_CHECKING:
    from fedtrail.protocol.recalls import Recalls
    from fedtrail.protocol.releases import Release

app = typer.Typer()
_PANEL = "Exchange models"

Ref = Annotated[str, typer.Argument(metavar="REF", help="NAME@VERSION, or NAME for the newest.")]


@app.command(rich_help_panel=_PANEL)
def publish(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="A file, a folder, or task:N for its model.")
    ],
    name: Annotated[str, typer.Option(help="The name; it stays with its first publisher.")],
    version: Annotated[str | None, typer.Option(help="By default, the next number.")] = None,
    parents: Annotated[
        list[str] | None,
        typer.Option("--parent", metavar="REF", help="A release or task:N that it came from."),
    ] = None,
    card: Annotated[
        Path | None, typer.Option(help="A model card. It is public, like the name.")
    ] = None,
    readers: Annotated[
        list[str] | None,
        typer.Option(
            "--to", metavar="MEMBER", help="Who can read it; by default, today's members."
        ),
    ] = None,
    public: Annotated[
        bool, typer.Option("--public", help="Store it unsealed, for anyone.")
    ] = False,
    allow_recalled: AllowRecalled = False,
    as_json: AsJson = False,
) -> None:
    """Publish a model under a name and a version, which can never be overwritten."""
    from fedtrail.audit.references import find_parent
    from fedtrail.exchange.publishing import Listing, publish_model, publish_path
    from fedtrail.files import read_small
    from fedtrail.home import Home
    from fedtrail.peers import in_swarm
    from fedtrail.protocol.recalls import Recalls

    if public and readers:
        raise InputError("Give either --public or --to, not both.")
    if not (is_task := path.startswith("task:")) and not Path(path).exists():
        raise InputError(f"There is no {path}. Give a file, a folder, or task:N.")
    card_text = read_small(card) if card else ""
    with in_swarm(Home.default()) as actor:
        ledger = actor.ledger
        listing = Listing(
            name=name,
            version=version,
            parents=[find_parent(actor.reader, parent) for parent in parents or []],
            card=card_text,
            public=public,
            readers=list(map(ledger.members.find, readers)) if readers else None,
            allow_recalled=allow_recalled,
        )
        if is_task:
            release = publish_model(actor, find_parent(actor.reader, path), listing)
        else:
            release = publish_path(actor, Path(path), listing)
    facts = _facts(Recalls(ledger), release)
    show_json(facts) if as_json else show(f"{release.ref}, signed by {facts['signer']}")


@app.command("list", rich_help_panel=_PANEL)
def list_(
    ref: Annotated[
        str | None, typer.Argument(metavar="[REF]", help="Show this one, with its card.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the releases."""
    from fedtrail.home import Home
    from fedtrail.protocol.recalls import Recalls

    with (home := Home.default()).chain() as chain:
        ledger = chain.ledger
    recalls = Recalls(ledger, home.member_id(ledger))
    releases = [ledger.releases.find(ref)] if ref else ledger.releases.by_index.values()
    rows = [_facts(recalls, release) for release in releases]
    show_rows(rows, ("ref", "publisher", "signer", "stored_bytes", "status"), as_json)
    if ref and not as_json and rows[0]["card"]:
        # Indented, so that no line of a card can pass for a row of the table.
        show("", *(f"  {line.expandtabs()}" for line in rows[0]["card"].splitlines()))


@app.command(rich_help_panel=_PANEL)
def share(
    ref: Ref,
    readers: Annotated[list[str], typer.Option("--to", metavar="MEMBER", help="A new reader.")],
    allow_recalled: AllowRecalled = False,
) -> None:
    """Let more members read a release of yours."""
    from fedtrail.exchange.publishing import share
    from fedtrail.home import Home
    from fedtrail.peers import in_swarm

    with in_swarm(Home.default()) as actor:
        release = actor.ledger.releases.find(ref)
        found = list(map(actor.ledger.members.find, readers))
        share(actor, release, found, allow_recalled=allow_recalled)
    show(f"{release.ref} is shared with {', '.join(member.name for member in found)}.")


@app.command(rich_help_panel=_PANEL)
def pull(
    ref: Ref,
    signed_by: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The publisher that you trust.")
    ],
    out: Annotated[Path, typer.Option(help="The new file or folder.")],
    allow_recalled: AllowRecalled = False,
) -> None:
    """Fetch a release, and write it only if its signer and every byte are right."""
    from contextlib import closing

    from fedtrail import peers
    from fedtrail.exchange.pulling import pull, require_pullable
    from fedtrail.exchange.recalled import RecallCheck
    from fedtrail.home import Home
    from fedtrail.protocol.reader import Reader

    with (home := Home.default()).chain() as chain, closing(home.kubo()) as kubo:
        release = chain.ledger.releases.find(ref)
        recalls = RecallCheck(chain.ledger, home.member_id(chain.ledger), allow=allow_recalled)
        require_pullable(chain.ledger, release, signed_by, out, recalls)  # Before any password.
        peers.connect(home, chain.ledger)
        keys = [] if release.public else home.keys()
        pull(
            Reader(chain.ledger, keys, lambda r: kubo.stream(r.cid, r.size)),
            release,
            signed_by,
            out,
            recalls,
        )
    note(
        f"Wrote {release.ref}, which is recalled." if recalls.warned else f"Verified {release.ref}."
    )
    show(str(out))


@app.command(rich_help_panel=_PANEL)
def recall(
    reason: Annotated[str, typer.Option(help="Why; `pull` shows it.")],
    ref: Annotated[str | None, typer.Argument(metavar="[REF]", help="The release.")] = None,
    reached_by: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE", help="Recall all that `impact SOURCE` lists, in place of REF."
        ),
    ] = None,
    only_this: Annotated[
        bool, typer.Option("--only-this", help="Stop no copy and no descendant.")
    ] = False,
) -> None:
    """As its publisher or the operator, stop a release, its copies and its descendants."""
    from fedtrail.audit.tracing.impact import impact_of
    from fedtrail.audit.tracing.steps import title_of
    from fedtrail.consortium.recalling import recall_releases
    from fedtrail.home import Home
    from fedtrail.protocol.recalls import Recalls

    if (ref is None) == (reached_by is None):
        raise InputError("Give either a release or --reached-by.")
    if only_this and reached_by:
        raise InputError("--only-this is for one release. Leave it out, or name the release.")
    with (home := Home.default()).actor() as actor:
        ledger = actor.ledger
        if reached_by is None:
            impact, releases = None, [ledger.releases.find(ref or "")]
        else:
            impact = impact_of(ledger, reached_by)
            releases = [release for release in impact.releases if not release.recall]
        done = recall_releases(home, actor, releases, reason, impact, only_this=only_this)
    for release in done.recalled:
        show(f"{release.ref} is recalled.")
    for model in done.also_stopped:
        note(f"That also stops the {title_of(ledger, model)}.")
    for model in done.not_stopped:
        note(f"Not stopped: the {title_of(ledger, model)}. A recall of its release would do that.")
    if ref and "@" not in ref and done.recalled:
        recalls = Recalls(ledger, actor.member.id)
        if left := [r.ref for r in ledger.releases.versions(ref) if not recalls.of(r.record)]:
            note(f"That was its newest version. Still to be pulled: {', '.join(left[-10:])}.")
    if done.refused:
        refs = ", ".join(release.ref for release in done.refused)
        raise FedtrailError(f"Only their publishers or the operator can recall {refs}.")
    if not releases:
        show("There is no release to recall.")


def _facts(recalls: "Recalls", release: "Release") -> dict[str, Any]:
    from fedtrail.ipfs.cids import cid_text

    ledger, record, status = (
        recalls.ledger,
        release.record,
        "public" if release.public else "sealed",
    )
    if recall := recalls.of(record):
        through = "" if recall.release is release else f" with {recall.release.ref}"
        status = f"recalled{through}: {recall.notice.reason}"
    return {
        "ref": release.ref,
        "signer": ledger.signer(record),
        "publisher": ledger.members.name(record.author),
        "cid": cid_text(record.cid),
        "sha256": record.digest.hex(),
        "stored_bytes": record.size,
        "status": status,
        "card": release.label.card if release.label else "",
    }
