"""`fedtrail upgrade`, on what release 0.2.0 made and on what a modified client could make."""

import secrets
import shutil
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
from msgspec import structs

import fedtrail
from fedtrail.chain.client import Chain
from fedtrail.chain.deploy import deploy_contracts
from fedtrail.chain.deployment import Deployment, EarlierDeployment
from fedtrail.chain.pointer import claimed_successors
from fedtrail.chain.succession import make_successor
from fedtrail.errors import FedtrailError
from fedtrail.member.keystore import save_key
from fedtrail.member.terms_file import read_terms
from fedtrail.protocol import tensors
from fedtrail.protocol.bodies import Announcement, Notice, Publication, ReleaseLabel
from fedtrail.protocol.cids import RAW, cid_of
from fedtrail.protocol.eip712 import address_text, keccak, word
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import admission
from fedtrail.protocol.records import Statement
from fedtrail.protocol.v2.succession_rules import _carries, succession_of
from fedtrail.protocol.violations import Violation
from fedtrail.roles.issuer import open_task
from tests.harness.homes import until
from tests.harness.organisations import CODE
from tests.harness.public import contracts_at
from tests.harness.version_1 import old_consortium, released_homes

pytestmark = pytest.mark.xdist_group("upgrade")  # Every copy of the old homes wants the same ports.

RELEASES = {
    "detector@1": ("operator", "model.safetensors"),
    "tuned@1": ("harbour", "tuned"),
    "notes@1": ("harbour", "public.bin"),
}
WAY_OUT = "Run `fedtrail upgrade`"
MOST_GAS = 4_700_000


def content(path):
    files = [path] if path.is_file() else path.rglob("*")
    return {file.relative_to(path): file.read_bytes() for file in files if file.is_file()}


def pull(homes, name, ref, publisher, status=0):
    """The command, and where it wrote. It trusts the publisher's first key."""
    signer, out = list(homes[publisher].addresses())[-1], f"pulled-{len(homes.commands)}"
    options = "--signed-by", address_text(signer), "--out", out
    return homes.run(name, "pull", ref, *options, status=status), homes.folder / out


def require_old_releases(homes):
    for ref, (publisher, source) in RELEASES.items():
        _, out = pull(homes, "harbour" if publisher == "operator" else "operator", ref, publisher)
        assert content(out) == content(homes.folder / source)
    assert "A faulty sensor" in pull(homes, "harbour", "faulty@1", "operator", status=1)[0].stderr


def audit(homes, *arguments, status=0):
    return homes.run("operator", "audit", *arguments, "--json", status=status).json()


def checkpoint(homes):
    return fedtrail.connect(homes["operator"].folder).history().checkpoint


class TestBeforeTheUpgrade:
    @pytest.fixture(scope="class")
    @classmethod
    def homes(cls, tmp_path_factory):
        with released_homes(tmp_path_factory.mktemp("before")) as homes:
            yield homes
            assert str(checkpoint(homes)) == (homes.folder / "checkpoint.txt").read_text().strip()

    def test_old_homes_still_read(self, homes):
        require_old_releases(homes)
        assert audit(homes, "task:1")["verdict"] == "pass"
        listed = homes.run("harbour", "list", "--json").json()
        assert [release["ref"] for release in listed] == [*RELEASES, "faulty@1"]
        checks = homes.run("harbour", "doctor", "chain", "member", "peers", "--json").json()
        assert [check["state"] for check in checks] == ["ok"] * 3

    def test_old_run_folder_audits(self, homes):
        given = "--trust", "run/checkpoint.txt", "--key", "run/keys/auditor.key"
        assert audit(homes, "run", *given)["verdict"] == "pass"

    @pytest.mark.parametrize(
        "command",
        [
            "publish public.bin --name more",
            "share detector --to harbour",
            "recall detector@1 --reason why",
            "task open terms.toml --from task:1",
            "task join 2 --yes",
            "task cancel 2 --yes",
            "run area-server",
            "key rotate --yes",
            "member revoke harbour --yes",
            "member request late --role participant",
        ],
    )
    def test_write_is_refused_with_the_way_out(self, homes, command):
        assert WAY_OUT in homes.run("operator", *command.split(), status=1).stderr

    def test_member_cannot_upgrade_before_the_operator(self, homes):
        assert "has not upgraded" in homes.run("harbour", "upgrade", "--yes", status=1).stderr

    def test_nothing_is_done_without_consent(self, homes):
        refused = homes.run("operator", "upgrade", piped="no\n", status=1)
        assert "end the running tasks (2)?" in refused.stderr
        assert homes["operator"].deployment().format == 1


class TestAfterTheUpgrade:
    """`laggard` is a copy of harbour's home that has not followed."""

    @pytest.fixture(scope="class")
    @classmethod
    def homes(cls, tmp_path_factory):
        with released_homes(folder := tmp_path_factory.mktemp("after")) as homes:
            services = shutil.ignore_patterns("services")
            shutil.copytree(folder / "harbour", folder / "laggard", ignore=services)
            shutil.copy(homes["operator"].deployment_file, folder / "old-deployment.json")
            homes.lend_node("laggard", homes["harbour"].node())
            for name in ("operator", "harbour"):
                homes.run(name, "upgrade", piped="yes\n")
            yield homes

    def test_old_releases_pull_byte_for_byte(self, homes):
        require_old_releases(homes)

    @pytest.mark.parametrize("name", ["harbour", "laggard"])
    def test_running_task_has_ended(self, homes, name):
        tasks = homes.run(name, "task", "list", "--json").json()
        assert [task["status"] for task in tasks[:2]] == ["exhausted", "cancelled"]

    def test_repeating_changes_nothing(self, homes):
        before = checkpoint(homes), homes["operator"].deployment()
        homes.run("operator", "upgrade")
        homes.run("harbour", "upgrade")
        joined = homes.run("harbour", "up", "--join", "old-deployment.json", "--json").json()
        assert (checkpoint(homes), homes["operator"].deployment()) == before
        assert joined["registry"] == before[1].registry
        assert homes["harbour"].deployment() == before[1]

    def test_name_keeps_its_owner_and_its_versions(self, homes):
        publish = "publish", "public.bin", "--name", "notes"
        assert "belongs to harbour" in homes.run("operator", *publish, status=1).stderr
        again = homes.run("harbour", *publish, "--version", "1", status=1)
        assert "never be overwritten" in again.stderr
        assert homes.run("harbour", *publish).stdout.startswith("notes@2")

    def test_old_tasks_audit_with_an_old_or_a_new_checkpoint(self, homes):
        homes.run("operator", "export", "task:1", "--out", "new.car")
        old, new = ("--trust", "checkpoint.txt"), ("--trust", checkpoint(homes))
        saved = ()  # By the auditor of version 1.
        for source, trusts in {
            "task:1": (saved, old, new),
            "new.car": (saved, old, new),
            "task-1.car": (saved, old),
            "task:2": (old, new),
        }.items():
            for trust in trusts:
                assert audit(homes, source, *trust)["verdict"] == "pass"
        compared = homes.run("harbour", "checkpoint", "checkpoint.txt", "--json").json()
        assert compared["relation"] == "extends"

    def test_new_member_gets_the_next_number_and_an_old_release(self, homes):
        homes.lend_node("late", homes["harbour"].node())
        options = "--role", "participant", "--join", "operator/deployment.json"
        homes.run("late", "member", "request", "late", *options)
        admitted = homes.run("operator", "member", "admit", "--yes", "request.json")
        assert admitted.stdout.startswith("late is member 3")
        homes.run("harbour", "share", "tuned@1", "--to", "late")
        _, out = pull(homes, "late", "tuned@1", "harbour")
        assert content(out) == content(homes.folder / "tuned")

    def test_new_task_runs_on_from_an_old_one(self, homes):
        homes.write("one.toml", (homes.folder / "terms.toml").read_text().replace("= 2", "= 1"))
        expected = len(homes["operator"].ledger().tasks) + 1
        task = int(homes.run("operator", "task", "open", "one.toml", "--from", "task:1").stdout)
        assert task == expected > 2
        members = ("operator", "harbour")
        homes.run_all((name, "task", "join", task, "--yes") for name in members)
        roles = [("operator", role) for role in ("issuer", "global-server", "area-server")]
        roles += [("operator", "auditor")]
        roles += [(m, "participant", "--code", CODE, "--data", f"{m}.data") for m in members]
        homes.run_all((name, "run", *role, "--task", task) for name, *role in roles)
        homes.run("harbour", "task", "result", task, "--out", "next.safetensors")
        assert audit(homes, "next.safetensors")["verdict"] == "pass"
        assert audit(homes, "task-1.car")["verdict"] == "pass"
        homes.run("operator", "export", f"task:{task}", "--out", "next.car")
        assert audit(homes, "next.car")["verdict"] == "pass"

        deployment = homes["operator"].deployment()
        pointer = "--rpc", deployment.rpc, "--registry", deployment.registry
        found = homes.run("outsider", "lineage", "next.safetensors", *pointer, "--json").json()
        updates = [step for step in found["steps"] if step["kind"] == "update"]
        assert [step["task"] for step in updates] == [1] * 4 + [task] * 2
        assert all(step["exact"] for step in updates)
        keys = [address for name in members for address in homes[name].addresses()]
        assert {step["signer"] for step in updates} == set(map(address_text, keys))

    @pytest.mark.parametrize("start", ["detector@1", "model.safetensors"])
    def test_lineage_is_exact_from_an_old_release_or_file(self, homes, start):
        task = int(homes.run("operator", "task", "open", "terms.toml", "--from", start).stdout)
        first = f"record:{homes['operator'].ledger().task(task).first_model.index}"
        found = homes.run("harbour", "lineage", first, "--json").json()
        assert [step["exact"] for step in found["steps"] if step["kind"] == "update"] == [True] * 4
        assert found["releases"] == (["detector@1"] if "@" in start else [])
        assert audit(homes, first, "--trust", checkpoint(homes))["verdict"] == "pass"

    def test_false_claim_to_start_from_an_old_model_is_a_finding(self, homes):
        other = {"w": tensors.parse((homes.folder / "model.safetensors").read_bytes())["w"] + 1}
        with homes["operator"].actor() as issuer:
            terms = read_terms(homes.folder / "terms.toml", issuer.ledger.members)
            parents = (issuer.ledger.task(1).model.index,)
            policy = structs.replace(terms.policy, parents=parents, same_as_parent=True)
            task = open_task(issuer, replace(terms, policy=policy), other)
        outcome = audit(homes, f"task:{task.id}", "--trust", checkpoint(homes), status=1)
        assert [(f["rule"], f["author"]) for f in outcome["findings"]] == [
            ("wrong_parent", "operator")
        ]

    def test_recall_of_an_old_release_reaches_a_home_that_has_not_followed(self, homes):
        """It comes last, since it stops the model that the others use."""
        homes.run("operator", "recall", "detector@1", "--reason", "Biased")
        for name in ("harbour", "laggard"):
            assert "Biased" in pull(homes, name, "detector@1", "operator", status=1)[0].stderr
            assert "Biased" in pull(homes, name, "tuned@1", "harbour", status=1)[0].stderr
            result = homes.run(name, "task", "result", 1, "--out", "copy.safetensors", status=1)
            assert "Biased" in result.stderr
            assert "Biased" in homes.run(name, "lineage", "tuned@1", "--json").json()["recalled"]
        late = homes.run("laggard", "publish", "public.bin", "--name", "more", status=1)
        assert WAY_OUT in late.stderr


@pytest.fixture
def old(anvil, homes):
    """A deployment of version 1 with one release of harbour's. Both members have homes."""
    with old_consortium(anvil.url) as consortium:
        consortium.publish("harbour", b"notes")
        consortium.give_homes(homes, "operator", "harbour")
        yield consortium


def upgrade(homes, name):
    return fedtrail.connect(homes[name].folder).upgrade()


@contextmanager
def begun(old, key, *, records=None, author=1, **untrue):
    """Yield new contracts that hold a succession, and the carrying statements that are due."""
    was = old.chain.deployment
    count = records or len(old.chain.sync().entries)
    earlier = EarlierDeployment(was.registry, was.nonce, was.block, count)
    with closing(
        Chain(structs.replace(deploy_contracts(was.rpc, key), predecessor=earlier))
    ) as new:
        first = succession_of(ledger := new.sync(), was.block)
        body = structs.replace(first.body, **untrue)
        force(new, key, replace(first, author=author, body=body))
        yield new, [replace(carry, author=author) for carry in _carries(ledger)]


def force(chain, key, statement):
    """Send a statement whatever the ledger would say of it."""
    signed = chain.ledger.sign(statement, key)
    chain.sender.submit(chain.deployment.registry, key, statement.kind, signed, None)


def forge(old, key, change=lambda carry: carry, **options):
    """Complete a successor, as far as its contracts can tell."""
    with begun(old, key, **options) as (new, carries):
        for carry in carries:
            force(new, key, replace(carry, body=change(carry.body)))


def by_a_member(old):
    forge(old, old.keys["harbour"], author=2)


def in_the_operators_name(old):
    forge(old, old.keys["harbour"])


def by_a_former_operator(old):
    with begun(old, key := old.keys["operator"]) as (new, carries):
        old.hand_over("harbour")
        for carry in carries:
            force(new, key, carry)


def with_a_replaced_key(old):
    with begun(old, key := old.keys["operator"]) as (new, carries):
        old.rotate("operator")
        for carry in carries:
            force(new, key, carry)


def with_a_false_member(old):
    def replace_keys(carry):
        stolen = [(secrets.token_bytes(20), *member[1:]) for member in carry.members[1:]]
        return structs.replace(carry, members=(*carry.members[:1], *stolen))

    forge(old, old.keys["operator"], replace_keys)


def with_a_false_owner(old):
    def take_names(carry):
        models = [((*model[:5], 1, *model[6:]), *rest) for model, *rest in carry.models]
        return structs.replace(carry, models=tuple(models))

    forge(old, old.keys["operator"], take_names)


def without_the_last_release(old):
    forge(old, old.keys["operator"], records=len(old.chain.sync().entries) - 1)


def with_a_false_first_block(old):
    forge(old, old.keys["operator"], block=old.chain.rpc.number("eth_blockNumber") + 1)


def unfinished(old):
    with begun(old, key := old.keys["operator"]) as (new, carries):
        force(new, key, carries[0])


def by_a_contract_that_never_answers(old):
    topics = word(old.chain.ledger.domain.registry), keccak(b"Succeeded(address)")
    claim = b"".join(b"\x7f" + topic for topic in topics) + bytes.fromhex("5f5fa2")
    endless_loop = bytes.fromhex("625b5f565f526003601df3")
    old.chain.sender.transact(old.keys["harbour"], None, claim + endless_loop, 200_000)


@pytest.mark.parametrize(
    "claim",
    [
        by_a_member,
        in_the_operators_name,
        by_a_former_operator,
        with_a_replaced_key,
        with_a_false_member,
        with_a_false_owner,
        without_the_last_release,
        with_a_false_first_block,
        unfinished,
        by_a_contract_that_never_answers,
    ],
)
def test_false_successor_is_never_followed_and_blocks_nobody(old, homes, claim):
    claim(old)
    assert len(list(claimed_successors(old.chain.rpc, old.chain.deployment))) == (
        claim is not unfinished
    )
    members = old.chain.sync().members
    operator = members.name(members.operator)
    (member,) = {"operator", "harbour"} - {operator}
    if claim is with_a_replaced_key:
        save_key(homes["operator"].folder / "keys/0002.key", old.keys["operator"], password="")
    with pytest.raises(FedtrailError, match="has not upgraded"):
        upgrade(homes, member)
    assert upgrade(homes, operator) == upgrade(homes, member)
    with homes[member].actor() as actor:
        actor.send(actor.statement(Kind.ANNOUNCE, body=Announcement(())))
    assert homes[operator].ledger().releases.names[b"notes"].owner == 2


def test_successor_stands_when_its_operator_leaves_afterwards(old, homes):
    made = upgrade(homes, "operator")
    old.hand_over("harbour")
    make_successor(old.chain, old.keys["harbour"])
    assert upgrade(homes, "harbour") == made


def test_nobody_can_act_in_the_middle_of_an_upgrade(old):
    with begun(old, key := old.keys["operator"]) as (new, (members, models)):
        force(new, key, members)
        stranger = admission(Key.generate().certified(new.ledger.domain), 1, "stranger")
        release = Publication(10, 0, b"notes", b"2", ReleaseLabel())
        announcement = Statement(kind=Kind.ANNOUNCE, author=2, body=Announcement(()))
        for name, statement in [
            ("operator", Statement(kind=Kind.ADMIT, author=1, body=stranger)),
            (
                "operator",
                Statement(kind=Kind.PUBLISH, author=1, cid=cid_of(b"", RAW), body=release),
            ),
            ("operator", members),
            ("harbour", replace(models, author=2)),
            ("harbour", announcement),
        ]:
            with pytest.raises(Violation) as refusal:
                force(new, old.keys[name], statement)
            assert refusal.value.rule == "wrong_succession"
        force(new, key, models)
        assert new.send(old.keys["harbour"], announcement).author == 2


def test_late_addition_to_version_1_is_left_behind_with_a_warning(old, homes):
    upgrade(homes, "operator")
    late = old.publish("harbour", b"late")
    homes["harbour"].save_checkpoint(late.domain, old.chain.ledger.checkpoint)
    assert "release late@1" in homes.run("harbour", "upgrade", "--yes").stderr
    ledger = homes["harbour"].ledger()
    assert list(ledger.releases.by_name) == [b"notes"]
    assert homes["harbour"].saved_checkpoint(ledger.domain) == ledger.checkpoint_at(late.index)


def test_file_for_members_leads_to_the_successor(old, homes, anvil):
    operator, copy = fedtrail.connect(homes["operator"].folder), homes.folder / "copy.json"
    kept = operator.deploy(anvil.url)
    operator.deploy(anvil.url, out=copy)
    made = operator.upgrade()
    assert Deployment.load(kept) == made
    assert Deployment.load(operator.deploy(anvil.url, out=copy)) == made


@pytest.mark.parametrize("transactions", [2, 6, 7, 8])  # Five deploy, and three carry over.
def test_kill_loses_nothing(old, homes, transactions):
    def sent():
        account = address_text(old.keys["operator"].public.address)
        return old.chain.rpc.number("eth_getTransactionCount", account, "latest")

    before, start = old.chain.sync().checkpoint, sent()
    command = homes.start("operator", "upgrade", "--yes")
    until(lambda: sent() >= start + transactions or not command.process.is_alive())
    command.kill()
    assert homes["harbour"].ledger().extends(before)
    assert upgrade(homes, "operator") == upgrade(homes, "harbour")
    ledger = homes["harbour"].ledger()
    assert ledger.extends(before)
    assert (ledger.domain.version, ledger.releases.names[b"notes"].owner) == (2, 2)


def test_odd_and_long_history_is_carried_over_in_small_transactions(old, homes, anvil):
    for number in range(33):
        old.admit(f"{number:é>32}")
        old.rotate(f"{number:é>32}")
    old.revoke(revoked := f"{0:é>32}")
    many = [old.publish("harbour", b"%032d" % n, b"1" * 33, digest=word(n)) for n in range(200)]
    for release in many[100:120]:
        old.recall("harbour", release, descendants=True)
    child = old.publish("harbour", b"x" * 255, b"y" * 255, many[40:])
    foreign = old.publish("harbour", "modèle".encode())
    old.publish("harbour", b"accent", b"\xff")
    start = old.chain.rpc.number("eth_blockNumber")
    upgrade(homes, "operator")

    rpc = old.chain.rpc
    numbers = range(start + 1, rpc.number("eth_blockNumber") + 1)
    used = [int(rpc.call("eth_getBlockByNumber", hex(n), False)["gasUsed"], 16) for n in numbers]
    assert max(used) < MOST_GAS
    chain = contracts_at(anvil.url, homes.run("operator", "abi").json())
    facts = chain.ModelIndex.functions.facts(child.struct_hash).call()
    assert (facts.model.name, len(facts.model.parents), facts.recalled) == ("x" * 255, 64, True)
    assert chain.ModelIndex.functions.find(word(199)).call()[0].model.id == many[199].struct_hash

    upgrade(homes, "harbour")
    with homes["harbour"].actor() as harbour:
        harbour.send(harbour.statement(Kind.RECALL, context=foreign.struct_hash, body=Notice()))
        for name, texts, rule in [
            ("operator", (b"accent", b"2"), "wrong_author"),
            ("harbour", (b"notes", b"1"), "version_taken"),
            (revoked, (b"new", b"1"), "revoked"),
        ]:
            author = harbour.ledger.members.find(name).id
            body = Publication(10, 0, *texts, ReleaseLabel())
            statement = Statement(kind=Kind.PUBLISH, author=author, cid=foreign.cid, body=body)
            with pytest.raises(Violation) as refusal:
                force(harbour.chain, old.keys[name], statement)
            assert refusal.value.rule == rule
