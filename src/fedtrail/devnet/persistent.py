"""A chain and a Kubo node that keep their data and outlive the command that starts them.

They live in `folder/chain` and `folder/kubo`, so one folder may hold both. Starting is idempotent.
A setting that is left out stays as it was at the last start; changing one restarts the service.
"""

import hashlib
import ipaddress
import json
import logging
import secrets
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from fedtrail.devnet import chain, daemon, kubo, ports, programs
from fedtrail.devnet.chain import ChainNode
from fedtrail.devnet.daemon import DaemonSettings, DaemonState
from fedtrail.devnet.processes import LOOPBACK, Launch
from fedtrail.errors import InputError
from fedtrail.ipfs import swarm
from fedtrail.ipfs.kubo import KuboNode
from fedtrail.support.files import atomic_folder, write_file

log = logging.getLogger(__name__)


def start_chain(folder: Path, port: int | None = None) -> ChainNode:
    """Make sure that Ganache serves the chain in `folder`, on loopback."""
    programs.node(), programs.ganache()  # An install may take longer than others wait for the lock.
    home = folder.resolve() / "chain"
    with daemon.lock(home):
        settings = _rpc_settings(home, LOOPBACK, port)
        state = daemon.read_state(home)
        if not (state and state.settings == settings and running_chain(folder)):
            state = daemon.spawn(home, settings, _prepare_chain(home, settings))
    return _chain_node(state)


def start_kubo(
    folder: Path,
    swarm_key: str | None = None,
    swarm_listen: str | None = None,
    swarm_port: int | None = None,
    *,
    port: int | None = None,
) -> KuboNode:
    """Make sure that Kubo serves the content in `folder`, with its RPC on loopback.

    A node that never had a `swarm_key` is offline. With one it accepts that swarm's nodes on
    `swarm_listen` (at first, loopback). Content comes only from nodes that are connected directly.
    """
    programs.kubo()
    home = folder.resolve() / "kubo"
    key = known_swarm_key(folder) if swarm_key is None else swarm.parse_swarm_key(swarm_key)
    with daemon.lock(home):
        settings = _rpc_settings(home, LOOPBACK, port)
        settings = _swarm_settings(home, settings, key, swarm_listen, swarm_port)
        state = daemon.read_state(home)
        if not (state and state.settings == settings and running_kubo(folder)):
            state = daemon.spawn(home, settings, _prepare_kubo(home, settings, key))
    return _kubo_node(home, state)


def serve_chain(folder: Path, host: str, port: int) -> NoReturn:
    """Become the Ganache of `folder`, as a container's main process.

    Whoever reaches `host` can rewrite this chain's storage.
    """
    programs.node(), programs.ganache()
    home = folder.resolve() / "chain"
    with daemon.lock(home):
        _require_stopped(home)
        settings = _rpc_settings(home, host, port)
        daemon.run_in_foreground(home, settings, _prepare_chain(home, settings))


def serve_kubo(
    folder: Path,
    host: str,
    port: int,
    *,
    token: str | None = None,
    swarm_key: str | None = None,
    swarm_listen: str | None = None,
    swarm_port: int | None = None,
) -> NoReturn:
    """Become the Kubo of `folder`, as a container's main process; see `start_kubo`.

    `token` replaces the node's own, for clients that cannot read its folder.
    """
    if token is not None and not (len(token) >= 16 and token.isascii() and token.isalnum()):
        raise InputError("Kubo's token must be at least 16 letters and digits. Choose another.")
    programs.kubo()
    home = folder.resolve() / "kubo"
    key = known_swarm_key(folder) if swarm_key is None else swarm.parse_swarm_key(swarm_key)
    with daemon.lock(home):
        _require_stopped(home)
        settings = _rpc_settings(home, host, port)
        settings = _swarm_settings(home, settings, key, swarm_listen, swarm_port)
        if token:
            write_file(home / "token", token.encode(), mode=0o600)
        daemon.run_in_foreground(home, settings, _prepare_kubo(home, settings, key))


def stop(folder: Path) -> bool:
    """Stop the services of `folder`, keeping their data. False if none was running."""
    stopped = False
    for home in (folder / "kubo", folder / "chain"):
        if home.is_dir():
            with daemon.lock(home):
                stopped |= daemon.terminate(home)
    return stopped


def running_chain(folder: Path) -> ChainNode | None:
    """The chain of `folder` if it runs. Raises TransientError if it runs but stays silent."""
    node = known_chain(folder)
    runs = node and daemon.is_running(folder / "chain", node.url, lambda: chain.answers(node))
    return node if runs else None


def running_kubo(folder: Path) -> KuboNode | None:
    """The Kubo of `folder` if it runs. Raises TransientError if it runs but stays silent."""
    node = known_kubo(folder)
    runs = node and daemon.is_running(folder / "kubo", node.url, lambda: kubo.answers(node))
    return node if runs else None


def known_chain(folder: Path) -> ChainNode | None:
    """The chain of `folder` as last started, even if it is down. Never signal this pid."""
    state = daemon.read_state(folder / "chain")
    return _chain_node(state) if state else None


def known_kubo(folder: Path) -> KuboNode | None:
    """The Kubo of `folder` as last started, even if it is down. Never signal this pid."""
    state = daemon.read_state(folder / "kubo")
    return _kubo_node(folder / "kubo", state) if state else None


def known_swarm_key(folder: Path) -> str | None:
    """The swarm key of the Kubo in `folder`, if it has one."""
    path = folder / "kubo" / "repo" / "swarm.key"
    return swarm.parse_swarm_key(path.read_text(errors="replace")) if path.exists() else None


def _chain_node(state: DaemonState) -> ChainNode:
    return ChainNode(state.settings.url, "ganache", state.pid)


def _kubo_node(home: Path, state: DaemonState) -> KuboNode:
    return KuboNode(state.settings.url, (home / "token").read_text().strip(), state.pid)


def _require_stopped(home: Path) -> None:
    if process := daemon.find_process(home):
        raise InputError(f"The service in {home} already runs (pid {process.pid}). Stop it first.")


def _ip_address(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        raise InputError(
            f"{text!r} is not an IP address to listen on. Give one such as 127.0.0.1 or 0.0.0.0."
        ) from None


def _rpc_settings(home: Path, host: str, port: int | None) -> DaemonSettings:
    host = _ip_address(host)
    state = daemon.read_state(home)
    if state is None:
        return DaemonSettings(str(home), host, ports.choose_port(host, port, None, relocated=False))
    port = ports.choose_port(host, port, state.settings.port, relocated=_relocated(home))
    return replace(state.settings, folder=str(home), host=host, port=port)


def _swarm_settings(
    home: Path, settings: DaemonSettings, key: str | None, host: str | None, port: int | None
) -> DaemonSettings:
    key_hash = hashlib.sha256(key.encode()).hexdigest() if key else None
    host = _ip_address(host or settings.swarm_host)
    if key:
        port = ports.choose_port(host, port, settings.swarm_port, relocated=_relocated(home))
    elif port is not None or host not in (LOOPBACK, settings.swarm_host):
        raise InputError("A Kubo node needs a swarm key in order to have peers. Give it one.")
    return replace(settings, swarm_host=host, swarm_port=port, swarm_key_hash=key_hash)


def _relocated(home: Path) -> bool:
    """Whether `home` last ran elsewhere, and has no process of its own to hold its ports."""
    state = daemon.read_state(home)
    return bool(state and state.settings.folder != str(home) and not daemon.find_process(home))


def _free_ports(home: Path, settings: DaemonSettings, name: str) -> None:
    """Stop the service and make sure of its ports; a busy new port leaves it running."""
    wanted = [(settings.host, settings.port, f"{name}'s RPC")]
    if settings.swarm_port:
        wanted.append((settings.swarm_host, settings.swarm_port, f"{name}'s swarm"))
    state = daemon.read_state(home)
    if state and daemon.find_process(home):
        for host, port, purpose in wanted:
            if port not in (state.settings.port, state.settings.swarm_port):
                ports.require_free(host, port, purpose)
        log.info("Restarting %s with its new settings", name)
        daemon.terminate(home)
    for host, port, purpose in wanted:
        ports.require_free(host, port, purpose)


def _prepare_chain(home: Path, settings: DaemonSettings) -> Launch:
    _free_ports(home, settings, "the chain")
    return chain.ganache_launch(settings.host, settings.port, sync=True)


def _prepare_kubo(home: Path, settings: DaemonSettings, key: str | None) -> Launch:
    _free_ports(home, settings, "Kubo")
    repo = home / "repo"
    if not repo.exists():
        with atomic_folder(repo) as draft:
            kubo.create_repo(draft)
    if not (home / "token").exists():
        write_file(home / "token", secrets.token_hex(32).encode(), mode=0o600)
    if key:
        _store_swarm_key(repo / "swarm.key", key)
    try:
        config = json.loads((repo / "config").read_bytes())
        config["Datastore"]["HashOnRead"] = True
        config["Datastore"]["Spec"]["mounts"][0]["sync"] = True  # LevelDB syncs by itself.
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{repo / 'config'} is damaged. Restore it from a backup.") from None
    config |= kubo.private_settings(
        kubo.multiaddr(settings.host, settings.port),
        (home / "token").read_text().strip(),
        kubo.multiaddr(settings.swarm_host, settings.swarm_port) if settings.swarm_port else None,
    )
    write_file(repo / "config", json.dumps(config, indent=2).encode(), mode=0o600)
    (repo / "api").unlink(missing_ok=True)  # A killed node leaves it behind.
    return kubo.kubo_launch(repo, online=key is not None)


def _store_swarm_key(path: Path, key: str) -> None:
    old = path.read_bytes() if path.exists() else None
    if old == key.encode():
        return
    if old is not None:
        kept = path.with_name(f"swarm-{hashlib.sha256(old).hexdigest()[:8]}.key")
        write_file(kept, old, mode=0o600)
        log.warning("The previous swarm key is kept in %s", kept)
    write_file(path, key.encode(), mode=0o600)
