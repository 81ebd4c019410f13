"""What one member could once do under the default terms, with an audit that passed."""

import logging
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

import fedtrail
from fedtrail.errors import InputError
from fedtrail.member.status import status, status_lines
from fedtrail.protocol.terms import Policy, weighting
from fedtrail.protocol.verdicts import Reason
from fedtrail.roles.loop import advance
from fedtrail.simulation.plan import start_simulation
from tests.toy import audited, played, toy_plan

FIRST = {"w": np.zeros(2), "ids": np.arange(3), "epoch": np.array(0), "bn.running_var": np.ones(2)}
STEP = np.array([1.0, 0.0])


@dataclass
class Adds:
    """Adds these to the base's tensors."""

    steps: dict
    samples: int = 10

    def train(self, base, seed):
        return {
            name: np.asarray(t + self.steps.get(name, 0)) for name, t in base.items()
        }, self.samples


def honest(count, step=STEP):
    return [Adds({"w": step, "epoch": 1}) for _ in range(count)]


def plan_of(areas, **policy):
    named = dict(zip(("north", "south", "east", "west"), areas, strict=False))
    terms = {"areas": named, "scoring": None, "rounds": 1, "policy": Policy(**policy)}
    return terms | {"first_model": FIRST}


@pytest.fixture
def one_round(consortium):
    """Gives the model, the audit's notes and the simulation. The audit must pass."""

    def play(*areas, **policy):
        simulation = played(consortium, **plan_of(areas, **policy))
        outcome = audited(simulation)
        assert outcome.verdict == "pass"
        notes = {(note.rule, note.author): note.message for note in outcome.notes}
        return simulation.auditor.reader.tensors(simulation.task.model), notes, simulation

    return play


def test_negative_variance_is_rejected_with_its_tensor(one_round, caplog):
    lowers = Adds({"bn.running_var": np.array([0, -1.5])})
    model, notes, _ = one_round(honest(3), honest(3), [*honest(2), lowers])
    assert model["bn.running_var"].tolist() == [1, 1]
    assert "negative, in the tensor 'bn.running_var'" in notes["rejected", "east/3"]
    assert "1 negative in bn.running_var (east/3)" in caplog.text


def test_rounding_cannot_make_a_variance_negative(consortium):
    class Zero:
        def train(self, base, seed):
            return {"running_var": np.zeros(1000)}, None

    first = {"running_var": np.random.default_rng(0).random(1000)}
    options = plan_of([[Zero()] * 9]) | {"first_model": first}
    simulation = played(consortium, **options)
    assert simulation.auditor.reader.tensors(simulation.task.model)["running_var"].min() == 0


def test_terms_cannot_list_a_tensor_that_the_model_lacks(consortium):
    with pytest.raises(InputError, match="'var' as non_negative"):
        played(consortium, **plan_of([honest(1)], non_negative=("var",)))


def test_sender_is_told_the_tensor_at_fault_even_after_a_restart(consortium, caplog):
    areas = [[*honest(1), Adds({"w": np.array([np.nan, 0])})]]
    simulation = start_simulation(consortium, toy_plan(**plan_of(areas) | {"rounds": 2}))
    for role in *simulation.participants, *simulation.others:
        advance(role, simulation.task)
    sender = simulation.participants[1]
    sender.actor.quiet = False
    with caplog.at_level(logging.WARNING):
        advance(type(sender)(sender.actor, sender.trainer), simulation.task)
    assert "north/2 had its update rejected (non_finite, in the tensor 'w')" in caplog.text


def test_area_that_only_counts_epochs_is_unchanged_and_stops_nobody(one_round):
    model, notes, _ = one_round([Adds({"epoch": 1})], honest(1))
    assert model["w"].tolist() == STEP.tolist()
    assert "unchanged" in notes["rejected", "north/1"]


@pytest.mark.parametrize("others", [1, 5])
def test_one_of_two_cannot_set_an_integer(one_round, others):
    sets = Adds({"w": STEP, "ids": np.array([-(10**9), 0, 0]), "epoch": 1})
    model, _, _ = one_round([sets, *honest(1)], honest(others))
    assert (model["ids"].tolist(), model["epoch"]) == ([0, 1, 2], 1)


def test_copy_of_the_target_does_not_take_all_of_delta(one_round):
    areas = honest(1), honest(1), honest(1, np.array([0.0, 1.0]))
    _, _, simulation = one_round(*areas, **weighting(target=True))
    assert [v.weight for v in simulation.task.model.verdicts] == pytest.approx([0.5, 0.4, 0.1])


def test_claim_of_samples_is_capped_by_the_whole_tasks_median(one_round):
    claims = Adds({"w": np.array([0.0, 1.0])}, 2**32 - 1)
    model, notes, simulation = one_round([claims], honest(4), within_areas="samples")
    assert model["w"].tolist() == [0.5, 0.5]
    assert simulation.task.round.area_models[0].verdicts[0].label == "capped"
    assert "4,294,967,295 samples" in notes["capped", "north/1"]


def test_two_tiny_steps_among_four_are_named_wherever_people_look(one_round, caplog):
    _, notes, simulation = one_round([*honest(2), *honest(2, STEP * 1e-6)])
    said = "the long ones of north/1, north/2, to fit the short ones of north/3, north/4"
    assert said in notes["mostly_cut", None]
    assert said in caplog.text
    assert said in "\n".join(status_lines(status(simulation.task, 0)))


def test_one_tiny_step_shrinks_no_other_area(one_round):
    _, _, simulation = one_round([*honest(1), *honest(1, STEP * 1e-6)], honest(2))
    assert [(v.reason, v.weight) for v in simulation.task.model.verdicts] == [
        (Reason.ACCEPTED, 0.5)
    ] * 2


@pytest.mark.parametrize("within_areas", ["mean", "samples"])
def test_equal_partners_on_uneven_digits_match_plain_fedavg(tmp_path, within_areas):
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    shares = [(x[mask] / 16, y[mask]) for mask in (y < 3, (y >= 3) & (y < 7), y >= 7)]

    def train(model, data):
        optimiser = torch.optim.SGD(model.parameters(), 0.5)
        for _ in range(5):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(data[0]), data[1]).backward()
            optimiser.step()
        return len(data[1])

    torch.manual_seed(0)
    model = torch.nn.Linear(64, 10).double()
    areas = {f"partner {number}": [share] for number, share in enumerate(shares)}
    options = {"rounds": 3, "within_areas": within_areas, "out": tmp_path / "run"}
    run = fedtrail.simulate(model, areas, train, **options)
    counts = [len(labels) if within_areas == "samples" else 1 for _, labels in shares]
    for _ in range(3):
        base, total = {n: t.clone() for n, t in model.state_dict().items()}, {}
        for share, count in zip(shares, counts, strict=True):
            model.load_state_dict(base)
            train(model, share)
            for name, tensor in model.state_dict().items():
                total[name] = total.get(name, 0) + tensor * count / sum(counts)
        model.load_state_dict(total)
    torch.testing.assert_close(run.model.state_dict(), model.state_dict(), rtol=0, atol=1e-13)
