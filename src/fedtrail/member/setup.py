"""Bringing a home up: its key, its services and its deployment. Each step is safe to repeat."""

import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from msgspec import structs

from fedtrail.chain.client import Chain
from fedtrail.chain.deployment import Deployment
from fedtrail.chain.log_reader import ChainRewritten
from fedtrail.devnet import persistent, programs
from fedtrail.devnet.chain import ChainNode
from fedtrail.errors import InputError
from fedtrail.ipfs import swarm
from fedtrail.ipfs.kubo import KuboNode
from fedtrail.member import peers
from fedtrail.member.doctor import Check, examine
from fedtrail.member.home import Confirm, Home, HomeClient, agreed
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.keys import Key
from fedtrail.protocol.members import Role
from fedtrail.protocol.versions import NEWEST
from fedtrail.support.http import host_of
from fedtrail.support.locks import locked
from fedtrail.support.retry import retry_transient

_LOCK_SECONDS = 900.0
_FOR_MEMBERS = "for-members.json"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Running:
    """What `up` leaves running. A home that joined another's deployment has no chain."""

    deployment: Deployment
    chain: ChainNode | None
    kubo: KuboNode
    address: str  # The home's own.


class Setup(HomeClient):
    """This home's services and its deployment."""

    def up(
        self,
        *,
        join: Path | None = None,
        rpc: str | None = None,
        swarm_listen: str | None = None,
        swarm_port: int | None = None,
        rpc_port: int | None = None,
        ipfs_port: int | None = None,
    ) -> Running:
        """Start the home's Kubo node and, unless it joins a deployment, its own chain.

        The first call also makes a key, and deploys the contracts on the home's own chain. A port
        or an address that is left out stays as it was at the last start.

        Args:
            join: The deployment file of a consortium to join.
            rpc: This member's own node of the joined deployment's chain.
            swarm_listen: The IP address on which Kubo accepts other members' nodes.
            swarm_port: The port on which it accepts them.
            rpc_port: The port of the home's own chain.
            ipfs_port: The port of Kubo's RPC.

        Returns:
            The deployment, the services and the home's address.

        Raises:
            InputError: A setting is wrong, or the home belongs to another deployment.
            FedtrailError: A program cannot be installed or started, or its port is in use.
        """
        home = self.home
        with _setup_lock(home):
            if rpc and not (join or home.joined):
                raise InputError(
                    "--rpc goes with --join. To deploy to a node, use `fedtrail deploy`."
                )
            if join or rpc:
                join_deployment(home, join or home.deployment_file, rpc)
            ensure_key(home)
            if home.joined:
                swarm_key = home.deployment().swarm_key
            else:
                swarm_key = persistent.known_swarm_key(home.services) or swarm.new_swarm_key()
            programs.kubo()  # Here, where Ctrl-C can cut its download short.
            with ThreadPoolExecutor(1) as beside:
                kubo = beside.submit(
                    persistent.start_kubo,
                    home.services,
                    swarm_key,
                    swarm_listen,
                    swarm_port,
                    port=ipfs_port,
                )
                chain = _own_chain(home, rpc_port, swarm_key)
            address = address_text(home.address() or bytes(20))
            running = Running(home.deployment(), chain, kubo.result(), address)
        if swarm_listen or swarm_port:
            _announce(home)
        return running

    def upgrade(self, *, confirm: Confirm = agreed) -> Deployment:
        """Move this home from a deployment of version 1 to its successor. Safe to repeat.

        The operator's call deploys the successor, and ends any task that is still running. Each
        member's call then checks that successor, and follows it.

        Returns:
            The home's deployment from now on.

        Raises:
            FedtrailError: This is a member's home, and the operator has not upgraded yet.
        """
        from fedtrail.member.upgrading import successor_of

        home = self.home
        if home.deployment().format < NEWEST and persistent.known_chain(home.services):
            resume(home)
        with _setup_lock(home):
            if home.deployment().format < NEWEST:
                successor_of(home, confirm).save(home.deployment_file)
            # New members join with this file, which must not lead them to version 1.
            if (path := home.folder / _FOR_MEMBERS).exists():
                structs.replace(home.deployment(), rpc=Deployment.load(path).rpc).save(path)
        if persistent.running_kubo(home.services):
            _announce(home)  # Version 1 could not be told if the node moved.
        return home.deployment()

    def down(self) -> bool:
        """Stop this home's chain and Kubo, whose data stays. False if nothing was running."""
        return persistent.stop(self.home.services)

    def doctor(self, names: Sequence[str] = ()) -> list[Check]:
        """Check the programs, services, chain, clock, key and membership, or only `names`.

        Args:
            names: The checks to make, such as `chain` or `peers`. All of them if it is empty.

        Returns:
            One result for each check. A fault is a result, and is not raised.

        Raises:
            InputError: There is no check of such a name.
        """
        return examine(self.home, names)

    def deploy(
        self,
        url: str,
        *,
        out: Path | None = None,
        members_rpc: str | None = None,
        name: str = "operator",
        confirmations: int | None = None,
    ) -> Path:
        """Deploy to any EVM node, with this home's key as the operator's.

        Args:
            url: The node's JSON-RPC address.
            out: Where to write the members' file. By default it goes into the home.
            members_rpc: The node that this file names. By default it is `url`, unless that could
                hold an API key.
            name: The operator's name as a member.
            confirmations: The blocks that must follow a record before it is built on. By default
                they follow from the chain's finality.

        Returns:
            The file that members join with.

        Raises:
            InputError: The home belongs to another deployment, or `out` is another file.
            FedtrailError: The chain cannot take the contracts, or the key has too little ether.
        """
        _require_replaceable(home := self.home, out)
        with _setup_lock(home):
            if home.joined and (joined := home.deployment().rpc).rstrip("/") != url.rstrip("/"):
                raise InputError(
                    f"{home.folder} already belongs to a deployment at {host_of(joined)}. "
                    "Set FEDTRAIL_HOME to a new folder for another."
                )
            ensure_key(home)
            _deploy(home, url, swarm.new_swarm_key(), confirmations, name)
        return _write_for_members(home, out, members_rpc)

    def serve(
        self, service: str, host: str, port: int, swarm_listen: str | None, swarm_port: int | None
    ) -> NoReturn:
        """Replace this process with the `chain` or with Kubo, as a container needs.

        Args:
            service: `chain`, or anything else for Kubo.
            host: The IP address of its RPC.
            port: The port of its RPC.
            swarm_listen: The IP address on which Kubo accepts other members' nodes.
            swarm_port: The port on which it accepts them.

        Raises:
            InputError: The service already runs, or a setting is wrong.
        """
        if service == "chain":
            persistent.serve_chain(self.home.services, host, port)
        persistent.serve_kubo(
            self.home.services,
            host,
            port,
            token=os.environ.get("FEDTRAIL_IPFS_TOKEN"),
            swarm_key=self.home.deployment().swarm_key if self.home.joined else None,
            swarm_listen=swarm_listen,
            swarm_port=swarm_port,
        )


def _announce(home: Home) -> None:
    """Tell the others where the node listens now, so that no running role needs a restart."""
    member = home.ledger().members.by_address.get(home.address() or b"")
    if member and member.revoked_at is None and peers.has_moved(home, member):
        if home.deployment().format < NEWEST:
            log.warning("The others learn this node's address only after `fedtrail upgrade`.")
            return
        with home.actor() as actor:
            peers.announce(home, actor)


def resume(home: Home) -> None:
    """Start again the services that `up` once started here, as after a reboot."""
    folder = home.services
    chain_is_down = persistent.known_chain(folder) and not retry_transient(
        lambda: persistent.running_chain(folder)
    )
    own_kubo = persistent.known_kubo(folder) == home.node()
    if chain_is_down or (own_kubo and not retry_transient(lambda: persistent.running_kubo(folder))):
        log.info("Starting this home's services; `fedtrail down` stops them.")
        Setup(home).up()


def _own_chain(home: Home, port: int | None, swarm_key: str | None) -> ChainNode | None:
    before = persistent.known_chain(home.services)
    if home.joined and not before:
        return None
    chain = persistent.start_chain(home.services, port)
    if before and home.joined and home.deployment().rpc == before.url != chain.url:
        structs.replace(home.deployment(), rpc=chain.url).save(home.deployment_file)
    _deploy(home, chain.url, swarm_key)
    return chain


def _require_replaceable(home: Home, out: Path | None) -> None:
    """Refuse to write over any file but an earlier copy of this home's deployment."""
    if out and out.exists():
        own = home.joined and Deployment.load(out).domain in home.deployment().new_ledger().domains
        if not own or out.samefile(home.deployment_file):
            raise InputError(f"{out} already exists, and is not a copy to replace. Name another.")


def _write_for_members(home: Home, out: Path | None, rpc: str | None) -> Path:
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
    path = out or home.folder / _FOR_MEMBERS
    structs.replace(deployment, rpc=rpc).save(path)
    return path


def join_deployment(home: Home, path: Path, rpc: str | None = None) -> None:
    """Take a copy of a deployment file. `rpc` names the member's own node of the same chain."""
    deployment = Deployment.load(path)
    own = home.deployment() if home.joined else None
    if own and own.predecessor and own.earlier.domain == deployment.domain:
        deployment = structs.replace(
            own, rpc=deployment.rpc
        )  # The file is from before the upgrade.
    if home.joined and home.deployment().domain != deployment.domain:
        raise InputError(
            f"{home.folder} already belongs to another deployment. "
            "Set FEDTRAIL_HOME to a new folder for this one. If this one continues it, "
            "run `fedtrail upgrade`."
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
        except ChainRewritten:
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
) -> None:
    if not home.joined:
        from fedtrail.chain.deploy import deploy_contracts

        deployment = deploy_contracts(url, home.keys()[0], confirmations)
        structs.replace(deployment, swarm_key=swarm_key).save(home.deployment_file)
        log.info("Deployed the contracts; the registry is at %s.", deployment.registry)
    elif confirmations is not None:
        structs.replace(home.deployment(), confirmations=confirmations).save(home.deployment_file)
    with home.chain() as chain:
        if not chain.ledger.entries:
            from fedtrail.chain.deploy import admit_first_operator

            admit_first_operator(chain, home.keys()[0], name, Role(sum(Role)))


@contextmanager
def _setup_lock(home: Home) -> Iterator[None]:
    home.create()
    with locked(home.folder / "setup.lock", f"setting up {home.folder}", _LOCK_SECONDS):
        yield
