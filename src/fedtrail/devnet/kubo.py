"""A private Kubo node: it contacts only the peers that it is given, and its RPC needs a token."""

import json
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from fedtrail.devnet import processes, programs
from fedtrail.devnet.processes import LOG_NAME, LOOPBACK, START_LIMIT_S, Launch, cause, environment
from fedtrail.errors import FedtrailError
from fedtrail.ipfs.kubo import KuboNode


@contextmanager
def throwaway_kubo(swarm_key: str | None = None) -> Iterator[KuboNode]:
    """Run an empty node on a free loopback port until the block, or this process, ends.

    With a `swarm_key` it accepts peers that hold the same key, on loopback. Without one it is
    offline, and a request for content that it lacks fails at once.
    """
    token = secrets.token_hex(32)
    with processes.scratch_folder("kubo") as folder:
        repo = folder / "repo"
        create_repo(repo)
        config = json.loads((repo / "config").read_bytes())
        any_port = multiaddr(LOOPBACK, 0)
        config |= private_settings(any_port, token, any_port if swarm_key else None)
        _never_sync_pins(repo, config)
        (repo / "config").write_text(json.dumps(config))
        if swarm_key:
            (repo / "swarm.key").write_text(swarm_key)
        launch = kubo_launch(repo, online=bool(swarm_key))
        with processes.run_with_watchdog(launch, folder) as (url, pid):
            yield KuboNode(url, token, pid)


def create_repo(repo: Path) -> None:
    """Make an empty repository with a new identity."""
    done = subprocess.run(
        [programs.kubo(), "init", "--empty-repo"],
        env=_environment(repo),
        capture_output=True,
        text=True,
        timeout=START_LIMIT_S,
    )
    if done.returncode:
        raise FedtrailError(f"Kubo could not create {repo}: {cause(done.stderr)}")


def multiaddr(host: str, port: int) -> str:
    """An IP address and TCP port, as Kubo writes them."""
    return f"/ip{6 if ':' in host else 4}/{host}/tcp/{port}"


def private_settings(rpc: str, token: str, swarm: str | None) -> dict[str, Any]:
    """The sections of Kubo's configuration that keep it off the public network."""
    off = {"Enabled": False}
    return {
        "Addresses": {"API": rpc, "Gateway": [], "Swarm": [swarm] if swarm else []},
        "API": {
            "Authorizations": {
                "fedtrail": {"AuthSecret": f"bearer:{token}", "AllowedPaths": ["/api/v0"]}
            }
        },
        "Bootstrap": [],
        "Routing": {"Type": "none"},
        "AutoConf": off,
        "AutoTLS": off,
        "AutoNAT": {"ServiceMode": "disabled"},
        "Discovery": {"MDNS": off},
        "DNS": {"Resolvers": {}},
        "Ipns": {"DelegatedPublishers": []},
        "Provide": off,
        "HTTPRetrieval": off,
        "Internal": {
            # With no routing, asking every peer is the only way to find content.
            "Bitswap": {"BroadcastControl": {"Enable": False}},
            # How soon a peer that dialled us is remembered, so that we dial it after a restart.
            "BackupBootstrapInterval": "2s",
        },
        "Plugins": {"Plugins": {"telemetry": {"Disabled": True}}},
        "Swarm": {
            "DisableNatPortMap": True,
            "DisableBandwidthMetrics": True,
            "EnableHolePunching": False,
            "RelayClient": off,
            "RelayService": off,
            "Transports": {
                "Network": dict.fromkeys(
                    ["QUIC", "Relay", "WebRTCDirect", "WebTransport", "Websocket"], False
                )
            },
        },
    }


def kubo_launch(repo: Path, *, online: bool) -> Launch:
    """How to run Kubo on `repo`."""
    command = [str(programs.kubo()), "daemon", "--migrate=false"]
    return Launch("Kubo", command if online else [*command, "--offline"], _environment(repo), _port)


def answers(node: KuboNode) -> bool:
    """Whether the node's RPC answers to its token."""
    with node.client() as kubo:
        return kubo.succeeds("version", timeout=processes.CALL_LIMIT_S)


def _port(_: psutil.Process, folder: Path) -> int | None:
    """The RPC port of the Kubo that logs to `folder`, once it is ready."""
    if b"Daemon is ready" not in (folder / LOG_NAME).read_bytes():
        return None
    return int((folder / "repo" / "api").read_text().rpartition("/")[2])


def _never_sync_pins(repo: Path, config: dict[str, Any]) -> None:
    """LevelDB syncs every pin, and the store in memory scans all pins to find one."""
    mount = {"mountpoint": "/", "path": "pins", "type": "pebbleds"}
    config["Datastore"]["Spec"]["mounts"][1] = mount | {"disableWAL": True}
    spec = json.loads((repo / "datastore_spec").read_bytes())
    spec["mounts"][1] = mount
    # Kubo compares this file as text.
    (repo / "datastore_spec").write_text(json.dumps(spec, separators=(",", ":")))


def _environment(repo: Path) -> dict[str, str]:
    return environment() | {
        "IPFS_PATH": str(repo),
        "IPFS_TELEMETRY": "off",
        "LIBP2P_FORCE_PNET": "1",  # Without a swarm key, refuse to go online.
        "LIBP2P_TCP_REUSEPORT": "false",  # Else two nodes that dial at once both fail.
    }
