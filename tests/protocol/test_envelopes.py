import pytest
from Crypto.Cipher import AES
from Crypto.Protocol import DH, HPKE
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.protocol import envelopes
from fedtrail.protocol.envelopes import SealError
from fedtrail.support.streams import rechunk

KEY = X25519PrivateKey.generate()
PUBLIC = KEY.public_key().public_bytes_raw()
MIB = 1 << 20


def sealed(content, bound_to=b"here"):
    return b"".join(envelopes.seal([content], PUBLIC, bound_to))


def opened(envelope, key=KEY, piece=70_000):
    return b"".join(envelopes.unseal(rechunk([envelope], piece), key, b"here"))


@pytest.mark.parametrize("size", [0, 1, MIB - 1, MIB, MIB + 1, 2 * MIB])
def test_content_of_any_size_comes_back(size):
    content = (bytes(range(251)) * (size // 251 + 1))[:size]
    assert opened(sealed(content)) == content


@given(st.lists(st.binary(max_size=40)), st.integers(1, 50), st.none() | st.integers(1, 50))
def test_rechunk_keeps_the_bytes_and_fills_every_piece_but_the_last(chunks, size, first):
    *full, last = pieces = [bytes(piece) for piece in rechunk(chunks, size, first)]
    assert b"".join(pieces) == b"".join(chunks)
    assert list(map(len, full)) == [first or size, *[size] * len(full)][: len(full)]
    assert len(last) < (size if full else first or size)


def test_envelope_cannot_be_cut_reordered_extended_or_moved():
    envelope = sealed(bytes(2 * MIB))
    header, one, two, last = (bytes(p) for p in rechunk([envelope], MIB + 16, first=84))
    for pieces in (
        [],
        [header],
        [header, one],
        [header, one, two],
        [header, one, last],
        [header, two, one, last],
        [envelope, b"x"],
    ):
        with pytest.raises(SealError):
            opened(b"".join(pieces))
    with pytest.raises(SealError):
        opened(sealed(b"content", bound_to=b"elsewhere"))
    with pytest.raises(SealError):
        opened(envelope, X25519PrivateKey.generate())


@given(st.integers(0, 106), st.integers(1, 255))
def test_any_changed_byte_is_noticed(at, mask):
    envelope = bytearray(sealed(b"content"))
    envelope[at] ^= mask
    with pytest.raises(SealError):
        opened(bytes(envelope))


def test_envelope_opens_by_the_formats_page_with_another_hpke():
    envelope = sealed(b"content")
    receiver = HPKE.new(
        receiver_key=DH.import_x25519_private_key(KEY.private_bytes_raw()),
        aead_id=HPKE.AEAD.AES256_GCM,
        enc=envelope[4:36],
        info=b"here",
    )
    cipher = AES.new(receiver.unseal(envelope[36:84]), AES.MODE_GCM, nonce=bytes(11) + b"\1")
    assert cipher.decrypt_and_verify(envelope[84:-16], envelope[-16:]) == b"content"
    with pytest.raises(SealError):  # RFC 9180 refuses a shared secret of zeros.
        opened(envelope[:4] + bytes(32) + envelope[36:])


def test_reader_with_a_useless_key_does_not_stop_the_others():
    channel = X25519PrivateKey.generate()
    public = channel.public_key().public_bytes_raw()
    wraps = envelopes.read_keyring(envelopes.make_keyring(channel, {4: bytes(32), 9: PUBLIC}, b""))
    assert (
        envelopes.unwrap_key(wraps[9], KEY, public, b"").private_bytes_raw()
        == channel.private_bytes_raw()
    )
    with pytest.raises(SealError, match="low order"):
        next(envelopes.seal([b""], bytes(32), b""))


@pytest.mark.parametrize(
    "scalars",
    [(2**254 + 8, 2**254 + 15, 2**255 + 8), (2**254 + 8, envelopes._CURVE_POINTS - 2**254 - 8)],
    ids=["unclamped", "negated"],
)
def test_owner_cannot_give_readers_different_halves_of_one_public_key(scalars):
    halves = [X25519PrivateKey.from_private_bytes(s.to_bytes(32, "little")) for s in scalars]
    (public,) = {half.public_key().public_bytes_raw() for half in halves}
    for half in halves:
        (wrap,) = envelopes.read_keyring(envelopes.make_keyring(half, {1: PUBLIC}, b"")).values()
        unwrapped = envelopes.unwrap_key(wrap, KEY, public, b"").private_bytes_raw()
        assert int.from_bytes(unwrapped, "little") == 2**254 + 8
