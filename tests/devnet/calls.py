"""Plain calls to the services, so that their tests do not lean on fedtrail's own clients."""

import time

import httpx
import psutil

from fedtrail.devnet.processes import alive

# Creation code of a contract that emits one empty log at every call.
LOGGER = "0x635f5fa0005f526004601cf3"


def post(url, **request):
    return httpx.post(url, trust_env=False, verify=False, **request).raise_for_status()


def rpc(node, method, *params):
    reply = post(
        node.url, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, timeout=60
    )
    return reply.json()["result"]


def transact(node, **fields):
    """Send a transaction and return its receipt."""
    sent = rpc(node, "eth_sendTransaction", {"from": rpc(node, "eth_accounts")[0], **fields})
    return eventually(lambda: rpc(node, "eth_getTransactionReceipt", sent))


def ipfs(node, command, arg=(), **request):
    headers = {"Authorization": f"Bearer {node.token}"}
    url = f"{node.url}/api/v0/{command}"
    return post(url, params={"arg": arg}, headers=headers, timeout=60, **request)


def add(node, content):
    return ipfs(node, "add", files={"file": content}).json()["Hash"]


def listening(pid):
    """Every address on which the process can be reached."""
    return {
        tuple(connection.laddr)
        for connection in psutil.Process(pid).net_connections("inet")
        if connection.status in (psutil.CONN_LISTEN, psutil.CONN_NONE)
    }


def port_of(node):
    return int(node.url.rpartition(":")[2])


def gone(pid):
    try:
        return not alive(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return True


def eventually(probe):
    deadline = time.monotonic() + 60
    while not (result := probe()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result
