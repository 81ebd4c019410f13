"""The contracts and the ledger, driven with the same random actions, always decide the same."""

import os
from collections import Counter
from dataclasses import replace
from itertools import chain
from unittest import mock

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from fedtrail.devnet.chain import throwaway_chain
from fedtrail.protocol.ancestry import MODELS
from fedtrail.protocol.bodies import Announcement, Ticket
from fedtrail.protocol.eip712 import word
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Role
from fedtrail.protocol.records import Statement
from fedtrail.protocol.tasks import Phase as TaskPhase
from fedtrail.protocol.terms import Area, Policy
from fedtrail.protocol.v2.abi import Array
from fedtrail.protocol.v2.layouts import LAYOUTS, Layout
from fedtrail.protocol.violations import Violation
from tests.audit.readers import read_everything
from tests.contracts.world import ANN, BOB, CID, CY, HUB, NORTH, SOUTH, STEP, TERMS, World

members = st.integers(1, 9)
changes = st.one_of(
    st.just({}),
    st.fixed_dictionaries({"author": members}),
    st.fixed_dictionaries({"task": st.integers(0, 4)}),
    st.fixed_dictionaries({"round": st.integers(0, 3)}),
    st.fixed_dictionaries({"area": st.integers(0, 2)}),
    st.fixed_dictionaries({"context": st.integers(0, 2).map(word)}),
    st.fixed_dictionaries({"digest": st.just(word(1))}),
    st.fixed_dictionaries({"cid": st.sampled_from([b"", CID, CID[:20]])}),
)
# Few members, so that they repeat within an area and across areas. 0 and 12 were never admitted.
participants = st.lists(
    st.sampled_from([ANN, BOB, CY] * 4 + [NORTH, 0, 12]), min_size=1, max_size=3
)
areas = st.builds(
    Area,
    st.sampled_from([NORTH, SOUTH] * 4 + [ANN, 12]),
    participants.map(tuple),
    st.integers(0, 3),
)
indexes = st.lists(st.integers(-1, 40), max_size=2).map(tuple)
any_terms = st.builds(
    replace,
    st.just(TERMS),
    global_server=st.sampled_from([HUB] * 8 + [ANN, 0]),
    areas=st.lists(areas, min_size=1, max_size=3).map(tuple),
    rounds=st.integers(1, 2),
    theta=st.sampled_from([None, 0, -(2**127)]),
    clustering=st.booleans(),
    together=st.booleans(),
    cohort=st.integers(1, 2),
    grace=st.sampled_from([STEP // 2 + 11, 2 * STEP]),
    policy=st.builds(Policy, auditors=indexes, parents=indexes, area_names=st.tuples(st.text())),
)


def altered(statement, pick):
    """While this is in force, the statement is signed with one value of its struct changed."""
    layout = LAYOUTS[statement.kind]

    def change(type_, value):
        if isinstance(type_, Array):
            if not value or pick.random() < 0.4:
                return pick.choice([value[1:], (*value, *value[:1]), value[::-1]])
            type_ = (type_.of,) * len(value)
        if isinstance(type_, tuple):
            at = pick.randrange(len(value))
            return (*value[:at], change(type_[at], value[at]), *value[at + 1 :])
        if type_ in ("bytes", "string"):
            at = pick.randrange(len(value) + 1)
            return value[:at] + pick.choice([b"", b"a", b"\xff", b"\0"]) + value[at + 1 :]
        if type_ in ("bytes32", "address"):
            return pick.choice([value[:-1] + b"\1", bytes(len(value))])
        top = 1 if type_ == "bool" else 2 ** int(type_.lstrip("uint")) // (1 + (type_ < "u")) - 1
        return min(top, pick.choice([0, 1, value + 1, top]))

    values = change(layout.type, layout.values_of(statement))
    return mock.patch.object(Layout, "values_of", return_value=values)


def start_without_the_absent(world, terms):
    """Open a task, and reach round 1 although some places can never be taken."""
    world.send(world.opening(terms))
    world.send(world.until(Kind.FIRST_MODEL))
    if world.task.phase is TaskPhase.JOINING:
        world.wait(STEP + 37)
        world.send(world.timeout())


def test_a_participant_in_two_areas_stops_no_reader():
    with throwaway_chain() as node:
        world = World(node.url)
        twice = replace(TERMS, areas=(Area(NORTH, (ANN,)), Area(SOUTH, (ANN, BOB))))
        start_without_the_absent(world, twice)
        for statement in world.update(ANN), world.update(BOB):
            world.send(statement)
        world.send(world.fusion(1))  # The contract does not wait for ANN in the south.
        assert len(world.chain.sync().records) == len(world.ledger.entries)
        world.chain.close()


def test_no_update_follows_its_area_model_when_the_clock_steps_back():
    with throwaway_chain("ganache") as node:  # Its clock can be set back.
        world = World(node.url)
        world.start()
        world.send(world.update(ANN))
        world.wait(STEP + 37)
        world.send(world.fusion(0))
        world.chain.rpc.call("evm_setTime", 1000 * (world.now - STEP))
        assert world.refusal(world.update(BOB)).rule == "wrong_phase"
        read_everything(world.chain.sync())
        assert [r.author for r in world.task.inputs_of(world.task.round, 0)] == [ANN]
        world.chain.close()


def test_contracts_and_ledger_agree_on_random_actions():
    outcomes = Counter()

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.world = World(node.url)
            self.sent = [self.world.send(self.world.opening(replace(TERMS, clustering=True)))]

        def attempt(self, statement):
            try:
                signed = self.world.sign(statement)
            except (Violation, OverflowError):
                return True  # No call can hold it, such as an input without a CID.
            refusal = self.world.attempt(statement.kind, signed)
            outcomes[refusal.rule if refusal else statement.kind] += 1
            self.sent.append(statement)
            return refusal

        @rule(steps=st.integers(1, 12), change=changes)
        def play_then_deviate(self, steps, change):
            for _ in range(steps):
                if self.attempt(self.world.owed()):
                    break
            self.attempt(replace(self.world.owed(), **change))

        @rule(terms=any_terms, pick=st.randoms(use_true_random=False))
        def play_other_terms(self, terms, pick):
            w = self.world
            start_without_the_absent(w, terms)
            outcomes["flawed terms"] += bool(w.task.flaw)
            for _ in range(2):
                for member in pick.sample(list(w.task.seats), len(w.task.seats)):
                    self.attempt(w.update(member))
                    if pick.random() < 0.1:
                        self.wait(0.7)
                self.move_roster(pick, pick.choice([ANN, BOB, CY]))
                for statement in map(w.fusion, [*range(len(terms.areas)), None]):
                    self.attempt(statement)
                self.attempt(w.review())

        @rule(pick=st.randoms(use_true_random=False), member=st.sampled_from([ANN, BOB, CY, HUB]))
        def move_roster(self, pick, member):
            w, suspended = self.world, tuple(pick.sample([ANN, BOB, CY], pick.randrange(2)))
            moves = w.departure, w.returning, lambda m: w.addition(m, pick.randrange(2), suspended)
            for move in pick.choices(moves, k=2):
                self.attempt(move(member))

        @rule(pick=st.randoms(use_true_random=False), member=members)
        def govern(self, pick, member):
            w, name = self.world, pick.choice("ab")
            voters = sorted(pick.sample([ANN, BOB, CY, 12], pick.randrange(3)))
            models = [s for s in self.sent if s.kind in MODELS and len(s.cid) == 36][-4:]
            release = w.publication(member, name, pick.choice("123"), models[: pick.randrange(2)])
            invitation = w.invitation(pick.choice(["m2", "guest", "other"]))
            choices = [
                [invitation, w.acceptance(invitation, Key.generate())],
                [invitation, w.by_operator(Kind.UNINVITE, Ticket(invitation.body.ticket))],
                [w.stewards(pick.randrange(3), *voters)],
                [release, w.stage(member, name, pick.randrange(1, 3), *voters)],
                [release, *(w.approval(voter, release) for voter in (ANN, BOB, CY))],
                [w.publisher(member, name, pick.randrange(1, 9), pick.random() < 0.7)],
                [w.recall(pick.choice([1, 2, member]), model) for model in models[-1:]],
                [w.note(member, data=pick.choice([b"", b"x"]))],
            ]
            for statement in chain(*pick.sample(choices, 3)):
                for voter in voters[: pick.randrange(3)]:
                    self.attempt(w.endorsement(voter, statement))
                self.attempt(statement)

        @rule(pick=st.randoms(use_true_random=False), member=members, change=changes)
        def act_out_of_turn(self, pick, member, change):
            w = self.world
            release = w.publication(member, pick.choice("ab"), pick.choice("12"))
            choices = [
                w.opening(replace(TERMS, rounds=1, theta=0, clustering=pick.random() < 0.5)),
                w.joining(pick.randrange(len(w.task.terms.roster))),
                w.first_model(),
                w.channel(member, pick.randrange(5), pick.randrange(2)),
                w.update(member),
                w.fusion(pick.choice([None, 0]), pick.choice([CID, b""])),
                w.review(pick.choice([-1, 0]), pick.choice([Kind.SIGN_OFF, Kind.DISPUTE])),
                w.timeout(),
                w.cancellation(),
                w.about(Kind.REVOKE, pick.choice([1, ANN, BOB, 12])),
                w.about(Kind.HANDOVER, member),
                w.admission(pick.choice(["m2", "new"]), Role.PARTICIPANT, Key.generate()),
                Statement(kind=Kind.ANNOUNCE, author=member, body=Announcement(())),
                w.share(member),
                release,
                w.recall(pick.randrange(1, 9), release),
            ]
            for statement in pick.sample(choices, 4):
                self.attempt(replace(statement, **change if pick.random() < 0.3 else {}))

        @rule(back=st.integers(1, 20), pick=st.randoms(use_true_random=False))
        def replay_or_damage(self, back, pick):
            old = self.sent[-min(back, len(self.sent))]
            self.attempt(old)
            for statement in old, self.world.owed(), self.world.owed():
                with altered(statement, pick):
                    self.attempt(statement)

        @rule(deadlines=st.sampled_from([0.3, 0.7, 1.1, 3.3]))
        def wait(self, deadlines):
            # Off the deadlines' grid: a refusal's reason is read a moment after its block.
            self.world.wait(int(deadlines * STEP) + 37)

        def teardown(self):
            assert len(self.world.chain.sync().records) == len(self.world.ledger.records)
            read_everything(self.world.chain.ledger)
            self.world.chain.close()

    with throwaway_chain() as node:
        quick = settings(
            max_examples=int(os.environ.get("FEDTRAIL_TEST_EXAMPLES", 12)),
            stateful_step_count=40,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        run_state_machine_as_test(Machine, settings=quick)
    assert outcomes.pop("flawed terms") >= 10
    taken = sum(isinstance(outcome, Kind) for outcome in outcomes)
    assert min(taken, len(outcomes) - taken) >= 24, outcomes  # Kinds taken, and rules broken.
