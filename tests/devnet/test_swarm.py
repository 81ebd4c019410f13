import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.errors import InputError
from fedtrail.ipfs.swarm import is_peer_address, new_swarm_key, parse_swarm_key

FIRST, SECOND = "12D3KooW" + "A" * 44, "12D3KooW" + "B" * 44


def test_a_swarm_key_survives_other_line_endings():
    key = new_swarm_key()
    assert parse_swarm_key(key.replace("\n", "\r\n").strip()) == key != new_swarm_key()


@given(st.integers(0, len(new_swarm_key()) - 2))
def test_a_cut_swarm_key_is_refused(length):
    with pytest.raises(InputError, match="64 hex digits"):
        parse_swarm_key(new_swarm_key()[:length])


@given(st.ip_addresses(), st.integers(1, 65535))
def test_any_host_and_port_make_a_peers_address(host, port):
    assert is_peer_address(f"/ip{host.version}/{host}/tcp/{port}/p2p/{FIRST}")
    assert is_peer_address(f"/dns4/north.example/tcp/{port}/p2p/{SECOND}")


@pytest.mark.parametrize(
    "address",
    [
        "192.0.2.1:4001",
        "/ip4/192.0.2.1/tcp/4001",
        f"/ip4/192.0.2.300/tcp/4001/p2p/{FIRST}",
        f"/ip6/192.0.2.1/tcp/4001/p2p/{FIRST}",
        f"/ip4/192.0.2.1/tcp/65536/p2p/{FIRST}",
        f"/ip4/192.0.2.1/tcp/4001/p2p/{FIRST[:-1]}",
    ],
)
def test_a_malformed_peer_is_refused(address):
    assert not is_peer_address(address)
