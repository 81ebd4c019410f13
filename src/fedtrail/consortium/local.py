"""Bringing a home up: its key, its services and its deployment. Each step is safe to repeat."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from fedtrail import peers
from fedtrail.chain.client import Chain
from fedtrail.chain.deployment import Deployment
from fedtrail.chain.feed import Rewritten
from fedtrail.errors import InputError
from fedtrail.home import Home
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.keys import Key
from fedtrail.protocol.members import Role
from fedtrail.roles.loop import persist
from fedtrail.services import durable, programs, swarm
from fedtrail.services.chain import ChainNode
from fedtrail.services.kubo import KuboNode
from fedtrail.services.processes import locked
from fedtrail.web import host_of

_LOCK_SECONDS = 900.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Running:
    """What `up` leaves running. A home that joined another's deployment has no chain."""

    deployment: Deployment
    chain: ChainNode | None
    kubo: KuboNode


def up(
    home: Home,
    *,
    join: Path | None = None,
    rpc: str | None = None,
    swarm_listen: str | None = None,
    swarm_port: int | None = None,
    rpc_port: int | None = None,
    ipfs_port: int | None = None,
) -> Running:
    """Start the home's Kubo node and, unless it joins a deployment, its own chain."""
    with _alone(home):
        if rpc and not (join or home.joined):
            raise InputError("--rpc goes with --join. To deploy to a node, use `fedtrail deploy`.")
        if join or rpc:
            join_deployment(home, join or home.deployment_file, rpc)
        ensure_key(home)
        if home.joined:
            swarm_key = home.deployment().swarm_key
        else:
            swarm_key = durable.known_swarm_key(home.services) or swarm.new_swarm_key()
        programs.kubo()  # Here, where Ctrl-C can cut its download short.
        with ThreadPoolExecutor(1) as beside:
            kubo = beside.submit(
                durable.start_kubo,
                home.services,
                swarm_key,
                swarm_listen,
                swarm_port,
                port=ipfs_port,
            )
            chain = _own_chain(home, rpc_port, swarm_key)
        running = Running(home.deployment(), chain, kubo.result())
    if swarm_listen or swarm_port:
        _announce(home)
    return running


def _announce(home: Home) -> None:
    """Tell the others where the node listens now, so that no running role needs a restart."""
    with home.chain() as chain:
        member = chain.ledger.members.by_address.get(home.address() or b"")
    if member and member.revoked_at is None and peers.has_moved(home, member):
        with home.actor() as actor:
            peers.announce(home, actor)


def resume(home: Home) -> None:
    """Start again the services that `up` once started here, as after a reboot."""
    folder = home.services
    chain_is_down = durable.known_chain(folder) and not persist(
        lambda: durable.running_chain(folder)
    )
    own_kubo = durable.known_kubo(folder) == home.node()
    if chain_is_down or (own_kubo and not persist(lambda: durable.running_kubo(folder))):
        log.info("Starting this home's services; `fedtrail down` stops them.")
        up(home)


def _own_chain(home: Home, port: int | None, swarm_key: str | None) -> ChainNode | None:
    before = durable.known_chain(home.services)
    if home.joined and not before:
        return None
    chain = durable.start_chain(home.services, port)
    if before and home.joined and home.deployment().rpc == before.url != chain.url:
        structs.replace(home.deployment(), rpc=chain.url).save(home.deployment_file)
    _deploy(home, chain.url, swarm_key)
    return chain


def deploy(
    home: Home, url: str, *, confirmations: int | None = None, name: str = "operator"
) -> Deployment:
    """Deploy to any EVM node, with this home's key as the operator's."""
    with _alone(home):
        if home.joined and (joined := home.deployment().rpc).rstrip("/") != url.rstrip("/"):
            raise InputError(
                f"{home.folder} already belongs to a deployment at {host_of(joined)}. "
                "Set FEDTRAIL_HOME to a new folder for another."
            )
        ensure_key(home)
        return _deploy(home, url, swarm.new_swarm_key(), confirmations, name)


def require_replaceable(home: Home, out: Path | None) -> None:
    """Refuse to write over any file but an earlier copy of this home's deployment."""
    if out and out.exists():
        own = home.joined and Deployment.load(out).domain == home.deployment().domain
        if not own or out.samefile(home.deployment_file):
            raise InputError(f"{out} already exists, and is not a copy to replace. Name another.")


def write_for_members(home: Home, out: Path | None, rpc: str | None) -> Path:
    """Write the file that members join with. It names `rpc`, and never the home's API key."""
    deployment = home.deployment()
    if rpc:
        host_of(rpc)  # Refuses what is not an address.
    elif (rpc := host_of(deployment.rpc)) != deployment.rpc.rstrip("/"):
        rpc = ""
        log.info(
            "The node's address may hold an API key, so the members' file leaves it out. They "
            "name their own with `fedtrail up --join FILE --rpc URL`, or you with --members-rpc."
        )
    path = out or home.folder / "for-members.json"
    structs.replace(deployment, rpc=rpc).save(path)
    return path


def join_deployment(home: Home, path: Path, rpc: str | None = None) -> None:
    """Take a copy of a deployment file. `rpc` names the member's own node of the same chain."""
    deployment = Deployment.load(path)
    if home.joined and home.deployment().domain != deployment.domain:
        raise InputError(
            f"{home.folder} already belongs to another deployment. "
            "Set FEDTRAIL_HOME to a new folder for this one."
        )
    if not rpc and home.joined and home.deployment().rpc != deployment.rpc:
        rpc = home.deployment().rpc
        log.info("This home keeps its own node, %s. `fedtrail up --rpc` changes it.", host_of(rpc))
    deployment = structs.replace(deployment, rpc=rpc or deployment.rpc)
    if not deployment.rpc:
        raise InputError(
            f"{path} names no node of its chain. Name yours: `fedtrail up --join {path} --rpc URL`."
        )
    if deployment.swarm_key is not None:
        swarm.parse_swarm_key(deployment.swarm_key)
    with closing(Chain(deployment)) as chain:
        try:
            chain.sync()  # Keep nothing that does not work.
        except Rewritten:
            raise InputError(
                f"The chain at {host_of(deployment.rpc)} does not hold the deployment in {path}. "
                "Name a node of the operator's chain with `fedtrail up --join FILE --rpc URL`."
            ) from None
    home.create()
    deployment.save(home.deployment_file)


def ensure_key(home: Home) -> None:
    """Make the home's key if it has none."""
    if not home.key_files():
        path = home.add_key(key := Key.generate(), first=True)
        log.info("Made the key %s in %s. Back it up.", address_text(key.public.address), path)


def _deploy(
    home: Home,
    url: str,
    swarm_key: str | None,
    confirmations: int | None = None,
    name: str = "operator",
) -> Deployment:
    if not home.joined:
        from fedtrail.chain.deploy import deploy_contracts

        deployment = deploy_contracts(url, home.keys()[0], confirmations)
        structs.replace(deployment, swarm_key=swarm_key).save(home.deployment_file)
        log.info("Deployed the contracts; the registry is at %s.", deployment.registry)
    elif confirmations is not None:
        structs.replace(home.deployment(), confirmations=confirmations).save(home.deployment_file)
    with home.chain() as chain:
        if not chain.ledger.entries:
            from fedtrail.chain.deploy import found

            found(chain, home.keys()[0], name, Role(sum(Role)))
        return chain.deployment


@contextmanager
def _alone(home: Home) -> Iterator[None]:
    home.create()
    with locked(home.folder / "setup.lock", f"setting up {home.folder}", _LOCK_SECONDS):
        yield
