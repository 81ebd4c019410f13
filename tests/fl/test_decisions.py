"""Verdicts and weights, as they reach the record of a real task."""

import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest

from fedtrail.fl.decisions import decide
from fedtrail.fl.rules import fusion_v1
from fedtrail.protocol.terms import Policy, weighting
from fedtrail.simulation.deployment import consortium_on
from tests.toy import Seeker, audited, played

ORIGIN = {"w": np.zeros(2, np.float32)}


@dataclass
class Sends:
    model: object
    samples: int = 1

    def train(self, base, seed):
        as_given = isinstance(self.model, dict)
        return self.model if as_given else {"w": np.array(self.model, np.float32)}, self.samples


def one_round(consortium, areas, first=ORIGIN, **policy):
    works = {
        f"a{i}": [m if isinstance(m, Sends) else Sends(m) for m in a] for i, a in enumerate(areas)
    }
    options = {"first_model": first, "areas": works, "scoring": None, "policy": Policy(**policy)}
    simulation = played(consortium, rounds=1, **options)
    assert audited(simulation).verdict == "pass"
    model = (
        simulation.task.model
        and simulation.auditor.reader.tensors(simulation.task.model)["w"].tolist()
    )
    return simulation.task.round, model


def judged(record):
    return [(verdict.reason.label, verdict.weight) for verdict in record.verdicts]


def test_three_areas_at_unequal_distances_get_the_weights_worked_out_on_paper(consortium):
    # The areas' means are (4, 0), (4, 1) and (7, 0): 1 and 3 away from the target.
    # λ = ½ · (1, ⅓) / (4/3) = (⅜, ⅛), so W = ½ (4, 0) + ⅜ (4, 1) + ⅛ (7, 0) = (4.375, 0.375).
    areas = [[(3, 0), (5, 0)], [(4, 2), (4, 0)], [(7, 0)]]
    round_, model = one_round(consortium, areas, **weighting(target=True))
    assert judged(round_.area_models[0]) == [("accepted", 0.5)] * 2
    assert judged(round_.result) == [("accepted", 0.5), ("accepted", 0.375), ("accepted", 0.125)]
    assert model == [4.375, 0.375]


def test_huge_step_is_cut_to_twice_the_median_at_both_levels(consortium):
    round_, model = one_round(
        consortium,
        [[(1, 0), (1, 0), (1, 0), (1024, 0)], [(0, 1)], [(0, 1024)]],
        across_areas="mean",
    )
    assert judged(round_.area_models[0])[3] == ("bounded", 0.25 * 2 / 1024)
    assert [reason for reason, _ in judged(round_.result)] == ["accepted", "accepted", "bounded"]
    assert model == pytest.approx([1.25 / 3, (1 + 2.5) / 3])


def test_bound_changes_no_bit_when_nothing_exceeds_it(consortium):
    bounded = played(consortium).task.model.digest
    with consortium_on(consortium.chain.rpc.url, consortium.node) as other:
        assert played(other, policy=Policy(bound=None)).task.model.digest == bounded


def test_each_bad_update_gets_its_own_reason_and_the_rest_are_fused(consortium):
    bad = {
        "non_finite": (np.nan, 0),
        "unchanged": (0, 0),
        "wrong_layout": {"w": np.ones(2, np.float64)},
        "oversized": {"w": np.ones(100_000, np.float32)},
    }
    shapes = [{"v": ORIGIN["w"]}, (1, 1, 1), (np.inf, 0)]
    round_, model = one_round(consortium, [[*bad.values(), *shapes, (1, 2)]], area_quorum=0)
    reasons = [*bad, "wrong_layout", "wrong_layout", "non_finite", "accepted"]
    assert [reason for reason, _ in judged(round_.area_models[0])] == reasons
    assert model == [1, 2]


def test_changed_mask_is_rejected(consortium):
    first = ORIGIN | {"mask": np.array([0, -np.inf])}
    kept = first | {"w": np.ones(2, np.float32)}
    round_, _ = one_round(consortium, [[kept, kept | {"mask": np.zeros(2)}]], first)
    assert judged(round_.area_models[0]) == [("accepted", 1.0), ("non_finite", 0.0)]


@pytest.mark.parametrize("silent", [[0], [1, 2]], ids=["the target", "two of three areas"])
def test_round_is_void_without(consortium, silent):
    areas = [[(0, 0) if a in silent else (1, 1)] for a in range(3)]
    round_, model = one_round(consortium, areas, **weighting(target=True))
    assert (round_.outcome, model) == ("no_quorum", None)


def test_weighting_by_samples_is_an_option(consortium):
    _, model = one_round(consortium, [[Sends((4, 0), 3), Sends((0, 4), 1)]], within_areas="samples")
    assert model == [3, 1]


def test_sample_counts_stay_off_the_record_unless_the_terms_use_them(consortium):
    round_, _ = one_round(consortium, [[Sends((4, 0), 3)]])
    assert [update.body.samples for update in round_.inputs[0].values()] == [0]


def test_inputs_that_do_not_fit_in_memory_are_read_again_to_the_same_bits(consortium, monkeypatch):
    simulation = played(consortium)
    monkeypatch.setattr(fusion_v1, "HELD_BYTES", 1)
    assert audited(simulation).fusions_recomputed == 8
    assert audited(simulation).verdict == "pass"


@dataclass(frozen=True)
class Groups(Seeker):
    size: int = 5
    width: int = 4

    def summarise(self, model, secret, min_group):
        means = np.full((2, self.width), 1000 * self.goal, np.int16)
        return {"means": means, "sizes": np.full(2, self.size)}


def test_small_groups_and_odd_widths_are_rejected_from_a_clustering(consortium):
    areas = {"a": [Groups(1, width=3), Groups(1), Groups(2, size=15), Groups(1, size=4)]}
    simulation = played(consortium, areas=areas, rounds=1, clustering=True, policy=Policy(k=2))
    reasons = [("wrong_layout", 0), ("accepted", 0.25), ("accepted", 0.75), ("small_group", 0)]
    assert judged(simulation.task.result) == reasons
    assert sorted(simulation.auditor.reader.tensors(simulation.task.result)["medoids"][:, 0]) == [
        1000,
        2000,
    ]
    assert audited(simulation).recomputed["clusterings"] == 1


def test_servers_memory_does_not_grow_with_its_participants(consortium, monkeypatch):
    simulation = played(consortium, sizes=(3, 24), rounds=1, parameters=250_000)
    monkeypatch.setattr(fusion_v1, "HELD_BYTES", 2_100_000)
    task, read = simulation.task, simulation.auditor.reader.tensors
    base, peaks = read(task.first_model), []
    for area in (0, 1):
        tracemalloc.start()
        assert decide(task, task.round, area, base, read).result["steps"] == 1
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 3_000_000  # Each of the 21 more updates is 1 MB.
