"""The compiled contracts: which function takes which statement, and what their errors mean."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from fedtrail.chain.rpc import RpcError
from fedtrail.protocol.eip712 import keccak, word
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.violations import MESSAGES, Violation

TOPIC = "0x" + keccak(b"Recorded(bytes32,bytes)").hex()
HEAD_CALL = "0x" + keccak(b"head()")[:4].hex()
FUNCTIONS = {
    Kind.ADMIT: ("KeyRegistry", "admit"),
    Kind.REVOKE: ("KeyRegistry", "revoke"),
    Kind.ROTATE: ("KeyRegistry", "rotate"),
    Kind.HANDOVER: ("KeyRegistry", "handover"),
    Kind.ANNOUNCE: ("KeyRegistry", "announce"),
    Kind.OPEN: ("GlobalFusion", "open"),
    Kind.JOIN: ("GlobalFusion", "join"),
    Kind.CHANNEL: ("GlobalFusion", "openChannel"),
    Kind.FIRST_MODEL: ("GlobalFusion", "submitFirstModel"),
    Kind.UPDATE: ("AreaFusion", "submitUpdate"),
    Kind.GROUP_MEANS: ("AreaFusion", "submitGroupMeans"),
    Kind.AREA_MODEL: ("GlobalFusion", "submitAreaModel"),
    Kind.GLOBAL_MODEL: ("GlobalFusion", "submitGlobalModel"),
    Kind.CLUSTERING: ("GlobalFusion", "submitClustering"),
    Kind.SIGN_OFF: ("GlobalFusion", "signOff"),
    Kind.DISPUTE: ("GlobalFusion", "dispute"),
    Kind.TIMEOUT: ("GlobalFusion", "timeOut"),
    Kind.CANCEL: ("GlobalFusion", "cancel"),
    Kind.SHARE: ("ModelReleases", "share"),
    Kind.PUBLISH: ("ModelReleases", "publish"),
    Kind.RECALL: ("ModelReleases", "recall"),
}


@cache
def compiled() -> dict[str, Any]:
    """Each contract's ABI and bytecode."""
    return dict(json.loads(Path(__file__).with_name("contracts.json").read_bytes()))


def creation_code(nonce: bytes) -> bytes:
    """The registry's code and its one argument. Its constructor makes the other contracts."""
    return bytes.fromhex(compiled()["KeyRegistry"]["bytecode"][2:]) + nonce


def address_call(kind: Kind) -> str | None:
    """The call that asks the registry where this kind's contract is. None for its own kinds."""
    if (contract := FUNCTIONS[kind][0]) == "KeyRegistry":
        return None
    return "0x" + keccak(f"{contract[0].lower()}{contract[1:]}()".encode())[:4].hex()


def calldata(kind: Kind, signed: bytes) -> bytes:
    """The call that records a signed statement."""
    selector, padding = keccak(f"{FUNCTIONS[kind][1]}(bytes)".encode())[:4], -len(signed) % 32
    return selector + word(32) + word(len(signed)) + signed + bytes(padding)


def violation_in(error: RpcError) -> Violation | None:
    """The contract's refusal that a failed call carries, if it carries one."""
    from eth_abi import abi, exceptions  # It is slow to import, and readers do without.

    data = error.error.get("data")
    if isinstance(data, dict):  # Ganache and Hardhat wrap it.
        data = data.get("result") or data.get("data")
    try:
        reverted = bytes.fromhex(str(data).rpartition("0x")[2])  # Nethermind: "Reverted 0x…".
        rule, types = _errors()[reverted[:4]]
        return Violation(rule, *abi.decode(types, reverted[4:]))
    except (KeyError, ValueError, exceptions.DecodingError):
        return None


@cache
def _errors() -> dict[bytes, tuple[str, list[str]]]:
    errors = {}
    for item in (i for c in compiled().values() for i in c["abi"] if i["type"] == "error"):
        rule = re.sub(r"(?<!^)(?=[A-Z])", "_", item["name"]).lower()
        types = [argument["type"] for argument in item["inputs"]]
        if rule in MESSAGES:
            errors[keccak(f"{item['name']}({','.join(types)})".encode())[:4]] = rule, types
    return errors
