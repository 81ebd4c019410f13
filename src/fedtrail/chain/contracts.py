"""The compiled contracts: which function takes which statement, and what their errors mean."""

import json
import re
from functools import cache
from importlib.resources import files
from typing import Any

from eth_abi import abi
from eth_abi.exceptions import DecodingError

from fedtrail.chain.rpc import RpcError
from fedtrail.protocol.eip712 import keccak
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.violations import MESSAGES, Violation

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
    return dict(json.loads(files("fedtrail.chain").joinpath("contracts.json").read_bytes()))


def calldata(kind: Kind, signed: bytes) -> bytes:
    """The call that records a signed statement."""
    return keccak(f"{FUNCTIONS[kind][1]}(bytes)".encode())[:4] + abi.encode(["bytes"], [signed])


def violation_in(error: RpcError) -> Violation | None:
    """The contract's refusal that a failed call carries, if it carries one."""
    data = error.error.get("data")
    if isinstance(data, dict):  # Ganache and Hardhat wrap it.
        data = data.get("result") or data.get("data")
    try:
        reverted = bytes.fromhex(str(data).rpartition("0x")[2])  # Nethermind: "Reverted 0x…".
        rule, types = _errors()[reverted[:4]]
        return Violation(rule, *abi.decode(types, reverted[4:]))
    except (KeyError, ValueError, DecodingError):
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
