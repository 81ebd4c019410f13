import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from fedtrail.devnet import daemon, persistent, ports
from fedtrail.errors import FedtrailError, InputError, TransientError
from fedtrail.ipfs import swarm
from tests.devnet.calls import (
    LOGGER,
    add,
    eventually,
    gone,
    ipfs,
    listening,
    port_of,
    rpc,
    transact,
)


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "first"
    persistent.stop(tmp_path / "first")


@pytest.fixture
def other(tmp_path):
    yield tmp_path / "other one"
    persistent.stop(tmp_path / "other one")


def edit_state(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_killed_chain_keeps_its_port_its_logs_and_the_time(folder):
    first = persistent.start_chain(folder)
    logger = transact(first, data=LOGGER)["contractAddress"]
    sent = [transact(first, to=logger)["transactionHash"] for _ in range(5)]
    assert persistent.start_chain(folder) == persistent.running_chain(folder) == first
    os.kill(first.pid, signal.SIGKILL)
    assert persistent.running_chain(folder) is None
    assert persistent.known_chain(folder).url == first.url

    second = persistent.start_chain(folder)
    before = time.time()
    sent.append(transact(second, to=logger)["transactionHash"])
    logs = rpc(second, "eth_getLogs", {"fromBlock": "0x0"})
    stamp = int(rpc(second, "eth_getBlockByNumber", "latest", False)["timestamp"], 16)
    assert second.url == first.url
    assert [log["transactionHash"] for log in logs] == sent
    assert int(before) <= stamp <= time.time()
    assert persistent.stop(folder)
    assert gone(second.pid)
    assert not persistent.stop(folder)


def test_a_killed_kubo_keeps_its_address_token_and_content(folder):
    first = persistent.start_kubo(folder)
    cid = add(first, b"model")
    os.kill(first.pid, signal.SIGKILL)
    second = persistent.start_kubo(folder)
    assert (second.url, second.token) == (first.url, first.token)
    assert ipfs(second, "cat", cid).content == b"model"
    assert listening(second.pid) == {("127.0.0.1", port_of(second))}
    datastore = ipfs(second, "config", "Datastore").json()["Value"]
    assert datastore["HashOnRead"] and datastore["Spec"]["mounts"][0]["sync"]
    for secret in ("token", "repo/config"):
        assert (folder / "kubo" / secret).stat().st_mode & 0o777 == 0o600


def test_commands_at_once_start_one_service(folder):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(persistent.start_kubo, [folder] * 4))) == 1


def remembers(folder, peer):
    """Whether the node has noted a peer, which it then dials after a restart."""
    identity = ipfs(peer, "id").json()["ID"].encode()
    return any(identity in log.read_bytes() for log in folder.glob("kubo/repo/datastore/*.log"))


def test_peers_share_content_after_either_is_killed(folder, other):
    key = swarm.new_swarm_key()
    nodes = {place: persistent.start_kubo(place, key) for place in (folder, other)}
    assert swarm.connect_peers(nodes[other], swarm.swarm_addresses(nodes[folder])) == []
    eventually(lambda: remembers(folder, nodes[other]) and remembers(other, nodes[folder]))
    for victim in (folder, other):
        os.kill(nodes[victim].pid, signal.SIGKILL)
        nodes[victim] = persistent.start_kubo(victim)
        for source, reader in ((folder, other), (other, folder)):
            content = f"from {source}, after {victim}".encode()
            assert ipfs(nodes[reader], "cat", add(nodes[source], content)).content == content


def test_a_new_swarm_key_restarts_the_node_and_keeps_the_old_key(folder):
    old, new = swarm.new_swarm_key(), swarm.new_swarm_key()
    first = persistent.start_kubo(folder, old)
    assert persistent.start_kubo(folder) == first
    second = persistent.start_kubo(folder, new)
    assert gone(first.pid) and second.url == first.url
    assert persistent.known_swarm_key(folder) == new
    assert {path.read_text() for path in (folder / "kubo" / "repo").glob("*.key")} == {old, new}


def test_a_copy_runs_beside_its_original_and_never_stops_it(folder, other):
    original = persistent.start_kubo(folder, swarm.new_swarm_key())
    cid = add(original, b"model")
    shutil.copytree(folder, other)
    assert persistent.running_kubo(other) is None
    assert not persistent.stop(other)
    copy = persistent.start_kubo(other)
    assert copy.url != original.url
    assert ipfs(copy, "cat", cid).content == b"model"
    assert persistent.stop(other)
    assert persistent.running_kubo(folder) == original


def test_a_folder_moved_while_running_keeps_its_address(folder, other):
    first = persistent.start_kubo(folder)
    cid = add(first, b"model")
    folder.rename(other)
    second = persistent.start_kubo(other)
    assert gone(first.pid) and second.url == first.url
    assert ipfs(second, "cat", cid).content == b"model"


def test_a_recycled_pid_is_left_alone(folder):
    persistent.start_kubo(folder)
    persistent.stop(folder)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=folder / "kubo") as bystander:
        edit_state(folder / "kubo" / "service.json", pid=bystander.pid)
        assert persistent.running_kubo(folder) is None
        assert not persistent.stop(folder)
        assert bystander.poll() is None


def test_a_busy_port_is_named_and_another_can_be_chosen(folder):
    port = port_of(persistent.start_kubo(folder))
    persistent.stop(folder)
    with socket.create_server(("127.0.0.1", port)):
        with pytest.raises(FedtrailError, match=f"Port {port} on 127.0.0.1, for Kubo's RPC"):
            persistent.start_kubo(folder)
        free = ports.choose_port("127.0.0.1", None, None, relocated=False)
        assert port_of(persistent.start_kubo(folder, port=free)) == free


def test_a_hung_service_is_reported_and_can_be_stopped(folder, monkeypatch):
    node = persistent.start_kubo(folder)
    monkeypatch.setattr(daemon, "ANSWER_LIMIT_S", 0)
    monkeypatch.setattr("fedtrail.devnet.processes.CALL_LIMIT_S", 0.1)
    os.kill(node.pid, signal.SIGSTOP)
    with pytest.raises(TransientError, match=f"pid {node.pid}"):
        persistent.running_kubo(folder)
    assert persistent.stop(folder) and gone(node.pid)


def test_a_failed_start_quotes_the_cause_and_keeps_the_settings(folder):
    node = persistent.start_kubo(folder)
    persistent.stop(folder)
    (folder / "kubo" / "repo" / "version").write_text("999")
    with pytest.raises(FedtrailError, match=r"Kubo stopped while starting: .*999"):
        persistent.start_kubo(folder)
    assert persistent.known_kubo(folder) == node


@pytest.mark.parametrize(
    ("content", "message"), [('{"version": 2}', "Upgrade fedtrail"), ("{", "is damaged")]
)
def test_an_unreadable_state_file_is_refused(tmp_path, content, message):
    (tmp_path / "chain").mkdir()
    (tmp_path / "chain" / "service.json").write_text(content)
    with pytest.raises(InputError, match=message):
        persistent.known_chain(tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"port": 70_000}, "not a port"),
        ({"swarm_port": 24_001}, "needs a swarm key"),
        ({"swarm_key": "secret"}, "not in Kubo's format"),
        ({"swarm_key": swarm.new_swarm_key(), "swarm_listen": "north"}, "not an IP address"),
    ],
)
def test_wrong_settings_start_nothing(folder, settings, message):
    with pytest.raises(InputError, match=message):
        persistent.start_kubo(folder, **settings)
    assert persistent.known_kubo(folder) is None


@pytest.mark.parametrize("service", ["chain", "kubo"])
def test_a_foreground_service_is_the_process_itself_and_ends_on_sigterm(folder, service):
    port = ports.choose_port("127.0.0.1", None, None, relocated=False)
    script = (
        "import pathlib, sys; from fedtrail.devnet import persistent\n"
        f"persistent.serve_{service}(pathlib.Path(sys.argv[1]), '127.0.0.1', {port})"
    )
    with subprocess.Popen([sys.executable, "-c", script, folder]) as process:
        try:
            node = eventually(lambda: getattr(persistent, f"running_{service}")(folder))
            assert (node.pid, port_of(node)) == (process.pid, port)
            with pytest.raises(InputError, match="already runs"):
                getattr(persistent, f"serve_{service}")(folder, "127.0.0.1", port)
        finally:
            process.terminate()
    assert process.returncode == 0
    with pytest.raises(httpx.ConnectError):
        httpx.post(node.url, trust_env=False)
