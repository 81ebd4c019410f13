"""Sleeping until a deployment emits a record."""

import logging
import time
from contextlib import ExitStack, suppress
from typing import Any

import msgspec
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from fedtrail.chain.deployment import Deployment
from fedtrail.chain.logs import TOPIC, Log, parse_logs
from fedtrail.chain.rpc import RpcError, encode_call
from fedtrail.errors import InputError
from fedtrail.support.documents import parse_json
from fedtrail.support.http import host_of, is_loopback

_MOST_LOGS = 1000
_POLL_SECONDS = 0.2  # With a block a second, a slower role would miss every other one.
_RECONNECT_SECONDS = 10.0
_FAILURES = (OSError, AttributeError, KeyError, TypeError, ValueError, RpcError, WebSocketException)

log = logging.getLogger(__name__)


class _Notification(msgspec.Struct):
    params: dict[str, Any]


class LogSubscription:
    """Subscribes to the logs at `websocket`, or else at the node's own address; or polls."""

    def __init__(self, deployment: Deployment, websocket: str | None = None) -> None:
        if websocket and not websocket.startswith(("ws://", "wss://")):
            raise InputError(
                "FEDTRAIL_WEBSOCKET is not a WebSocket address such as ws://127.0.0.1:8546."
            )
        self._deployment, self._warns = deployment, bool(websocket)
        self._url = websocket or "ws" + deployment.rpc.removeprefix("http")
        http = "http" + self._url.removeprefix("ws")
        self._direct = is_loopback(http)
        self.address = "ws" + host_of(http).removeprefix("http")  # Without any API key.
        self._socket: ClientConnection | None = None
        self._open, self._retry_at = ExitStack(), 0.0

    def wait(self, seconds: float) -> list[Log] | None:
        """The logs that come within `seconds`, or None if only the node can say what is new."""
        try:
            if self._socket:
                logs: list[Any] = []
                with suppress(TimeoutError):
                    while len(logs) < _MOST_LOGS:
                        message = self._socket.recv(0 if logs else seconds)
                        logs.append(parse_json(message, _Notification).params["result"])
                return None if any(item.get("removed") for item in logs) else parse_logs(logs)
            if time.monotonic() >= self._retry_at:
                # Then look at once: a record may have come meanwhile.
                if (fault := self.subscribe()) and self._warns:
                    log.warning("%s", fault)
                    self._warns = False
            else:
                time.sleep(min(seconds, _POLL_SECONDS))
        except _FAILURES:
            self.close()
        return None

    def close(self) -> None:
        self._open.close()
        self._socket = None

    def subscribe(self) -> str | None:
        """Try to subscribe. Returns what went wrong, if anything did."""
        self._retry_at = time.monotonic() + _RECONNECT_SECONDS
        try:
            connection = connect(
                self._url,
                open_timeout=2,
                close_timeout=0.2,
                ping_interval=None,
                max_queue=None,
                proxy=None if self._direct else True,
            )
            self._socket = socket = self._open.enter_context(connection)
            if int(_call(socket, "eth_chainId"), 16) == self._deployment.chain_id:
                wanted = {"address": self._deployment.registry, "topics": [TOPIC]}
                _call(socket, "eth_subscribe", "logs", wanted)
                return None
            cause = "it is a node of another chain"
        except _FAILURES as error:
            # The text of others could hold the path, and so an API key.
            plain = isinstance(error, OSError | RpcError | InvalidStatus)
            cause = str(error) if plain else type(error).__name__
        self.close()
        return (
            f"No subscription at {self.address} ({cause}), so it is polled five times a second. "
            "Name its WebSocket address in FEDTRAIL_WEBSOCKET."
        )


def _call(socket: ClientConnection, method: str, *params: Any) -> Any:
    socket.send(encode_call(method, *params).decode())
    if "result" not in (answer := parse_json(socket.recv(2), dict[str, Any])):
        raise RpcError(method, answer.get("error"))
    return answer["result"]
