"""`up`, `down`, `doctor` and `deploy`."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from fedtrail.devnet import daemon, ports
from tests.devnet.calls import gone
from tests.harness.homes import until
from tests.member.calls import ledger_of

ROOT = Path(__file__).parents[2]


def test_a_release_survives_kills_a_busy_port_and_a_copy_of_its_home(homes):
    content = os.urandom(3_000_000)
    (homes.folder / "model.bin").write_bytes(content)
    first, twin = (up.json() for up in homes.run_all([("home", "up", "--json")] * 2))
    assert first == twin
    release = homes.run("home", "publish", "model.bin", "--name", "model", "--json").json()
    pull = ("pull", release["ref"], "--signed-by", release["signer"], "--out")

    for pid in first["pids"]:
        os.kill(pid, signal.SIGKILL)
    until(lambda: all(map(gone, first["pids"])))
    assert "`fedtrail up`" in homes.run("home", *pull, "early", status=1).stderr
    faults = [
        c["name"] for c in homes.run("home", "doctor", "--json", status=1).json() if not c["ok"]
    ]
    assert {"ipfs", "chain"} <= set(faults)
    port = int(first["rpc"].rpartition(":")[2])
    with socket.create_server(("127.0.0.1", port)):
        assert f"Port {port} " in homes.run("home", "up", status=1).stderr
    second = homes.run("home", "up", "--json").json()
    assert (second["rpc"], second["address"]) == (first["rpc"], first["address"])
    homes.run("home", *pull, "again")
    assert (homes.folder / "again").read_bytes() == content

    before = set(homes.folder.iterdir())
    stranger = ("--signed-by", "0x" + "11" * 20, "--out", "refused")
    assert "not by 0x1111" in homes.run("home", "pull", "model", *stranger, status=1).stderr
    assert set(homes.folder.iterdir()) == before

    homes.run("home", "down")
    assert all(map(gone, second["pids"]))
    shutil.copytree(homes["home"].folder, homes["copy"].folder)
    shutil.rmtree(homes["home"].folder)
    with socket.create_server(("127.0.0.1", port)):
        assert homes.run("copy", "up", "--json").json()["rpc"] != first["rpc"]
    homes.run("copy", *pull, "copied")
    assert (homes.folder / "copied").read_bytes() == content
    homes.run("copy", "doctor", "chain", "ipfs", "member", "key")


def test_a_role_starts_its_homes_node_again_and_a_moved_node_is_announced(operator):
    del operator.variables["harbour"]
    port = ports.choose_port("127.0.0.1", None, None, relocated=False)
    operator.run("harbour", "up", "--swarm-port", port)
    (address,) = ledger_of(operator).members.find("harbour").nodes
    assert address.startswith(f"/ip4/127.0.0.1/tcp/{port}/p2p/")
    operator.run("harbour", "down")
    (check,) = operator.run("operator", "doctor", "peers", "--json", status=1).json()
    assert "no answer from the node of harbour" in check["detail"]

    role = operator.start("harbour", "run", "area-server").says("runs as")
    operator.run("harbour", "doctor", "ipfs")
    role.process.terminate()
    assert role.finish().stderr.endswith("Stopped.\n")


def test_ctrl_c_during_up_leaves_nothing_running_that_down_cannot_stop(homes):
    with daemon.lock(homes["home"].services / "chain"):  # Holds it halfway, with Kubo starting.
        up = homes.start("home", "up").says("Waiting for another command")
        os.kill(up.process.pid, signal.SIGINT)
        assert "Interrupted" in up.finish(130).stderr
    assert "Stopped" in homes.run("home", "down").stderr
    folders = (str(process.info["cwd"]) for process in psutil.process_iter(["cwd"]))
    assert not [folder for folder in folders if folder.startswith(str(homes["home"].folder))]
    assert homes["home"].address() and not homes["home"].joined


def test_the_deploy_script_run_twice_deploys_once(homes, anvil, tmp_path):
    variables = os.environ | {"FEDTRAIL_HOME": str(tmp_path / "operator"), "FEDTRAIL_PASSWORD": ""}
    # The script's own logic, without its install into the environment that is running the tests.
    (scripts := tmp_path / "checkout" / "scripts").mkdir(parents=True)
    shutil.copy(ROOT / "scripts" / "deploy", scripts)
    (scripts / "setup").symlink_to(shutil.which("true"))
    (scripts.parent / ".venv").symlink_to(sys.prefix)
    files = []
    for _ in range(2):
        command = [scripts / "deploy", anvil.url, "--out", "deployment.json"]
        subprocess.run(command, cwd=tmp_path, env=variables, check=True, capture_output=True)
        files.append((tmp_path / "deployment.json").read_bytes())
    assert files[0] == files[1]
    assert len(ledger_of(homes).entries) == 1
    other = homes.run("operator", "deploy", "http://localhost:" + anvil.url.split(":")[2], status=2)
    assert "already belongs" in other.stderr


def test_an_operator_admits_members_without_a_kubo_node(homes, anvil):
    homes.run("operator", "deploy", anvil.url, "--out", "deployment.json")
    homes.run("harbour", "member", "request", "harbour", "--join", "deployment.json")
    assert "not admitted yet" in homes.run("harbour", "doctor", "member", status=1).stdout
    assert "is member 2" in homes.run("operator", "member", "admit", "--yes", "request.json").stdout
    homes.run("harbour", "doctor", "member")


def test_members_are_not_handed_the_operators_api_key(homes, anvil):
    deploy = ("operator", "deploy", f"{anvil.url}/?key=s3cret")
    given = homes.run(*deploy).stdout.strip()
    assert "s3cret" not in Path(given).read_text()
    request = ("harbour", "member", "request", "harbour", "--join", given)
    assert "--rpc URL" in homes.run(*request, status=2).stderr
    homes.run(*deploy, "--members-rpc", anvil.url)
    homes.run(*request)
    assert homes["harbour"].deployment().rpc == anvil.url
    homes.run(*deploy, "--out", homes["operator"].deployment_file, status=2)
    assert homes["operator"].deployment().rpc == deploy[2]


def test_a_node_of_another_chain_is_not_joined(operator, ganache):
    refusal = operator.run("new", "up", "--join", "deployment.json", "--rpc", ganache.url, status=2)
    assert "does not hold the deployment" in refusal.stderr
    assert not operator["new"].joined
