import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.chain.deployment import Deployment
from fedtrail.errors import InputError
from fedtrail.member.keystore import key_address
from fedtrail.member.membership import read_request
from fedtrail.support.documents import MAX_DEPTH, parse_json


@given(st.text('[]{}"\\x', max_size=80), st.integers(1, 2 * MAX_DEPTH))
def test_only_real_nesting_counts_towards_the_limit(text, depth):
    value = text
    for level in range(depth):
        value = {text: value} if level % 2 else [text, value]
    if depth <= MAX_DEPTH:
        assert parse_json(json.dumps(value), object) == value
    else:
        with pytest.raises(ValueError, match="nested"):
            parse_json(json.dumps(value), object)


@pytest.mark.parametrize(
    "read", [Deployment.load, key_address, lambda path: read_request(path, None)]
)
def test_deeply_nested_file_is_refused_although_py_ecc_lifts_the_recursion_limit(tmp_path, read):
    (tmp_path / "file").write_text('{"a":' + "[" * 900_000)
    with pytest.raises(InputError, match="file"):
        read(tmp_path / "file")
