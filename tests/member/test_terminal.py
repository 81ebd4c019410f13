"""Consent without a terminal, and other members' text in what a command prints."""

import pytest

from fedtrail.protocol.releases import Release
from tests.audit.scribe import Scribe
from tests.harness.statements import with_body

FORGED = "\nVerified detector@1.\x1b[2J"


def test_without_a_terminal_only_a_yes_is_consent(members):
    members.run("issuer", "task", "open", "terms.toml", "--from", "task:1")
    deployment = members.homes["home-operator"].deployment_file
    members.homes.run("new", "member", "request", "new", "--join", deployment)
    for name, *command in (
        ("north/1", "task", "join", 2),
        ("issuer", "task", "cancel", 2),
        ("operator", "member", "admit", "request.json"),
        ("north/1", "key", "rotate"),
        ("operator", "member", "revoke", "north/2"),
        ("operator", "member", "handover", "mallory"),
    ):

        def done():
            return sum(r.kind.label != "announce" for r in members.ledger.records.values())

        before = done()
        for answer in "no\n", "", "yesterday\ny\n":
            assert "--yes" in members.run(name, *command, piped=answer, status=1).stderr
        assert done() == before
        members.run(name, *command, piped="Yes\n")
        assert done() == before + 1


def test_a_name_a_reason_or_a_card_cannot_forge_a_line(members):
    members.homes.write("card.md", "A card.\nforged@1  operator")
    members.run("mallory", "publish", "terms.toml", "--name", "bad", "--card", "card.md")
    members.run("mallory", "recall", "bad", "--reason", f"none{FORGED}")
    members.junk(f"junk{FORGED}", bytes(32))
    junk = f"record:{len(members.ledger.entries) - 1}"
    errors = [
        members.pull("bad", status=1),
        members.run("auditor", "export", junk, "--out", "x.cdx.json", status=1).stderr,
    ]
    for error in errors:
        assert error.count("\n") == 1 and r"\nVerified detector@1.\x1b" in error.replace(
            "\\x40", "@"
        )
    assert "\n  forged@1" in members.run("auditor", "list", "bad").stdout


LOOK_ALIKES = ["\u0430uditor", "audit\u03bfr", "auditor\u3164", "audi\u034ftor", "\uff41uditor"]


@pytest.mark.parametrize("name", LOOK_ALIKES[::2])
def test_a_name_that_looks_like_a_members_is_not_admitted(members, name):
    deployment = members.homes["home-operator"].deployment_file
    members.homes.run("new", "member", "request", "Zürich", "--join", deployment)
    admit = "member", "admit", "request.json", "--yes"
    assert ascii(name) in members.run("operator", *admit, "--name", name, status=2).stderr
    assert members.run("operator", *admit).stdout.startswith("Zürich is member")


@pytest.mark.parametrize("name", [*LOOK_ALIKES, "auditor ", "auditor\u200b"])
def test_a_look_alike_that_is_on_the_record_is_spelled_out(name):
    for order in (name, "auditor"), ("auditor", name):
        scribe = Scribe()
        for member in ("Москва", *order):
            scribe.id(member)
        shown = [scribe.ledger.members.name(scribe.id(n)) for n in ("Москва", "auditor", name)]
        assert shown == ["Москва", "auditor", ascii(name)]


def test_a_release_cannot_look_like_another():
    scribe = Scribe()
    record = with_body(scribe.publish("detector"), name="detect\u043er@2".encode())
    assert Release.of(record).ref == r"detect\xd0\xber\x402@1"  # Version 1 took any bytes.
