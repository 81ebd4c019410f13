"""A member's keys. One secret gives both the signing key and the encryption key."""

import secrets
from dataclasses import dataclass, field
from functools import cached_property

import coincurve
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedtrail.protocol.eip712 import Domain, address_of, keccak, word

CERTIFIED_BYTES = 117
_KEY_TYPE = keccak(b"Key(address signer,bytes32 encryptionKey)")


@dataclass(frozen=True)
class PublicKeys:
    """What the operator certifies."""

    address: bytes
    encryption: bytes

    @property
    def struct_hash(self) -> bytes:
        return keccak(_KEY_TYPE + word(self.address) + self.encryption)

    @staticmethod
    def verified(domain: Domain, certified: bytes) -> "PublicKeys":
        """Read `Key.certified`, checking that the signing key vouches for the encryption key."""
        keys = PublicKeys(certified[:20], certified[20:52])
        domain.verify(keys.struct_hash, certified[52:CERTIFIED_BYTES], keys.address)
        return keys


@dataclass(frozen=True)
class Key:
    """A private key, which never leaves its owner."""

    secret: bytes = field(repr=False)

    @staticmethod
    def generate() -> "Key":
        return Key(secrets.token_bytes(32))

    @cached_property
    def signing(self) -> coincurve.PrivateKey:
        return coincurve.PrivateKey(self.secret)

    @cached_property
    def decryption(self) -> X25519PrivateKey:
        derivation = HKDF(SHA256(), 32, salt=None, info=b"fedtrail encryption key 1")
        return X25519PrivateKey.from_private_bytes(derivation.derive(self.secret))

    @cached_property
    def public(self) -> PublicKeys:
        return PublicKeys(
            address_of(self.signing.public_key), self.decryption.public_key().public_bytes_raw()
        )

    def certified(self, domain: Domain) -> bytes:
        """Both public keys, signed by this key for one deployment."""
        proof = domain.sign(self.public.struct_hash, self.signing)
        return self.public.address + self.public.encryption + proof

    def __reduce__(self) -> tuple[type["Key"], tuple[bytes]]:
        return Key, (self.secret,)
