"""The deployment file: all that a new member needs in order to join."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, structs

from fedtrail.errors import InputError
from fedtrail.protocol.eip712 import Domain
from fedtrail.protocol.ledger import Ledger, Predecessor
from fedtrail.support.documents import parse_json
from fedtrail.support.files import read_small, write_file

_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_Address = Annotated[str, Meta(pattern=r"^0x[0-9a-fA-F]{40}\Z")]
_Nonce = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]


class EarlierDeployment(msgspec.Struct, frozen=True):
    """The deployment of version 1 that another continues, after this many of its records."""

    registry: _Address
    nonce: _Nonce
    block: _Count
    records: Annotated[int, Meta(ge=1, le=2**32 - 1)]


class Deployment(msgspec.Struct, frozen=True, kw_only=True):
    """Where a deployment's contracts and content are."""

    format: Literal[1, 2]  # It is also the version of the protocol.
    rpc: str
    chain_id: _Count
    registry: _Address
    nonce: _Nonce
    block: _Count  # Where it was deployed; no record is older.
    confirmations: _Count = 0  # Blocks that must follow a record before it is built on.
    swarm_key: str | None = None  # Lets a Kubo node into the members' private swarm.
    predecessor: EarlierDeployment | None = None

    @property
    def domain(self) -> Domain:
        registry, nonce = bytes.fromhex(self.registry[2:]), bytes.fromhex(self.nonce)
        return Domain(self.chain_id, registry, nonce, self.format)

    @property
    def earlier(self) -> "Deployment":
        """The predecessor, on the same chain. Its successor's first record confirms it."""
        old = self.predecessor
        assert old is not None
        place = {"registry": old.registry, "nonce": old.nonce, "block": old.block}
        return structs.replace(self, format=1, confirmations=0, predecessor=None, **place)

    def new_ledger(self) -> Ledger:
        """An empty ledger for this deployment's records, and any predecessor's."""
        old = self.predecessor
        return Ledger(self.domain, Predecessor(self.earlier.domain, old.records) if old else None)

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
