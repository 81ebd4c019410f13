"""`fedtrail up`, `down`, `doctor`, `deploy` and `serve`."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from fedtrail.cli.options import AsJson
from fedtrail.cli.terminal import note, show, show_json, show_table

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
    from fedtrail.consortium import local
    from fedtrail.home import Home
    from fedtrail.protocol.eip712 import address_text

    home = Home.default()
    running = local.up(
        home,
        join=join,
        rpc=rpc,
        swarm_listen=swarm_listen,
        swarm_port=swarm_port,
        rpc_port=rpc_port,
        ipfs_port=ipfs_port,
    )
    facts = {
        "rpc": running.deployment.rpc,
        "ipfs": running.kubo.url,
        "pids": [node.pid for node in (running.chain, running.kubo) if node],
        "address": address_text(home.address() or bytes(20)),
        "deployment": str(home.deployment_file),
    }
    show_json(facts) if as_json else show(*(f"{k:<12}{v}" for k, v in facts.items()))


@app.command(rich_help_panel=_PANEL)
def down() -> None:
    """Stop this home's chain and Kubo. Their data stays."""
    from fedtrail.home import Home
    from fedtrail.services import durable

    note("Stopped." if durable.stop(Home.default().services) else "Nothing was running.")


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
    from fedtrail.consortium.doctor import examine
    from fedtrail.home import Home

    checks = examine(Home.default(), names or ())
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
    from fedtrail.consortium import local
    from fedtrail.home import Home

    home = Home.default()
    local.require_replaceable(home, out)
    local.deploy(home, url, confirmations=confirmations, name=name)
    path = local.write_for_members(home, out, members_rpc)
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
    from fedtrail.home import Home
    from fedtrail.services import durable

    home = Home.default()
    if service == "chain":
        durable.serve_chain(home.services, host, port)
    durable.serve_kubo(
        home.services,
        host,
        port,
        token=os.environ.get("FEDTRAIL_IPFS_TOKEN"),
        swarm_key=home.deployment().swarm_key if home.joined else None,
        swarm_listen=swarm_listen,
        swarm_port=swarm_port,
    )
