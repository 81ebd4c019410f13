"""`fedtrail key` and `fedtrail member`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fedtrail.cli import parts
from fedtrail.cli.options import AsJson, Yes
from fedtrail.cli.terminal import asking, note, show, show_json, show_rows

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
    show(parts.Identity().new_key())


@key.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="An Ethereum keystore, or a private key in hex.")],
) -> None:
    """Take an existing key as this home's, and print its address."""
    show(parts.Identity().new_key(file))


@key.command("show")
def show_key(as_json: AsJson = False) -> None:
    """Print this home's address."""
    address = (client := parts.Identity()).address()
    file = str(client.home.key_files()[0])
    show_json({"address": address, "file": file}) if as_json else show(address)


@key.command()
def rotate(
    keep_ether: Annotated[
        bool, typer.Option("--keep-ether", help="Leave the old account's ether where it is.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Replace this member's key, and move its ether. The old key stays, to open older content."""
    show(parts.Membership().rotate_key(keep_ether=keep_ether, confirm=asking(yes)))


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
    parts.Membership().request_admission(name, roles or ["participant"], out, join=join)
    note(f"Send {out} to the operator, and tell them this address by another way:")
    show(parts.Identity().address())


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

    def report(new: dict[str, Any]) -> None:
        show(f"{new['name']} is member {new['id']}: {new['address']}, {', '.join(new['roles'])}")

    parts.Membership().admit(
        requests, name=name, roles=roles or (), confirm=asking(yes), report=report
    )


@member.command()
def revoke(who: Who, yes: Yes = False) -> None:
    """As the operator, end a member's membership for good. Its earlier records stay valid."""
    show(f"{parts.Membership().revoke(who, confirm=asking(yes))} is revoked.")


@member.command()
def handover(who: Who, yes: Yes = False) -> None:
    """As the operator, make another member the operator."""
    show(f"{parts.Membership().hand_over(who, confirm=asking(yes))} is the operator.")


@member.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the members."""
    show_rows(parts.Queries().members(), ("id", "name", "address", "roles", "status"), as_json)
