"""`fedtrail up`, `down`, `upgrade`, `doctor`, `deploy` and `serve`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from fedtrail.cli import parts
from fedtrail.cli.options import AsJson, Yes
from fedtrail.cli.terminal import asking, note, show, show_json, show_table

app = typer.Typer()
_PANEL = "Run a consortium"

SwarmListen = Annotated[
    str | None,
    typer.Option(metavar="IP", help="Where other members' nodes reach Kubo; at first, loopback."),
]
SwarmPort = Annotated[int | None, typer.Option(help="The port for other members' nodes.")]


@app.command(rich_help_panel=_PANEL)
def up(
    join: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Join this deployment; start no chain.")
    ] = None,
    rpc: Annotated[
        str | None, typer.Option(metavar="URL", help="Your own node of the deployment's chain.")
    ] = None,
    swarm_listen: SwarmListen = None,
    swarm_port: SwarmPort = None,
    rpc_port: Annotated[
        int | None, typer.Option(help="The local chain's port; at first, a free one.")
    ] = None,
    ipfs_port: Annotated[
        int | None, typer.Option(help="The port of Kubo's RPC; at first, a free one.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Start a durable chain and Kubo on loopback. The first time, also make a key and deploy."""
    running = (client := parts.Setup()).up(
        join=join,
        rpc=rpc,
        swarm_listen=swarm_listen,
        swarm_port=swarm_port,
        rpc_port=rpc_port,
        ipfs_port=ipfs_port,
    )
    facts = {
        "rpc": running.deployment.rpc,
        "registry": running.deployment.registry,
        "ipfs": running.kubo.url,
        "pids": [node.pid for node in (running.chain, running.kubo) if node],
        "address": running.address,
        "deployment": str(client.home.deployment_file),
    }
    show_json(facts) if as_json else show(*(f"{k:<12}{v}" for k, v in facts.items()))


@app.command(rich_help_panel=_PANEL)
def down() -> None:
    """Stop this home's chain and Kubo. Their data stays."""
    note("Stopped." if parts.Setup().down() else "Nothing was running.")


@app.command(rich_help_panel=_PANEL)
def upgrade(yes: Yes = False) -> None:
    """Move from a deployment of version 1 to version 2: first the operator, then each member."""
    deployment = parts.Setup().upgrade(confirm=asking(yes))
    show(f"This home is on version {deployment.format}; the registry is at {deployment.registry}.")


@app.command(rich_help_panel=_PANEL)
def doctor(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[CHECK]...", help="Only these, which must be set up: a health check."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the programs, services, chain, clock, key and membership, and say what to do."""
    checks = parts.Setup().doctor(names or ())
    if as_json:
        show_json(list(map(asdict, checks)))
    else:
        rows = ((c.name, c.state if c.ok else "FAULT", c.detail) for c in checks)
        show_table(("check", "state", ""), rows)
    raise typer.Exit(int(not all(check.ok for check in checks)))


@app.command(rich_help_panel=_PANEL)
def deploy(
    url: Annotated[str, typer.Argument(help="An EVM node's JSON-RPC address.")],
    out: Annotated[
        Path | None, typer.Option(help="Write the members' deployment file here.")
    ] = None,
    members_rpc: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The node for members; by default URL, if it has no key."),
    ] = None,
    name: Annotated[str, typer.Option(help="The operator's name.")] = "operator",
    confirmations: Annotated[
        int | None,
        typer.Option(
            min=0, help="The most blocks to wait after a record; by default, as the chain needs."
        ),
    ] = None,
) -> None:
    """Deploy the contracts, with this home's key as the operator's. Safe to run twice."""
    path = parts.Setup().deploy(
        url, out=out, members_rpc=members_rpc, name=name, confirmations=confirmations
    )
    note("Give this file to new members, privately. It holds the swarm's key:")
    show(str(path))


@app.command(rich_help_panel=_PANEL)
def serve(
    service: Annotated[Literal["chain", "ipfs"], typer.Argument(help="chain or ipfs.")],
    port: Annotated[int, typer.Option(help="The RPC's port.")],
    host: Annotated[str, typer.Option(metavar="IP", help="The RPC's address.")] = "127.0.0.1",
    swarm_listen: SwarmListen = None,
    swarm_port: SwarmPort = None,
) -> None:
    """Run the chain or Kubo in the foreground, for a container. Kubo takes FEDTRAIL_IPFS_TOKEN."""
    parts.Setup().serve(service, host, port, swarm_listen, swarm_port)
