"""The tamper matrix, part 1: lies that are rightly signed, and that the real contracts accept."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from msgspec import structs

from fedtrail.fl import review
from fedtrail.fl.rounds.inputs import Decision
from fedtrail.protocol import envelopes
from fedtrail.protocol.bodies import (
    Channel,
)
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.terms import Policy, weighting
from fedtrail.protocol.verdicts import Reason, Rejected
from fedtrail.roles import operator
from fedtrail.simulation.in_process import run_in_this_process
from fedtrail.simulation.plan import start_simulation
from tests.audit.tampering import (
    ROUND,
    History,
    actors,
    alter_decision,
    alter_statement,
    alter_verdicts,
    blamed,
    keeping_verdicts,
)
from tests.harness.statements import with_body
from tests.toy import Seeker, toy_plan

SERVERS = pytest.mark.parametrize(
    ("area", "server", "kind"),
    [(1, "south/server", Kind.AREA_MODEL), (None, "global-server", Kind.GLOBAL_MODEL)],
    ids=["area server", "global server"],
)


@dataclass(frozen=True)
class Faulty(Seeker):
    factor: float = np.nan

    def train(self, base, seed):
        model, samples = super().train(base, seed)
        return model | {"w": model["w"] * np.float32(self.factor)}, samples


@pytest.fixture
def simulation(consortium):
    return start_simulation(
        consortium, toy_plan(sizes=(1, 3, 1), policy=Policy(**weighting(target=True)))
    )


@pytest.fixture
def finish(tmp_path):
    def run(simulation):
        run_in_this_process(simulation)
        return History.of(simulation).audit(tmp_path / "run.car")

    return run


def assert_caught(outcome, rule, author, number=ROUND):
    assert outcome.verdict == "fail"
    assert blamed(outcome)[0] == (rule, author, number)
    assert {(f.author, f.may_be_forged) for f in outcome.findings} == {(author, False)}


def last_input(simulation, area):
    return simulation.task.inputs_of(simulation.task.round, area)[-1]


def rejecting(simulation, area, reason):
    def through(record, opened):
        if record == last_input(simulation, area):
            raise Rejected(reason, record)
        return opened(record)

    return through


def with_policy(simulation, **changes):
    return replace(
        simulation.task.terms, policy=structs.replace(simulation.task.terms.policy, **changes)
    )


@SERVERS
class TestServer:
    def test_drops_an_input_quietly(self, simulation, finish, monkeypatch, area, server, kind):
        def lie(redo, honest):
            return keeping_verdicts(
                honest, redo(through=rejecting(simulation, area, Reason.UNREADABLE))
            )

        alter_decision(simulation, monkeypatch, area, lie)
        assert_caught(finish(simulation), "wrong_fusion", server)

    def test_adds_an_input_of_its_own(self, simulation, finish, monkeypatch, area, server, kind):
        def lie(redo, honest):
            return replace(
                honest, result=honest.result | {"w": honest.result["w"] + np.float32(0.01)}
            )

        alter_decision(simulation, monkeypatch, area, lie)
        assert_caught(finish(simulation), "wrong_fusion", server)

    def test_changes_one_bit(self, simulation, finish, monkeypatch, area, server, kind):
        def lie(redo, honest):
            honest.result["w"].view(np.uint32)[3] ^= 1
            return honest

        alter_decision(simulation, monkeypatch, area, lie)
        assert_caught(finish(simulation), "wrong_fusion", server)

    def test_swaps_in_last_rounds_input(self, simulation, finish, monkeypatch, area, server, kind):
        def through(record, opened):
            stale = simulation.task.inputs_of(simulation.task.rounds[0], area)[-1]
            return opened(stale if record == last_input(simulation, area) else record)

        alter_decision(
            simulation,
            monkeypatch,
            area,
            lambda redo, ok: keeping_verdicts(ok, redo(through=through)),
        )
        assert_caught(finish(simulation), "wrong_fusion", server)

    def test_judges_another_record(self, simulation, finish, area, server, kind):
        alter_verdicts(
            actors(simulation)[server], kind, lambda v: [*v[:-1], replace(v[-1], record=3)]
        )
        assert_caught(finish(simulation), "wrong_inputs", server)

    def test_counts_one_input_twice(self, simulation, finish, area, server, kind):
        alter_verdicts(actors(simulation)[server], kind, lambda v: [*v[:-1], v[0]])
        assert_caught(finish(simulation), "wrong_inputs", server)

    def test_sums_in_another_order(self, simulation, finish, area, server, kind):
        alter_verdicts(actors(simulation)[server], kind, reversed)
        assert_caught(finish(simulation), "wrong_inputs", server)

    def test_reweights_an_input(self, simulation, finish, area, server, kind):
        alter_verdicts(
            actors(simulation)[server], kind, lambda v: [replace(v[0], weight=0.9), *v[1:]]
        )
        assert_caught(finish(simulation), "wrong_weight", server)

    @pytest.mark.parametrize("reason", [Reason.NON_FINITE, Reason.OVERSIZED, Reason.UNKNOWN])
    def test_rejects_a_good_input(
        self, simulation, finish, monkeypatch, area, server, kind, reason
    ):
        alter_decision(
            simulation,
            monkeypatch,
            area,
            lambda redo, _: redo(through=rejecting(simulation, area, reason)),
        )
        assert_caught(finish(simulation), "wrong_verdict", server)

    def test_gives_up_with_a_quorum(self, simulation, finish, monkeypatch, area, server, kind):
        alter_decision(
            simulation, monkeypatch, area, lambda _, honest: replace(honest, result=None)
        )
        assert_caught(finish(simulation), "wrong_quorum", server)

    def test_stores_other_content_than_it_signs(self, simulation, finish, area, server, kind):
        def swap(statement):
            other = simulation.task.first_model
            return replace(with_body(statement, size=other.size), cid=other.cid)

        alter_statement(actors(simulation)[server], kind, swap)
        assert_caught(finish(simulation), "bad_content", server)

    def test_seals_to_a_key_that_is_not_on_the_record(self, simulation, finish, area, server, kind):
        alter_statement(actors(simulation)[server], kind, lambda s: with_body(s, channel=1))
        assert_caught(finish(simulation), "bad_content", server)

    def test_calls_a_good_input_unavailable_but_never_unseen(
        self, simulation, finish, monkeypatch, area, server, kind
    ):
        through = rejecting(simulation, area, Reason.UNAVAILABLE)
        alter_decision(simulation, monkeypatch, area, lambda redo, _: redo(through=through))
        outcome = finish(simulation)
        (note,) = outcome.notes
        assert (outcome.verdict, outcome.attested["unavailable verdicts"]) == ("pass", 1)
        assert (note.rule, note.round) == ("unavailable", ROUND)
        assert note.author == ("south/3" if area else "east/server")
        assert server in note.message


def test_area_server_accepts_a_bad_update(simulation, finish):
    simulation.participants[3].trainer = Faulty(1)
    accept = lambda v: [*v[:-1], replace(v[-1], reason=Reason.ACCEPTED)]  # noqa: E731
    alter_verdicts(actors(simulation)["south/server"], Kind.AREA_MODEL, accept)
    assert_caught(finish(simulation), "wrong_verdict", "south/server")


@pytest.mark.parametrize("lie", [{"tensor": 1}, {"capped": True}], ids=["tensor", "cap"])
def test_area_server_is_wrong_about_a_verdicts_detail(simulation, finish, lie):
    simulation.participants[3].trainer = Faulty(1)
    server = actors(simulation)["south/server"]
    alter_verdicts(server, Kind.AREA_MODEL, lambda v: [*v[:-1], replace(v[-1], **lie)])
    assert_caught(finish(simulation), "wrong_verdict", "south/server")


def test_area_server_skips_the_bound(simulation, finish, monkeypatch):
    simulation.participants[3].trainer = Faulty(1, 1000)
    alter_decision(
        simulation, monkeypatch, 1, lambda redo, _: redo(with_policy(simulation, bound=None))
    )
    assert_caught(finish(simulation), "wrong_verdict", "south/server")


def test_area_server_fuses_without_a_quorum(simulation, finish, monkeypatch):
    simulation.participants[2].trainer = simulation.participants[3].trainer = Faulty(1)
    alter_decision(
        simulation, monkeypatch, 1, lambda redo, _: redo(with_policy(simulation, area_quorum=0.0))
    )
    assert_caught(finish(simulation), "wrong_quorum", "south/server")


@pytest.mark.parametrize("change", [{"delta": 0.4}, {"across_areas": "mean"}], ids=["δ", "rule"])
def test_global_server_uses_another(simulation, finish, monkeypatch, change):
    alter_decision(
        simulation, monkeypatch, None, lambda redo, _: redo(with_policy(simulation, **change))
    )
    outcome = finish(simulation)
    assert_caught(outcome, "wrong_weight", "global-server")
    assert ("wrong_fusion", "global-server", ROUND) in blamed(outcome)
    assert simulation.task.round.outcome == "disputed"


@pytest.mark.parametrize("lie", ["moved medoid", "other k"])
def test_global_server_records_a_wrong_clustering(consortium, finish, monkeypatch, lie):
    simulation = start_simulation(
        consortium, toy_plan(rounds=1, clustering=True, policy=Policy(k=3))
    )
    lies = {
        "moved medoid": lambda _, ok: Decision(ok.verdicts, {"medoids": ok.result["medoids"] + 1}),
        "other k": lambda redo, _: redo(with_policy(simulation, k=2)),
    }
    alter_decision(simulation, monkeypatch, None, lies[lie])
    assert_caught(finish(simulation), "wrong_clustering", "global-server")


def test_issuer_disputes_a_right_fusion(simulation, finish):
    dispute = lambda statement: replace(statement, kind=Kind.DISPUTE)  # noqa: E731
    alter_statement(simulation.issuer.actor, Kind.SIGN_OFF, dispute)
    assert_caught(finish(simulation), "false_dispute", "issuer")


def test_issuer_signs_off_a_wrong_fusion(simulation, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        alter_decision(
            simulation,
            patch,
            None,
            lambda redo, ok: keeping_verdicts(ok, redo(with_policy(simulation, delta=0.1))),
        )
        patch.setattr(review, "recompute", lambda *arguments: ([], {}))
        run_in_this_process(simulation)
    found = blamed(History.of(simulation).audit(tmp_path / "run.car"))
    assert found == [("wrong_fusion", "global-server", ROUND), ("false_sign_off", "issuer", ROUND)]


@pytest.mark.parametrize("lie", ["another key", "garbage", "left out"])
def test_area_server_wraps_its_key_wrongly_for_the_auditor(
    consortium, simulation, finish, monkeypatch, lie
):
    auditor, honest = simulation.auditor.member.id, envelopes.make_keyring

    def make_keyring(key, readers, bound_to):
        wraps = envelopes.read_keyring(honest(key, readers, bound_to))
        decoy = envelopes.read_keyring(honest(X25519PrivateKey.generate(), readers, bound_to))
        wraps[auditor] = {"another key": decoy[auditor], "garbage": bytes(80)}.get(lie)
        return b"FTK\x01" + b"".join(m.to_bytes(4) + wrap for m, wrap in wraps.items() if wrap)

    operator.revoke(consortium.operator, consortium.admit("passer-by", 1).member)  # A new epoch.
    server = actors(simulation)["south/server"]
    with monkeypatch.context() as patch:
        patch.setattr(envelopes, "make_keyring", make_keyring)
        statement = server.statement(
            Kind.CHANNEL,
            task=simulation.task.id,
            area=1,
            body=Channel(0, b"", Purpose.UPDATES, earlier=1),
        )
        key = X25519PrivateKey.generate()
        record = server.share_key(statement, key, simulation.task.readers(0, 1))
    server.reader._unwrapped[record.index] = key
    outcome = finish(simulation)
    assert_caught(outcome, "wrong_wrap", "south/server", None)
    assert {item.author for item in outcome.unchecked} == {"south/server"}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda update, other: replace(update, digest=other.digest), "wrong_digest"),
        (lambda update, other: replace(other, author=update.author), "unreadable"),
        (
            lambda update, _: with_body(update, channel=0),
            "wrong_channel",
        ),
    ],
    ids=["signs another digest", "copies a neighbour's envelope", "names another key"],
)
def test_participant_cannot_frame_its_server(simulation, finish, change, reason):
    alter_statement(actors(simulation)["south/1"], Kind.UPDATE, lambda s: s)  # It sends at once.
    neighbour = lambda: next(iter(simulation.task.round.inputs[1].values()))  # noqa: E731
    alter_statement(actors(simulation)["south/3"], Kind.UPDATE, lambda s: change(s, neighbour()))
    outcome = finish(simulation)
    assert outcome.verdict == "pass"
    assert [(note.rule, note.author, note.round) for note in outcome.notes] == [
        ("rejected", "south/3", ROUND)
    ]
    assert reason in outcome.notes[0].message


@pytest.mark.parametrize(
    ("faulty", "factor", "notes"),
    [
        ([], 1, set()),
        ([3], np.nan, {"rejected"}),
        ([3], 1000, {"bounded"}),
        ([0], np.nan, {"rejected", "void_round"}),
        ([1, 2, 3], np.nan, {"rejected", "bounded", "mostly_cut"}),
    ],
    ids=["all good", "a bad update", "a huge update", "no target", "an area without a quorum"],
)
def test_honest_servers_always_pass(simulation, finish, faulty, factor, notes):
    for position in faulty:
        simulation.participants[position].trainer = Faulty(1, factor)
    outcome = finish(simulation)
    assert (outcome.verdict, {note.rule for note in outcome.notes}) == ("pass", notes)


def test_identical_updates_are_reported_and_used(simulation, finish):
    class Twin:
        def train(self, base, seed):
            return Seeker(1.2).train(base, 0)

    simulation.participants[1].trainer = simulation.participants[2].trainer = Twin()
    outcome = finish(simulation)
    assert outcome.verdict == "pass"
    assert {(note.rule, note.author) for note in outcome.notes} == {("identical", "south/2")}
