from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import httpx
import psutil
import pytest

from fedtrail.devnet.kubo import throwaway_kubo
from fedtrail.ipfs.swarm import connect_peers, new_swarm_key, peer_id, swarm_addresses
from tests.devnet.calls import add, gone, ipfs, listening, port_of


@pytest.fixture(scope="module")
def node():
    with throwaway_kubo() as node:
        yield node


def test_content_added_at_once_is_all_pinned_and_served(node):
    contents = [f"update {number}".encode() for number in range(64)]
    with ThreadPoolExecutor(8) as pool:
        cids = list(pool.map(lambda content: add(node, content), contents))
    assert [ipfs(node, "cat", cid).content for cid in cids] == contents
    assert set(cids) <= set(ipfs(node, "pin/ls").json()["Keys"])


def test_rpc_needs_the_token_which_is_never_printed(node):
    assert httpx.post(f"{node.url}/api/v0/id", trust_env=False).status_code == 403
    with pytest.raises(httpx.HTTPStatusError, match="403"):
        ipfs(replace(node, token="wrong"), "id")
    assert node.token not in repr(node)


def test_without_a_swarm_key_only_the_rpc_listens(node):
    assert listening(node.pid) == {("127.0.0.1", port_of(node))}
    assert swarm_addresses(node) == []


def test_the_service_never_sees_the_password():
    with throwaway_kubo() as node:
        process = psutil.Process(node.pid)
        folder = Path(process.cwd())
        assert "FEDTRAIL_PASSWORD" not in process.environ()
    assert gone(node.pid)
    assert not folder.exists()


def test_only_nodes_with_the_same_swarm_key_connect():
    key = new_swarm_key()
    with (
        throwaway_kubo(key) as first,
        throwaway_kubo(key) as second,
        throwaway_kubo(new_swarm_key()) as stranger,
    ):
        addresses = swarm_addresses(first)
        assert connect_peers(second, addresses) == []
        assert ipfs(second, "cat", add(first, b"model")).content == b"model"
        assert connect_peers(stranger, addresses) == [peer_id(addresses[0])]
        assert {host for host, _ in listening(first.pid)} == {"127.0.0.1"}
