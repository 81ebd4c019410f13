"""`fedtrail key` and `fedtrail member`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedtrail.cli.options import AsJson, Yes
from fedtrail.cli.terminal import confirm, note, show, show_json, show_rows
from fedtrail.errors import InputError

if TYPE_CHECKING:
    from fedtrail.chain.client import Chain

app = typer.Typer()
key = typer.Typer(help="This home's key, which never leaves it.", no_args_is_help=True)
member = typer.Typer(help="Who belongs to the deployment.", no_args_is_help=True)
app.add_typer(key, name="key", rich_help_panel="Run a consortium")
app.add_typer(member, name="member", rich_help_panel="Run a consortium")

Who = Annotated[str, typer.Argument(metavar="MEMBER", help="A name, an address or an id.")]
_ROLE_HELP = "participant, area-server, global-server, issuer or auditor; may be repeated."


@key.command()
def new() -> None:
    """Make this home's key, and print its address."""
    from fedtrail.home import Home
    from fedtrail.protocol.eip712 import address_text
    from fedtrail.protocol.keys import Key

    note(f"Wrote {Home.default().add_key(made := Key.generate(), first=True)}. Back it up.")
    show(address_text(made.public.address))


@key.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="An Ethereum keystore, or a private key in hex.")],
) -> None:
    """Take an existing key as this home's, and print its address."""
    from fedtrail.home import Home, ask_password
    from fedtrail.keystore import load_key, read_hex_key
    from fedtrail.protocol.eip712 import address_text

    (home := Home.default()).require_no_key()
    imported = read_hex_key(file) or load_key(file, lambda: ask_password(f"Password for {file}"))
    note(f"Wrote {home.add_key(imported, first=True)}.")
    show(address_text(imported.public.address))


@key.command("show")
def show_key(as_json: AsJson = False) -> None:
    """Print this home's address."""
    from fedtrail.home import Home
    from fedtrail.protocol.eip712 import address_text

    home = Home.default()
    address = address_text(home.address() or home.keys()[0].public.address)
    show_json({"address": address, "file": str(home.key_files()[0])}) if as_json else show(address)


@key.command()
def rotate(
    keep_ether: Annotated[
        bool, typer.Option("--keep-ether", help="Leave the old account's ether where it is.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Replace this member's key, and move its ether. The old key stays, to open older content."""
    from fedtrail.consortium.membership import ether_of, purse_of, rotate_key
    from fedtrail.home import Home
    from fedtrail.protocol.eip712 import address_text

    with (home := Home.default()).actor() as actor:
        question = f"Replace {actor.member.name}'s key"
        if purse := None if keep_ether else purse_of(actor):
            ether, owner = ether_of(actor.chain, purse.public.address), purse.public.address
            question += f", and move the {ether:.4g} ether of {address_text(owner)} to the new one"
        confirm(f"{question}?", yes)
        made = rotate_key(home, actor, purse)
        note(f"Wrote {home.key_files()[0]}. Back it up.")
        _warn_of_no_gas(actor.chain, made.public.address)
    show(address_text(made.public.address))


@member.command()
def request(
    name: Annotated[str, typer.Argument(help="The name that others will see.")],
    roles: Annotated[list[str] | None, typer.Option("--role", help=_ROLE_HELP)] = None,
    out: Annotated[Path, typer.Option(help="The file to send to the operator.")] = Path(
        "request.json"
    ),
    join: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The deployment, if `up` has not joined it.")
    ] = None,
) -> None:
    """Write a request to be admitted. It holds public keys only."""
    from fedtrail.consortium import local, membership
    from fedtrail.home import Home
    from fedtrail.protocol.eip712 import address_text

    home, wanted = Home.default(), membership.parse_roles(roles or ["participant"])
    if join:
        local.join_deployment(home, join)
    domain = home.deployment().domain
    local.ensure_key(home)
    membership.write_request(out, domain, own := home.keys()[0], name, wanted)
    note(f"Send {out} to the operator, and tell them this address by another way:")
    show(address_text(own.public.address))


@member.command()
def admit(
    requests: Annotated[list[Path], typer.Argument(help="Files from `member request`.")],
    name: Annotated[str | None, typer.Option(help="In place of the name asked for.")] = None,
    roles: Annotated[
        list[str] | None, typer.Option("--role", help="In place of those asked for.")
    ] = None,
    yes: Yes = False,
) -> None:
    """As the operator, certify members' keys and roles."""
    from dataclasses import replace

    from fedtrail.consortium import membership
    from fedtrail.home import Home
    from fedtrail.protocol.eip712 import address_text
    from fedtrail.roles.operator import require_operator

    if name and len(requests) > 1:
        raise InputError("--name is for one request. Admit that one by itself.")
    home, granted = Home.default(), membership.parse_roles(roles or [])
    applicants = [membership.read_request(path, home.deployment().domain) for path in requests]
    with home.actor() as actor:
        require_operator(actor)
        for asked in applicants:
            applicant = replace(asked, name=name or asked.name, roles=granted or asked.roles)
            address, labels = address_text(applicant.address), ", ".join(applicant.roles.labels)
            confirm(f"Admit {applicant.name!r}, {address}, as {labels}?", yes)
            admitted = membership.admit(actor, applicant)
            address, labels = address_text(admitted.key.address), ", ".join(admitted.roles.labels)
            show(f"{admitted.name} is member {admitted.id}: {address}, {labels}")
            _warn_of_no_gas(actor.chain, admitted.key.address)


@member.command()
def revoke(who: Who, yes: Yes = False) -> None:
    """As the operator, end a member's membership for good. Its earlier records stay valid."""
    from fedtrail.home import Home
    from fedtrail.roles import operator

    with Home.default().actor() as actor:
        found = actor.ledger.members.find(who)
        if found.revoked_at is None:
            confirm(f"Revoke {found.name!r} for good?", yes)
            operator.revoke(actor, found)
    show(f"{found.name} is revoked.")


@member.command()
def handover(who: Who, yes: Yes = False) -> None:
    """As the operator, make another member the operator."""
    from fedtrail.home import Home
    from fedtrail.roles import operator

    with Home.default().actor() as actor:
        found = actor.ledger.members.find(who)
        if found.id != actor.ledger.members.operator:
            confirm(f"Make {found.name!r} the operator? Only they can hand it back.", yes)
            operator.hand_over(actor, found)
    show(f"{found.name} is the operator.")


@member.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the members."""
    from fedtrail.home import Home
    from fedtrail.protocol.eip712 import address_text

    with Home.default().chain() as chain:
        members = chain.ledger.members
    rows = [
        {
            "id": m.id,
            "name": m.name,
            "address": address_text(m.key.address),
            "roles": ["operator"] * (m.id == members.operator) + m.roles.labels,
            "status": "active" if m.revoked_at is None else "revoked",
        }
        for m in members.by_id.values()
    ]
    show_rows(rows, ("id", "name", "address", "roles", "status"), as_json)


def _warn_of_no_gas(chain: "Chain", address: bytes) -> None:
    from fedtrail.consortium.membership import lacks_gas
    from fedtrail.protocol.eip712 import address_text

    if lacks_gas(chain, address):
        note(f"{address_text(address)} needs ether for gas before it can take part.")
