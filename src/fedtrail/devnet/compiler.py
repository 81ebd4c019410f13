"""Compile the Solidity sources. `python -m fedtrail.devnet.compiler` refreshes contracts.json.

Only developers compile: the package ships the result.
"""

import json
import logging
import sys
from pathlib import Path
from typing import Any

import solcx
from solcx.exceptions import SolcError

from fedtrail.devnet import programs
from fedtrail.errors import FedtrailError, InputError
from fedtrail.support.files import write_file

COMPILED = Path(__file__).parents[1] / "chain" / "contracts.json"
SETTINGS = {
    "evmVersion": "shanghai",  # The newest rules that Ganache knows.
    "optimizer": {"enabled": True, "runs": 10_000},
    "viaIR": True,
    # The metadata hash covers paths and comments, so it would differ between checkouts.
    "metadata": {"bytecodeHash": "none", "appendCBOR": False},
}

log = logging.getLogger(__name__)


def compile_contracts(sources: Path) -> dict[str, dict[str, Any]]:
    """The `abi` and 0x-prefixed `bytecode` of each deployable contract under `sources`, by name.

    The result depends on the sources alone, and not on where they or the compiler lie.
    """
    files = {
        path.relative_to(sources).as_posix(): {"content": path.read_text(encoding="utf-8")}
        for path in sorted(sources.rglob("*.sol"))
    }
    if not files:
        raise InputError(f"{sources} holds no .sol file. Name the folder of the contracts.")
    wanted = {file: {"": ["ast"], "*": ["abi", "evm.bytecode.object"]} for file in files}
    request = {
        "language": "Solidity",
        "sources": files,
        "settings": SETTINGS | {"outputSelection": wanted},
    }
    try:
        output = solcx.compile_standard(
            request, base_path=str(programs.openzeppelin().parents[1]), solc_binary=programs.solc()
        )
    except SolcError as error:
        reason = error.message if error.error_dict else error.stderr_data
        raise InputError(f"The contracts in {sources} do not compile:\n{reason}") from None
    for warning in output.get("errors", []):
        if not warning.get("sourceLocation", {}).get("file", "").startswith("@openzeppelin/"):
            log.warning("%s", warning["formattedMessage"])
    compiled: dict[str, dict[str, Any]] = {}
    for file in files:
        for node in output["sources"][file]["ast"]["nodes"]:
            if node.get("contractKind") != "contract" or node["abstract"]:
                continue
            name = node["name"]
            if name in compiled:
                raise InputError(f"{file} defines a second contract named {name}. Rename one.")
            contract = output["contracts"][file][name]
            bytecode = "0x" + contract["evm"]["bytecode"]["object"]
            compiled[name] = {"abi": contract["abi"], "bytecode": bytecode}
    return dict(sorted(compiled.items()))


def main() -> None:
    """Compile the checkout's contracts into the package."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        compiled = compile_contracts(Path(__file__).parents[3] / "contracts")
    except FedtrailError as error:
        sys.exit(str(error))
    write_file(COMPILED, json.dumps(compiled, indent=1).encode() + b"\n")
    for name, contract in compiled.items():
        print(f"{name}: {len(contract['bytecode']) // 2 - 1:,} bytes")


if __name__ == "__main__":
    main()
