"""The deployment file: all that a new member needs in order to join."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from fedtrail.errors import InputError
from fedtrail.protocol.eip712 import Domain
from fedtrail.support.documents import parse_json
from fedtrail.support.files import read_small, write_file

_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Deployment(msgspec.Struct, frozen=True, kw_only=True):
    """Where a deployment's contracts and content are."""

    format: Literal[1]  # It is also the version of the protocol.
    rpc: str
    chain_id: _Count
    registry: Annotated[str, Meta(pattern=r"^0x[0-9a-fA-F]{40}\Z")]
    nonce: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
    block: _Count  # Where it was deployed; no record is older.
    confirmations: _Count = 0  # Blocks that must follow a record before it is built on.
    swarm_key: str | None = None  # Lets a Kubo node into the members' private swarm.

    @property
    def domain(self) -> Domain:
        registry, nonce = bytes.fromhex(self.registry[2:]), bytes.fromhex(self.nonce)
        return Domain(self.chain_id, registry, nonce, self.format)

    @staticmethod
    def load(path: Path) -> "Deployment":
        text = read_small(path)
        try:
            return parse_json(text, Deployment)
        except ValueError as error:
            raise InputError(
                f"{path} is not a deployment file ({error}). `fedtrail deploy` writes one."
            ) from None

    def save(self, path: Path) -> None:
        # Private, because it holds the swarm key and perhaps a hosted node's API key.
        write_file(path, msgspec.json.format(msgspec.json.encode(self)) + b"\n", mode=0o600)
