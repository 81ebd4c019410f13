"""A proxy on loopback that gives Anvil the answers of a real network's node."""

import json

from tests.chain.proxy import Handler, Proxy

BFT_MARK = "0x63746963616c2062797a616e74696e65206661756c7420746f6c6572616e6365"


class Relay(Proxy):
    """Like Besu, it has no WebSocket on this port, no Date header and no pending block."""

    def __init__(self, node):
        super().__init__(node, _Handler)
        self.results = {"web3_clientVersion": "besu/v25.8.0"}  # By method.
        self.block_fields = {}
        self.finality_lag = None  # In blocks. With None, no block is called final.
        self.denial = None  # An HTTP status and its body.

    def answer(self, method, params):
        if method in self.results:
            return {"result": self.results[method]}
        if method != "eth_getBlockByNumber":
            return self.ask(method, *params)
        tag = "latest" if params[0] == "pending" else params[0]
        if tag == "finalized":
            if self.finality_lag is None:
                return {"error": {"code": -39001, "message": "Unknown block"}}
            tag = hex(int(self.ask("eth_blockNumber")["result"], 16) - self.finality_lag)
        return {"result": self.ask(method, tag, False)["result"] | self.block_fields}


class _Handler(Handler):
    def do_POST(self):
        request = self.read()
        status, text = self.server.denial or (200, "[]")  # It takes no batches.
        if status == 200 and isinstance(request, dict):
            text = json.dumps(self.server.answer(request["method"], request["params"]))
        self.reply(status, text.encode())
