"""JSON-RPC over HTTP, patient with the passing faults of hosted nodes."""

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

_PAUSES = (0.002, 0.05, 0.2, 0.5, 1.0, 2.0)
_TIMEOUT = 60.0
_MAX_RETRY_AFTER = 30.0
_MAX_ANSWER_BYTES = 512 << 20
_SHORTEST_KEY = 5
# Errors of a moment: a block came during the call, or a rate limit is given with HTTP 200.
_PASSING = re.compile("BlockOutOfRange|header not found|rate limit|too many requests", re.I)
_TOO_MUCH = (408, 413, 504, 524)  # A proxy in front of the node: too slow, or too large.
_Answer = dict[str, Any]
_ANSWERS: Any = _Answer | list[_Answer]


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
        """The result of a call. A `divisible` one that is too much for the node fails at once."""
        body = msgspec.json.encode(_request(method, params))
        for pause in _PAUSES:
            try:
                response, answer = self._post(body)
            except NewConnectionError as error:
                cause = str(error.__cause__)
                break
            except HTTPError as error:
                cause = type(error).__name__  # Its text could hold the path, and so an API key.
                if divisible and isinstance(error, ReadTimeoutError):
                    raise RpcError(method, cause) from None
            else:
                if response.status in (401, 403):
                    raise _denial(self.url, response.status, answer)
                cause = f"HTTP {response.status}"
                answer = answer if isinstance(answer, dict) else {}
                if response.status == 429:
                    pause = max(pause, _retry_after(response))
                elif answer.get("error") is not None:
                    refusal = RpcError(method, answer["error"])
                    if pause == _PAUSES[-1] or not _PASSING.search(str(refusal)):
                        raise refusal
                elif "result" in answer:
                    return answer["result"]
                elif divisible and response.status in _TOO_MUCH:
                    raise RpcError(method, cause)
            time.sleep(pause)
        raise TransientError(
            f"The chain at {host_of(self.url)} does not answer ({cause}). "
            "If it is a local one, `fedtrail up` starts it."
        )

    def batch(self, method: str, calls: Sequence[Sequence[Any]]) -> set[int]:
        """Make several calls in one request, once. Returns the positions of those that worked."""
        requests = [_request(method, params, number) for number, params in enumerate(calls)]
        try:
            _, answers = self._post(msgspec.json.encode(requests))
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

    def _post(self, body: bytes) -> tuple[BaseHTTPResponse, _Answer | list[_Answer] | str]:
        """The response, and its JSON or else the start of its text."""
        content = bytearray()
        with self._http.request("POST", "", _TIMEOUT, body) as response:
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


def _request(method: str, params: Sequence[Any], number: int = 1) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def _retry_after(response: BaseHTTPResponse) -> float:
    seconds = response.headers.get("Retry-After", "")
    return min(float(seconds), _MAX_RETRY_AFTER) if seconds.isdecimal() else 0.0
