import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.errors import InputError
from fedtrail.services.swarm import merge_peers, new_swarm_key, parse_swarm_key, peering_settings

FIRST, SECOND = "12D3KooW" + "A" * 44, "12D3KooW" + "B" * 44


def test_a_swarm_key_survives_other_line_endings():
    key = new_swarm_key()
    assert parse_swarm_key(key.replace("\n", "\r\n").strip()) == key != new_swarm_key()


@given(st.integers(0, len(new_swarm_key()) - 2))
def test_a_cut_swarm_key_is_refused(length):
    with pytest.raises(InputError, match="64 hex digits"):
        parse_swarm_key(new_swarm_key()[:length])


@given(st.ip_addresses(), st.integers(1, 65535))
def test_a_peers_new_address_replaces_its_old_one(host, port):
    other = f"/dns4/north.example/tcp/4001/p2p/{SECOND}"
    moved = f"/ip{host.version}/{host}/tcp/{port}/p2p/{FIRST}"
    assert merge_peers([f"/ip4/192.0.2.1/tcp/1/p2p/{FIRST}", other], [moved]) == (other, moved)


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
    with pytest.raises(InputError, match="not a peer's address"):
        merge_peers([], [address])


def test_a_node_does_not_peer_with_itself():
    peers = [f"/ip4/192.0.2.1/tcp/1/p2p/{FIRST}", f"/ip4/192.0.2.2/tcp/2/p2p/{SECOND}"]
    assert peering_settings(peers, own_id=FIRST) == {
        "Peering": {"Peers": [{"ID": SECOND, "Addrs": ["/ip4/192.0.2.2/tcp/2"]}]},
        "Bootstrap": [peers[1]],
    }
