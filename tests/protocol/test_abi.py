"""Our ABI codec against eth-abi, and the layouts against the compiled contracts."""

import eth_abi
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.chain import contracts
from fedtrail.protocol.v2 import abi
from fedtrail.protocol.v2.layouts import LAYOUTS

TYPES = sorted({layout.type for layout in LAYOUTS.values()}, key=str)
WORDS = {
    "bool": st.booleans(),
    "address": st.binary(min_size=20, max_size=20),
    "bytes32": st.binary(min_size=32, max_size=32),
    "bytes": st.binary(max_size=70),
    "string": st.binary(max_size=70),
    "int128": st.integers(-(2**127), 2**127 - 1),
    **{f"uint{bits}": st.integers(0, 2**bits - 1) for bits in (8, 16, 32, 64)},
}


def values(type_):
    if isinstance(type_, abi.Array):
        return st.lists(values(type_.of), max_size=3).map(tuple)
    return st.tuples(*map(values, type_)) if isinstance(type_, tuple) else WORDS[type_]


def spelled(type_):
    if isinstance(type_, abi.Array):
        return f"{spelled(type_.of)}[]"
    return f"({','.join(map(spelled, type_))})" if isinstance(type_, tuple) else type_


typed_values = st.sampled_from(TYPES).flatmap(lambda t: st.tuples(st.just(t), values(t)))


@given(typed_values)
def test_encoding_is_eth_abis_and_reads_back(typed):
    type_, value = typed
    encoded = abi.encode([type_], [value])
    assert encoded == eth_abi.encode([spelled(type_).replace("string", "bytes")], [value])
    assert abi.decode([type_], encoded) == (value,)


@given(typed_values, st.data())
def test_a_value_has_no_second_encoding(typed, data):
    type_, value = typed
    encoded = bytearray(abi.encode([type_], [value]))
    at = data.draw(st.integers(0, len(encoded)))
    encoded[at : at + data.draw(st.integers(0, 1))] = data.draw(st.binary(max_size=1))
    try:
        other = abi.decode([type_], bytes(encoded))
    except ValueError:
        return
    assert abi.encode([type_], other) == encoded


def test_length_cannot_ask_for_more_memory_than_the_record_has():
    with pytest.raises(ValueError, match="cut short"):
        abi.decode([abi.Array("uint32")], (32).to_bytes(32) + (2**40).to_bytes(32))


@pytest.mark.parametrize("kind", LAYOUTS)
def test_layout_is_the_struct_that_its_function_takes(kind):
    contract = contracts.CONTRACT_OF[kind]
    name, items = contracts._FUNCTIONS[contract][kind], contracts.compiled()[contract]["abi"]
    (function,) = (item for item in items if item.get("name") == name)

    def fields(text):  # A struct of fixed size is encoded as its fields are.
        return text.replace("(", "").replace(")", "")

    assert fields(contracts._spelled(function["inputs"][:-1])) == fields(
        spelled(LAYOUTS[kind].type)
    )
