"""JSON-RPC over HTTP, which outlasts the passing faults of hosted nodes."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import unquote

import msgspec
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError, NewConnectionError, ReadTimeoutError

from fedtrail.errors import FedtrailError, TransientError
from fedtrail.protocol.eip712 import address_text
from fedtrail.support.documents import parse_json
from fedtrail.support.http import Http, arriving, host_of
from fedtrail.support.retry import attempts

_PAUSES = (0.002, 0.05, 0.2, 0.5, 1.0)
_TIMEOUT = 60.0
_MAX_RETRY_AFTER = 30.0
_MAX_ANSWER_BYTES = 512 << 20
_SHORTEST_KEY = 5
# Errors of a moment: a block came during the call, or a rate limit is given with HTTP 200.
_PASSING = re.compile("BlockOutOfRange|header not found|rate limit|too many requests", re.I)
_TOO_MUCH = (408, 413, 504, 524)  # A proxy in front of the node: too slow, or too large.
_ANSWERS: Any = dict[str, Any] | list[dict[str, Any]]


class RpcError(TransientError):
    """The node answered with an error."""

    def __init__(self, method: str, error: Any) -> None:
        self.error = error if isinstance(error, dict) else {"message": error}
        super().__init__(f"The chain refused {method}: {str(self.error.get('message'))[:300]}")


class ChainRpc:
    """One node. Every call that fedtrail makes is safe to repeat."""

    def __init__(self, url: str) -> None:
        self.url, self._http = url, Http(url)
        self.date: float | None = None  # The node's own clock, if its last answer gave it.

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, *params: Any, divisible: bool = False) -> Any:
        """The result of a call, which is repeated after a passing fault.

        Args:
            method: The JSON-RPC method.
            *params: Its parameters.
            divisible: The caller can ask for less, so a call that is too much fails at once.

        Raises:
            RpcError: The node answered with an error.
            TransientError: It gave no answer.
            FedtrailError: It refuses access.
        """
        body = encode_call(method, *params)
        for _ in attempts(_PAUSES):
            try:
                response, answer = self._post(body)
            except NewConnectionError as error:
                raise self._no_answer(str(error.__cause__)) from None
            except HTTPError as error:
                cause = type(error).__name__  # Its text could hold the path, and so an API key.
                if divisible and isinstance(error, ReadTimeoutError):
                    raise RpcError(method, cause) from None
                failure = self._no_answer(cause)
                continue
            if response.status in (401, 403):
                raise _denial(self.url, response.status, answer)
            answer = answer if isinstance(answer, dict) else {}
            if response.status == 429:
                time.sleep(_retry_after(response))
            elif answer.get("error") is not None:
                failure = RpcError(method, answer["error"])
                if _PASSING.search(str(failure)):
                    continue
                break
            elif "result" in answer:
                return answer["result"]
            elif divisible and response.status in _TOO_MUCH:
                raise RpcError(method, f"HTTP {response.status}")
            failure = self._no_answer(f"HTTP {response.status}")
        raise failure

    def answers(self, timeout: float) -> bool:
        """Whether the node answers one call within `timeout` seconds."""
        try:
            return self._post(encode_call("eth_blockNumber"), timeout)[0].status == 200
        except HTTPError:
            return False

    def batch(self, method: str, calls: Sequence[Sequence[Any]]) -> set[int]:
        """Make several calls in one request, once. Returns the positions of those that worked."""
        requests = [encode_call(method, *params, number=n) for n, params in enumerate(calls)]
        try:
            _, answers = self._post(b"[" + b",".join(requests) + b"]")
        except HTTPError:
            return set()
        taken = [a.get("id") for a in answers if "result" in a] if isinstance(answers, list) else []
        return {number for number in range(len(calls)) if number in taken}

    def number(self, method: str, *params: Any) -> int:
        """The result of a call that gives a quantity."""
        result = self.call(method, *params)
        try:
            return int(result, 16)
        except (TypeError, ValueError):
            raise RpcError(method, f"its answer {result!r} is not a number") from None

    def balance(self, address: bytes) -> int:
        """An account's wei."""
        return self.number("eth_getBalance", address_text(address), "latest")

    def _no_answer(self, cause: str) -> TransientError:
        return TransientError(
            f"The chain at {host_of(self.url)} does not answer ({cause}). "
            "If it is a local one, `fedtrail up` starts it."
        )

    def _post(self, body: bytes, timeout: float = _TIMEOUT) -> tuple[BaseHTTPResponse, Any]:
        """The response, and its JSON or else the start of its text."""
        content = bytearray()
        with self._http.request("POST", "", timeout, body) as response:
            for chunk in arriving(response):
                content += chunk
                if len(content) > _MAX_ANSWER_BYTES:
                    return response, {"error": "its answer is larger than 512 MiB"}
        with suppress(KeyError, ValueError):
            self.date = parsedate_to_datetime(response.headers["Date"]).timestamp()
        try:
            return response, parse_json(content, _ANSWERS)
        except ValueError:
            return response, content[:4096].decode(errors="replace")


def _denial(url: str, status: int, answer: Any) -> FedtrailError:
    """The node's own words, without the parts of `url` that could be an API key."""
    for field in ("error", "message"):
        answer = answer.get(field, answer) if isinstance(answer, dict) else answer
    words, address = re.sub(r"<[^<>]*>", " ", str(answer)), host_of(url)
    for part in re.split(r"[/?&=:@]", url):
        if len(part) >= _SHORTEST_KEY and part not in address:
            words = words.replace(part, "…").replace(unquote(part), "…")
    words = " ".join(words.split())[:300]
    advice = "Check the API key or login in its address."
    if status == 403:
        advice = (
            "A node answers only to the host names on its list (geth's --http.vhosts, Besu's "
            "--host-allowlist): add this one, or use one that is listed. "
            "For a hosted node, check the API key."
        )
    said = f': "{words}"' if words else ""
    return FedtrailError(f"{address} refuses access (HTTP {status}{said}). {advice}")


def encode_call(method: str, *params: Any, number: int = 1) -> bytes:
    """A JSON-RPC request."""
    return msgspec.json.encode({"jsonrpc": "2.0", "id": number, "method": method, "params": params})


def _retry_after(response: BaseHTTPResponse) -> float:
    seconds = response.headers.get("Retry-After", "")
    return min(float(seconds), _MAX_RETRY_AFTER) if seconds.isdecimal() else 0.0
