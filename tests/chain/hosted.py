"""A proxy on loopback that makes Anvil behave like a hosted node of a proof-of-authority chain."""

import json
from collections import Counter

from tests.chain.proxy import Handler, Proxy, running

WIDEST_LOGS = 20  # blocks
RECEIPT_BLOCKS = 8
_DEVELOPMENT = ("anvil_", "evm_", "eth_sendRawTransactionSync", "eth_sendTransaction")


class Hosted(Proxy):
    """`faults` counts what it has done to its callers."""

    def __init__(self, node):
        super().__init__(node, _Handler)
        self.url += "/v3/secret-key"
        self.faults, self.calls = Counter(), Counter()
        self.cap_status = 200  # Any other comes with a proxy's page, and not a JSON-RPC error.

    def answer(self, method, params):
        if method == "web3_clientVersion":
            return {"result": "Geth/v1.13.15-stable"}
        if method.startswith(_DEVELOPMENT):
            return {"error": {"code": -32601, "message": f"the method {method} does not exist"}}
        if method == "eth_blockNumber":  # A real chain grows by itself.
            self.ask("evm_mine")
        if method == "eth_getLogs":
            first, last = (int(params[0][end], 16) for end in ("fromBlock", "toBlock"))
            if last - first >= WIDEST_LOGS:
                self.faults["capped"] += 1
                return {"error": {"code": -32005, "message": "block range is too wide"}}
        reply = self.ask(method, *params)
        if result := reply.get("result"):
            if method.startswith("eth_getBlockBy"):
                result["extraData"] = "0x" + "ab" * 97
            if method == "eth_getTransactionReceipt":
                age = int(self.ask("eth_blockNumber")["result"], 16) - int(
                    result["blockNumber"], 16
                )
                reply["result"] = None if age > RECEIPT_BLOCKS else result
        return reply


class _Handler(Handler):
    def do_POST(self):
        request, proxy = self.read(), self.server
        proxy.calls[method := request["method"]] += 1
        if proxy.calls.total() % 23 == 0:
            proxy.faults["throttled"] += 1
            return self.reply(429, b"Too Many Requests")
        reply = proxy.answer(method, request["params"])
        if proxy.calls[method] % (3 if method == "eth_sendRawTransaction" else 29) == 1:
            proxy.faults[f"dropped {method}"] += 1  # It was carried out all the same.
            self.close_connection = True
            return None
        if proxy.cap_status != 200 and reply.get("error", {}).get("code") == -32005:
            return self.reply(proxy.cap_status, b"<html>Gateway Time-out</html>")
        return self.reply(200, json.dumps({"jsonrpc": "2.0", "id": 1} | reply).encode())


def hosted(node):
    return running(Hosted(node))
