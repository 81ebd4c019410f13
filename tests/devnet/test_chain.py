import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest
from playwright.sync_api import sync_playwright
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from fedtrail.devnet import ports, programs
from fedtrail.devnet.chain import throwaway_chain
from fedtrail.errors import FedtrailError, InputError
from tests.devnet.calls import LOGGER, eventually, gone, listening, port_of, rpc, transact


@pytest.fixture(scope="module")
def ganache():
    with throwaway_chain("ganache") as node:
        yield node


@pytest.fixture(scope="module")
def anvil():
    with throwaway_chain("anvil") as node:
        yield node


@pytest.fixture(params=["anvil", "ganache"])
def node(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def broken_anvil(tmp_path, monkeypatch):
    program = tmp_path / "anvil"
    program.write_text("#!/bin/sh\necho \"version 'GLIBC_2.35' not found\" >&2\nexit 1\n")
    program.chmod(0o755)
    monkeypatch.setattr(programs, "anvil", lambda: program)


def test_chain_follows_shanghai_on_loopback_only(node):
    block = rpc(node, "eth_getBlockByNumber", "latest", False)
    assert int(block["gasLimit"], 16) == 30_000_000
    assert "withdrawalsRoot" in block
    assert "parentBeaconBlockRoot" not in block
    assert listening(node.pid) == {("127.0.0.1", port_of(node))}


def test_a_burst_of_blocks_keeps_its_logs_and_stays_behind_the_clock(node):
    logger = transact(node, data=LOGGER)["contractAddress"]
    before = time.time()
    sent = [transact(node, to=logger)["transactionHash"] for _ in range(40)]
    stamp = int(rpc(node, "eth_getBlockByNumber", "latest", False)["timestamp"], 16)
    assert before - 2 <= stamp <= time.time() + 1
    logs = rpc(node, "eth_getLogs", {"fromBlock": "0x0", "address": logger})
    assert [log["transactionHash"] for log in logs] == sent


def test_new_blocks_arrive_over_websocket_on_the_same_port(node):
    with connect(node.url.replace("http", "ws"), proxy=None) as socket:
        request = {"jsonrpc": "2.0", "id": 1, "method": "eth_subscribe", "params": ["newHeads"]}
        socket.send(json.dumps(request))
        socket.recv(60)
        receipt = transact(node, data=LOGGER)
        assert json.loads(socket.recv(60))["params"]["result"]["hash"] == receipt["blockHash"]


def test_ganache_never_shows_a_block_before_its_logs(ganache):
    logger = transact(ganache, data=LOGGER)["contractAddress"]
    transact(ganache, to=logger)
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(lambda: [transact(ganache, to=logger) for _ in range(40)])
        while not writer.done():
            latest = rpc(ganache, "eth_blockNumber")
            assert len(rpc(ganache, "eth_getLogs", {"fromBlock": latest, "toBlock": latest})) == 1
        writer.result()


def test_ganache_refuses_web_pages(ganache):
    origin = "https://page.example"
    reply = httpx.post(ganache.url, headers={"Origin": origin}, json={}, trust_env=False)
    assert reply.status_code == 403
    with pytest.raises(InvalidStatus):
        connect(ganache.url.replace("http", "ws"), origin=origin, proxy=None)


def test_a_page_in_a_browser_cannot_reach_anvil(anvil, kubo_node):
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no Chromium is on PATH")
    opens = """url => new Promise(done => {
        const socket = new WebSocket(url);
        socket.onopen = () => done(true);
        socket.onerror = () => done(false);
    })"""
    with sync_playwright() as playwright, serve(lambda _: None, "127.0.0.1", 0) as control:
        threading.Thread(target=control.serve_forever).start()
        page = playwright.chromium.launch(executable_path=program, timeout=0).new_page()
        page.goto(f"{kubo_node.url}/version", timeout=0)
        assert page.evaluate(opens, f"ws://127.0.0.1:{control.socket.getsockname()[1]}")
        assert not page.evaluate(opens, anvil.url.replace("http", "ws"))


def test_anvil_moves_on_from_a_port_that_was_just_taken(anvil, monkeypatch):
    taken, free = port_of(anvil), ports.blocked_by_browsers("127.0.0.1")
    monkeypatch.setattr(ports, "blocked_by_browsers", lambda _: itertools.chain([taken], free))
    with throwaway_chain("anvil") as second:
        assert listening(second.pid) == {("127.0.0.1", port_of(second))} != listening(anvil.pid)
    monkeypatch.setattr(ports, "blocked_by_browsers", lambda _: [])
    with pytest.raises(FedtrailError, match=r"ports .* are in use"):
        throwaway_chain("anvil").__enter__()


def test_an_exception_stops_the_chain_and_removes_its_folder():
    with pytest.raises(KeyboardInterrupt), throwaway_chain() as node:
        folder = Path(psutil.Process(node.pid).cwd())
        raise KeyboardInterrupt
    assert node.program == "anvil"
    assert gone(node.pid)
    assert not folder.exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_chain_ends_with_its_owner(number):
    script = (
        "import sys; from fedtrail.devnet.chain import throwaway_chain\n"
        "with throwaway_chain() as node: print(node.pid, flush=True); sys.stdin.read()"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=pipe, stdout=pipe, stderr=pipe, process_group=0
    ) as owner:
        pid = int(owner.stdout.readline())
        folder = Path(psutil.Process(pid).cwd())
        os.killpg(owner.pid, number)
    assert eventually(lambda: gone(pid) and not folder.exists())


def test_a_failed_start_quotes_the_cause(broken_anvil):
    with pytest.raises(FedtrailError, match=r"Anvil .*'GLIBC_2\.35' not found"):
        throwaway_chain("anvil").__enter__()


def test_ganache_stands_in_where_anvil_cannot_run(broken_anvil, caplog):
    with throwaway_chain() as node:
        assert rpc(node, "web3_clientVersion").startswith("Ganache")
    assert node.program == "ganache"
    assert "GLIBC" in caplog.text


def test_an_unknown_program_is_refused():
    with pytest.raises(InputError, match="anvil or ganache"):
        throwaway_chain("geth").__enter__()
