"""`key` and `member`."""

import hashlib
import json
import shutil

import pytest
from eth_account import Account
from eth_keyfile.keyfile import encrypt_aes_ctr

from fedtrail.chain.gas import ether_of, lacks_gas
from fedtrail.chain.sender import Sender
from fedtrail.errors import InputError
from fedtrail.member.keystore import load_key
from fedtrail.member.membership import funded_key, read_request, rotate_key, write_request
from fedtrail.protocol.eip712 import Domain, keccak
from fedtrail.protocol.keys import Key
from fedtrail.protocol.members import Role
from tests.member.calls import ledger_of, open_pair, start_pair

DOMAIN = Domain(1, bytes(20), bytes(32), 2)


def test_a_wallets_key_is_imported_and_wallets_can_read_ours(homes):
    account = Account.create()
    keystore = Account.encrypt(account.key, "", kdf="pbkdf2", iterations=10)
    homes.write("wallet.json", json.dumps(keystore))
    homes.write("wallet.txt", account.key.to_0x_hex() + "\r\n")
    for name, file in {"a": "wallet.json", "b": "wallet.txt"}.items():
        assert homes.run(name, "key", "import", file).stdout.strip() == account.address
    (path,) = homes["b"].key_files()
    assert Account.decrypt(path.read_text(), "") == account.key
    assert path.stat().st_mode & 0o777 == 0o600
    assert "never overwritten" in homes.run("b", "key", "new", status=2).stderr
    assert homes.run("b", "key", "show").stdout.strip() == account.address


def test_a_wrong_password_or_an_endless_derivation_is_refused(tmp_path):
    keystore = Account.encrypt(secret := bytes(range(32)), "right", kdf="scrypt", iterations=4)
    (path := tmp_path / "key").write_text(json.dumps(keystore))
    assert load_key(path, lambda: "right") == Key(secret)
    with pytest.raises(InputError, match=r"password .* is wrong"):
        load_key(path, lambda: "wrong")
    for cost, message in {"n": "too long", "dklen": "dklen"}.items():
        keystore["crypto"]["kdfparams"][cost] = 2**40
        path.write_text(json.dumps(keystore))
        with pytest.raises(InputError, match=message):
            load_key(path, lambda: "right")


def test_a_keystore_opens_to_the_key_that_it_names_or_not_at_all(tmp_path):
    keystore = Account.encrypt(secret := bytes(range(32)), "", kdf="pbkdf2", iterations=1)
    crypto, path = keystore["crypto"], tmp_path / "key"
    for change, message in [
        ({"cipherparams": {"iv": "00" * 16}}, "the address that it names"),
        ({"cipher": "aes-128-cbc"}, "aes-128-cbc"),
    ]:
        path.write_text(json.dumps(keystore | {"crypto": crypto | change}))
        with pytest.raises(InputError, match=message):
            load_key(path, str)

    # As old versions of geth stored a secret with a leading zero, and with no address, like cast.
    salt, iv = (
        bytes.fromhex(x) for x in (crypto["kdfparams"]["salt"], crypto["cipherparams"]["iv"])
    )
    derived = hashlib.pbkdf2_hmac("sha256", b"", salt, 1)
    short = encrypt_aes_ctr(secret[1:], derived[:16], int.from_bytes(iv))
    crypto |= {"ciphertext": short.hex(), "mac": keccak(derived[16:] + short).hex()}
    path.write_text(json.dumps({"version": 3, "crypto": crypto}))
    assert load_key(path, str) == Key(secret)


def test_a_member_corrects_its_own_request_and_replaces_nobody_elses(tmp_path):
    path, key = tmp_path / "request.json", Key.generate()
    for role in (Role.ISSUER, Role.AUDITOR):
        write_request(path, DOMAIN, key, "ann", role)
    with pytest.raises(InputError, match="already exists"):
        write_request(path, DOMAIN, Key.generate(), "bo", Role.ISSUER)
    assert read_request(path, DOMAIN).roles == Role.AUDITOR


def test_a_rotation_takes_the_ether_along_even_if_the_last_one_was_cut_short(operator, monkeypatch):
    monkeypatch.setattr(Sender, "development_chain", None)  # So nothing is funded for free.
    monkeypatch.setenv("FEDTRAIL_PASSWORD", "")
    home = operator["harbour"]
    with home.actor() as actor:
        before = ether_of(actor.chain.rpc, home.address())
        rotate_key(home, actor, None)
        assert lacks_gas(actor.chain.rpc, home.address())
    with home.actor() as actor:
        made = rotate_key(home, actor, funded_key(actor))
        assert actor.member.key == made.public
        held = [ether_of(actor.chain.rpc, address) for address in home.addresses()]
    assert held == pytest.approx([before, 0, 0], abs=0.01) and before == 1000


def test_a_request_holds_no_secret_and_fits_one_deployment(tmp_path):
    write_request(
        path := tmp_path / "request.json", DOMAIN, key := Key.generate(), "a", Role.ISSUER
    )
    applicant = read_request(path, DOMAIN)
    assert (applicant.name, applicant.roles) == ("a", Role.ISSUER)
    assert applicant.address == key.public.address and key.secret not in applicant.certified
    with pytest.raises(InputError, match="another deployment"):
        read_request(path, Domain(2, bytes(20), bytes(32), 2))


@pytest.mark.parametrize("name", ["ann ", "a\u200bnn", "ann\n", "", "7"])
def test_a_name_that_could_pass_for_another_member_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="name"):
        write_request(tmp_path / "request.json", DOMAIN, Key.generate(), name, Role.ISSUER)


def test_the_operators_role_is_handed_over(operator):
    operator.run("third", "member", "request", "third", "--join", "deployment.json", "--out", "3")
    assert (
        "that is operator"
        in operator.run("harbour", "member", "admit", "--yes", "3", status=1).stderr
    )
    operator.run("operator", "member", "handover", "--yes", "harbour")
    assert (
        "that is harbour"
        in operator.run("operator", "member", "admit", "--yes", "3", status=1).stderr
    )
    operator.run("harbour", "member", "admit", "--yes", "3")
    operator.run("harbour", "member", "admit", "--yes", "3")
    more = operator.run("harbour", "member", "admit", "--yes", "3", "--role", "issuer", status=2)
    assert "roles are fixed" in more.stderr
    operator.run("harbour", "member", "revoke", "--yes", "operator")
    rows = operator.run("third", "member", "list", "--json").json()
    assert [(row["name"], row["status"], "operator" in row["roles"]) for row in rows] == [
        ("operator", "revoked", False),
        ("harbour", "active", True),
        ("third", "active", False),
    ]
    assert "revoked" in operator.run("operator", "run", "issuer", status=1).stderr


def test_a_member_rotates_its_key_and_moves_its_home_in_the_middle_of_a_task(operator):
    task = open_pair(operator)
    address = operator.run("harbour", "key", "rotate", "--yes").stdout.strip()
    shutil.copytree(operator["harbour"].folder, operator.folder / "elsewhere")
    shutil.rmtree(operator["harbour"].folder)
    operator.variables["harbour"]["FEDTRAIL_HOME"] = str(operator.folder / "elsewhere")
    for role in start_pair(operator, "--task", task):
        role.finish()
    ledger = ledger_of(operator)
    assert ledger.task(task).round.signed_off
    assert ledger.signer(ledger.task(task).round.inputs[0][2]) == address


def test_a_release_is_shared_with_a_later_member_and_recalled_with_what_an_update_reached(operator):
    for role in start_pair(operator, "--task", open_pair(operator)):
        role.finish()
    publish = ("operator", "publish", "task:1", "--name", "model", "--to", "operator", "--json")
    pull = ("harbour", "pull", "model", "--signed-by", operator.run(*publish).json()["signer"])
    assert "fedtrail share" in operator.run(*pull, "--out", "a", status=1).stderr
    operator.run("operator", "share", "model", "--to", "harbour")
    operator.run(*pull, "--out", "a")
    operator.run("harbour", "task", "result", 1, "--out", "b")
    assert (operator.folder / "a").read_bytes() == (operator.folder / "b").read_bytes()
    update = ledger_of(operator).task(1).round.inputs[0][2].digest.hex()
    recalled = operator.run("operator", "recall", "--reached-by", update, "--reason", "Bad sensor")
    assert recalled.stdout == "model@1 is recalled.\n"
    assert "Bad sensor" in operator.run(*pull, "--out", "c", status=1).stderr
