"""The compiled contracts: which function takes which statement, and what their errors mean."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from fedtrail.chain.rpc import ChainRpc, RpcError
from fedtrail.protocol.eip712 import address_text, keccak
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.v2 import abi, wire
from fedtrail.protocol.violations import MESSAGES, Violation

REGISTRY = "KeyRegistry"
INSTALLED = ("ModelIndex", "AreaFusion", "GlobalFusion", "ModelReleases")  # In this order.
_VIEW_GAS = 200_000  # So that a stranger's contract cannot keep the node busy.
_FUNCTIONS = {
    REGISTRY: {
        Kind.ADMIT: "admit",
        Kind.REVOKE: "revoke",
        Kind.ROTATE: "rotate",
        Kind.HANDOVER: "handOver",
        Kind.ANNOUNCE: "announce",
        Kind.INVITE: "invite",
        Kind.UNINVITE: "uninvite",
        Kind.ACCEPT: "accept",
        Kind.STEWARDS: "setStewards",
        Kind.ENDORSE: "endorse",
        Kind.NOTE: "note",
        Kind.SUCCEED: "succeed",
        Kind.CARRY_MEMBERS: "carryMembers",
    },
    "AreaFusion": {
        Kind.JOIN: "join",
        Kind.ADD: "addParticipant",
        Kind.LEAVE: "leaveTask",
        Kind.UPDATE: "submitUpdate",
        Kind.GROUP_MEANS: "submitGroupMeans",
        Kind.AREA_MODEL: "submitAreaModel",
    },
    "GlobalFusion": {
        Kind.OPEN: "open",
        Kind.CHANNEL: "openChannel",
        Kind.FIRST_MODEL: "submitFirstModel",
        Kind.GLOBAL_MODEL: "submitGlobalModel",
        Kind.CLUSTERING: "submitClustering",
        Kind.SIGN_OFF: "signOff",
        Kind.DISPUTE: "dispute",
        Kind.TIMEOUT: "timeOut",
        Kind.CANCEL: "cancel",
    },
    "ModelReleases": {
        Kind.SHARE: "share",
        Kind.PUBLISH: "publish",
        Kind.PUBLISHER: "setPublisher",
        Kind.STAGE: "setStage",
        Kind.APPROVE: "approve",
        Kind.CARRY_MODELS: "carryModels",
    },
    "ModelIndex": {Kind.RECALL: "recall"},
}
CONTRACT_OF = {kind: contract for contract, kinds in _FUNCTIONS.items() for kind in kinds}


@cache
def compiled() -> dict[str, Any]:
    """Each contract's ABI and bytecode."""
    return dict(json.loads(Path(__file__).with_name("contracts.json").read_bytes()))


def creation_code(salt: bytes) -> bytes:
    """The registry's code and its one argument. `installations` must follow."""
    return _code(REGISTRY) + salt


def installations() -> list[bytes]:
    """The calls that have a new registry make the other contracts."""
    return [selector("install(bytes)") + abi.encode(["bytes"], [_code(c)]) for c in INSTALLED]


def address_of(rpc: ChainRpc, registry: str, contract: str) -> str:
    """Where one of a registry's contracts is, with its checksum."""
    if contract == REGISTRY:
        return address_text(bytes.fromhex(registry[2:]))
    return address_text(view(rpc, registry, contract[0].lower() + contract[1:])[12:32])


def view(rpc: ChainRpc, address: str, name: str) -> bytes:
    """What a view without arguments gives. Nothing, if there is no contract at the address."""
    call = {"to": address, "data": f"0x{selector(f'{name}()').hex()}", "gas": hex(_VIEW_GAS)}
    answer = rpc.call("eth_call", call, "latest")
    try:
        return bytes.fromhex(answer[2:])
    except (TypeError, ValueError):
        raise RpcError("eth_call", "its answer is not hexadecimal") from None


def calldata(kind: Kind, signed: bytes) -> bytes:
    """The call that records a signed statement."""
    return _selector_for(kind) + wire.arguments(signed)


def selector(signature: str) -> bytes:
    return keccak(signature.encode())[:4]


def violation_in(error: RpcError) -> Violation | None:
    """The contract's refusal that a failed call carries, if it carries one."""
    data = error.error.get("data")
    if isinstance(data, dict):  # Ganache and Hardhat wrap it.
        data = data.get("result") or data.get("data")
    try:
        reverted = bytes.fromhex(str(data).rpartition("0x")[2])  # Nethermind: "Reverted 0x…".
        rule, types = _errors()[reverted[:4]]
        values = zip(types, abi.decode(types, reverted[4:]), strict=True)
        return Violation(rule, *(address_text(v) if t == "address" else v for t, v in values))
    except (KeyError, ValueError):
        return None


def _code(contract: str) -> bytes:
    return bytes.fromhex(compiled()[contract]["bytecode"][2:])


@cache
def _selector_for(kind: Kind) -> bytes:
    name = _FUNCTIONS[CONTRACT_OF[kind]][kind]
    items = compiled()[CONTRACT_OF[kind]]["abi"]
    (function,) = (i for i in items if i["type"] == "function" and i["name"] == name)
    return selector(name + _spelled(function["inputs"]))


def _spelled(parameters: list[dict[str, Any]]) -> str:
    types = (p["type"].replace("tuple", _spelled(p.get("components", []))) for p in parameters)
    return f"({','.join(types)})"


@cache
def _errors() -> dict[bytes, tuple[str, list[str]]]:
    errors = {}
    for item in (i for c in compiled().values() for i in c["abi"] if i["type"] == "error"):
        if (rule := re.sub(r"(?<!^)(?=[A-Z])", "_", item["name"]).lower()) in MESSAGES:
            types = [argument["type"] for argument in item["inputs"]]
            errors[selector(item["name"] + _spelled(item["inputs"]))] = rule, types
    return errors
