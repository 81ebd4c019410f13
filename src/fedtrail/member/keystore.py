"""Keys at rest, in Ethereum's keystore format (Web3 Secret Storage, version 3)."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from fedtrail.errors import InputError
from fedtrail.protocol.keys import Key
from fedtrail.protocol.members import parse_address
from fedtrail.support.documents import parse_json
from fedtrail.support.files import read_small, write_file

_NO_PASSWORD = "x-no-password"  # Spares the owner a prompt; other tools ignore it.
_MAX_WORK = 1 << 24  # Eight times geth's scrypt cost; a file could otherwise ask for any.
_Positive = Annotated[int, msgspec.Meta(ge=1)]


class _Costs(msgspec.Struct):
    """The parameters of PBKDF2 (c) or scrypt (n, r, p)."""

    dklen: Annotated[int, msgspec.Meta(ge=32, le=64)]
    c: _Positive = 1
    n: _Positive = 1
    r: _Positive = 1
    p: _Positive = 1


class _Crypto(msgspec.Struct):
    cipher: Literal["aes-128-ctr"]  # eth-keyfile would take any other for this one.
    kdfparams: _Costs


def save_key(path: Path, key: Key, password: str) -> None:
    """Write a key that only its owner can read. An existing file is never replaced."""
    from eth_keyfile.keyfile import create_keyfile_json  # Slow to load, and rarely needed.

    cost = None if password else 2  # Stretching an empty password protects nothing.
    document = create_keyfile_json(key.secret, password.encode(), kdf="scrypt", iterations=cost)
    marks = {} if password else {_NO_PASSWORD: True}
    write_file(path, json.dumps(document | marks).encode(), overwrite=False, mode=0o600)


def load_key(path: Path, ask_password: Callable[[], str]) -> Key:
    """Read a key, asking for its password only if it has one."""
    from eth_keyfile.keyfile import decode_keyfile_json

    document = _document(path)
    password = "" if document.get(_NO_PASSWORD) else ask_password()
    try:
        costs = msgspec.convert(document.get("crypto") or document["Crypto"], _Crypto).kdfparams
        if costs.c + costs.n * costs.r * costs.p > _MAX_WORK:
            raise ValueError("its key derivation would take too long")
        # Early versions of geth left out a secret's leading zeros.
        key = Key(decode_keyfile_json(document, password.encode()).rjust(32, b"\0"))
        # The MAC does not cover the IV, so a damaged one opens, to another key.
        if key_address(path) not in (key.public.address, None):
            raise ValueError("it does not hold the key of the address that it names")
    except Exception as error:  # eth-keyfile raises whatever a damaged field leads to.
        if "MAC mismatch" in str(error):
            raise InputError(
                f"The password for {path} is wrong. Type it again, or set FEDTRAIL_PASSWORD."
            ) from None
        raise InputError(
            f"{path} is a damaged keystore, or none ({error}). Use a backup."
        ) from None
    return key


def read_hex_key(path: Path) -> Key | None:
    """The key in a file of 64 hex digits, as wallets export it; None for any other file."""
    if not (match := re.fullmatch(r"(?:0x)?([0-9a-f]{64})", read_small(path).strip().lower())):
        return None
    try:
        key = Key(bytes.fromhex(match[1]))
        _ = key.public
    except ValueError:
        raise InputError(f"{path} does not hold a valid secp256k1 private key.") from None
    return key


def key_address(path: Path) -> bytes | None:
    """The address that a key file names, which needs no password. The format makes it optional."""
    return parse_address(str(_document(path).get("address")))


def _document(path: Path) -> dict[str, Any]:
    try:
        return parse_json(read_small(path), dict[str, Any])
    except ValueError:
        raise InputError(
            f"{path} is not a key file. Give an Ethereum keystore, such as one in a keys folder."
        ) from None
