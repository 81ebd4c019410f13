"""EIP-712 hashing and secp256k1 signatures, as the contracts check them."""

from dataclasses import dataclass
from functools import cached_property

import coincurve
from sha3 import keccak_256

from fedtrail.protocol.violations import Violation, require

_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
_DOMAIN_TYPE = (
    b"EIP712Domain(string name,string version,uint256 chainId,"
    b"address verifyingContract,bytes32 salt)"
)


def keccak(data: bytes) -> bytes:
    """Ethereum's Keccak-256."""
    return bytes(keccak_256(data).digest())


def word(value: int | bytes) -> bytes:
    """A number or an address as one ABI word."""
    return value.to_bytes(32) if isinstance(value, int) else value.rjust(32, b"\0")


@dataclass(frozen=True)
class Domain:
    """What makes a signature good for one deployment and no other."""

    chain_id: int
    registry: bytes
    nonce: bytes
    version: int  # Of the protocol.

    @cached_property
    def id(self) -> bytes:
        """The domain separator, which names the deployment and starts its running hash."""
        names = keccak(b"fedtrail"), keccak(b"%d" % self.version)
        fields = [*names, word(self.chain_id), word(self.registry)]
        return keccak(b"".join([keccak(_DOMAIN_TYPE), *fields, self.nonce]))

    def sign(self, struct_hash: bytes, key: coincurve.PrivateKey) -> bytes:
        """r, s and v; s is low."""
        signature = key.sign_recoverable(self._message(struct_hash), hasher=None)
        return signature[:64] + bytes([27 + signature[64]])

    def verify(self, struct_hash: bytes, signature: bytes, signer: bytes) -> None:
        """Raise a violation unless the key with the address `signer` made this signature."""
        require(int.from_bytes(signature[32:64]) <= _ORDER // 2, "high_s")
        try:
            if signature[64] in (27, 28):
                key = coincurve.PublicKey.from_signature_and_message(
                    signature[:64] + bytes([signature[64] - 27]),
                    self._message(struct_hash),
                    hasher=None,
                )
                if address_of(key) == signer:
                    return
        except ValueError:
            pass  # No key at all yields this signature.
        raise Violation("bad_signature", address_text(signer))

    def _message(self, struct_hash: bytes) -> bytes:
        return keccak(b"\x19\x01" + self.id + struct_hash)


def address_of(key: coincurve.PublicKey) -> bytes:
    """The key's Ethereum address."""
    return keccak(key.format(compressed=False)[1:])[12:]


def address_text(address: bytes) -> str:
    """The address with its EIP-55 checksum."""
    digits = address.hex()
    marks = keccak(digits.encode()).hex()
    return "0x" + "".join(d.upper() if m >= "8" else d for d, m in zip(digits, marks, strict=False))
