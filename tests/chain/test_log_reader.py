"""What reading a deployment costs a node, and that no saving changes what is read."""

import sqlite3
from contextlib import closing

import pytest
from msgspec import structs

from fedtrail.chain import log_reader
from fedtrail.chain.reader import ChainReader
from fedtrail.protocol.members import Role
from fedtrail.simulation.deployment import consortium_on
from tests.chain.hosted import hosted


@pytest.fixture
def own(own_anvil, kubo_node, monkeypatch):
    monkeypatch.setattr(log_reader, "_PAUSES", [0.001])
    with consortium_on(own_anvil.url, kubo_node) as fresh:
        with fresh.chain.batch():
            for number in range(5):
                fresh.admit(f"m{number}", Role(0))
        yield fresh


def watched(reader, widest=1000):
    """The block ranges that a node with a cap serves to this reader from now on."""
    served, call = [], reader.rpc.call

    def capped(method, *params, **options):
        if method == "eth_getLogs":
            first, last = (int(params[0][end], 16) for end in ("fromBlock", "toBlock"))
            if last - first >= widest:
                raise log_reader.RpcError(method, "too wide")
            served.append((first, last))
        return call(method, *params, **options)

    reader.rpc.call = capped
    return served


def read(own, memory):
    with closing(ChainReader(own.chain.deployment, memory)) as reader:
        served = watched(reader)
        assert reader.sync().entries == own.chain.sync().entries
    return served


def test_second_command_asks_only_for_what_is_new(own, tmp_path):
    assert read(own, tmp_path / "seen")
    assert read(own, tmp_path / "seen") == []
    last = own.chain.rpc.number("eth_blockNumber")
    own.admit("new", Role(0))
    assert read(own, tmp_path / "seen") == [(last, last + 1)]
    assert read(own, tmp_path / "seen") == []


def test_record_after_a_quiet_spell_costs_one_page(own):
    with closing(ChainReader(own.chain.deployment)) as reader:
        reader.sync()
        own.chain.rpc.call("anvil_mine", 100)
        own.admit("new", Role(0))
        served = watched(reader, widest=10)
        assert reader.sync().entries == own.chain.ledger.entries
        assert len(served) == 1


def test_records_far_apart_are_all_read_under_a_narrow_cap(own):
    for number in range(3):
        own.chain.rpc.call("anvil_mine", 25)
        own.admit(f"far{number}", Role(0))
    for widest in (1, 7):
        with closing(ChainReader(own.chain.deployment)) as reader:
            watched(reader, widest)
            assert reader.sync().entries == own.chain.ledger.entries


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM logs_1 WHERE position = 2",
        "DELETE FROM logs_1 WHERE position > 3",
        "UPDATE logs_1 SET raw = x'00' WHERE position = 1",
        "UPDATE logs_1 SET raw = NULL, block = 'x' WHERE position = 4",
        "UPDATE logs_1 SET block = 1000000",
        "UPDATE logs_1 SET block = 1000000 WHERE position = 2",
        "DROP TABLE logs_1",
        None,
    ],
)
@pytest.mark.parametrize("news", [False, True])
def test_damaged_cache_is_read_around_and_mended(own, tmp_path, damage, news):
    read(own, tmp_path / "seen")
    if damage:
        with closing(sqlite3.connect(tmp_path / "seen.cache")) as cache, cache:
            cache.execute(damage)
    else:
        (tmp_path / "seen.cache").write_bytes(b"not a database" * 100)
    if news:
        own.admit("new", Role(0))
    for _ in range(2):
        read(own, tmp_path / "seen")
    assert read(own, tmp_path / "seen") == []


def test_proxy_that_times_out_on_wide_ranges_is_asked_for_less(own, own_anvil):
    own.chain.rpc.call("anvil_mine", 50)
    own.admit("new", Role(0))
    with hosted(own_anvil) as proxy:
        proxy.cap_status = 504
        deployment = structs.replace(own.chain.deployment, rpc=proxy.url)
        with closing(ChainReader(deployment)) as reader:
            assert reader.sync().entries == own.chain.ledger.entries
    assert proxy.faults["capped"]
