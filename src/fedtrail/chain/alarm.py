"""Sleeping until a deployment emits a record."""

import json
import time
from contextlib import ExitStack, suppress

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from fedtrail.chain.deployment import Deployment
from fedtrail.documents import parse_json
from fedtrail.web import is_loopback

_POLL_SECONDS = 0.5
_RECONNECT_SECONDS = 10.0


class Alarm:
    """Subscribes to the logs where the node has a WebSocket at the same address; else polls.

    It only says when to look: what it receives is never used.
    """

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._socket: ClientConnection | None = None
        self._open, self._retry_at = ExitStack(), 0.0

    def wait(self, seconds: float) -> bool:
        """Return True when there may be a new record, or False after `seconds` with none."""
        try:
            if self._socket:
                try:
                    self._socket.recv(seconds)
                except TimeoutError:
                    return False
                with suppress(TimeoutError):
                    while True:
                        self._socket.recv(0)
            elif time.monotonic() >= self._retry_at:
                self._subscribe()  # Then look at once: a record may have come meanwhile.
            else:
                time.sleep(min(seconds, _POLL_SECONDS))
        except (OSError, ValueError, WebSocketException):
            self.close()
        return True

    def close(self) -> None:
        self._open.close()
        self._socket = None

    def _subscribe(self) -> None:
        self._retry_at = time.monotonic() + _RECONNECT_SECONDS
        url = self._deployment.rpc
        connection = connect(
            "ws" + url.removeprefix("http"),
            open_timeout=2,
            close_timeout=0.2,
            ping_interval=None,
            max_queue=None,
            proxy=None if is_loopback(url) else True,
        )
        self._socket = self._open.enter_context(connection)
        params = ["logs", {"address": self._deployment.registry}]
        request = {"jsonrpc": "2.0", "id": 1, "method": "eth_subscribe", "params": params}
        self._socket.send(json.dumps(request))
        if "result" not in parse_json(self._socket.recv(2), dict[str, object]):
            self.close()
