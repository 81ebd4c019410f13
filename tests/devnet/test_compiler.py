import shutil

import pytest

from fedtrail.devnet.chain import throwaway_chain
from fedtrail.devnet.compiler import compile_contracts
from fedtrail.errors import InputError
from tests.devnet.calls import rpc, transact

HEADER = "// SPDX-License-Identifier: Apache-2.0\npragma solidity 0.8.39;\n"
SOURCE = """
import {Panic} from "@openzeppelin/contracts/utils/Panic.sol";
interface Named {}
library Numbers { function code() internal pure returns (uint256) { return Panic.UNDER_OVERFLOW; } }
abstract contract Base {}
contract Answer is Base {
    fallback(bytes calldata) external returns (bytes memory) { return abi.encode(Numbers.code()); }
}
"""


def test_deployable_contracts_compile_the_same_anywhere_and_run(tmp_path):
    (tmp_path / "here").mkdir()
    (tmp_path / "here" / "Answer.sol").write_text(HEADER + SOURCE)
    compiled = compile_contracts(tmp_path / "here")
    assert list(compiled) == ["Answer"]
    assert [entry["type"] for entry in compiled["Answer"]["abi"]] == ["fallback"]

    shutil.copytree(tmp_path / "here", tmp_path / "there")
    (tmp_path / "there" / "Answer.sol").write_text(HEADER + "// Another comment, δ.\n" + SOURCE)
    assert compile_contracts(tmp_path / "there") == compiled

    with throwaway_chain() as node:
        address = transact(node, data=compiled["Answer"]["bytecode"])["contractAddress"]
        assert int(rpc(node, "eth_call", {"to": address}, "latest"), 16) == 0x11


def test_an_error_names_the_file_and_line(tmp_path):
    (tmp_path / "Broken.sol").write_text(HEADER + "contract Broken { uint x = missing; }")
    with pytest.raises(InputError, match=r"(?s)Undeclared identifier.*Broken\.sol:3"):
        compile_contracts(tmp_path)


def test_a_folder_without_contracts_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no \.sol file"):
        compile_contracts(tmp_path)
