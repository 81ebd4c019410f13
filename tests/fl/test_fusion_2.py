"""Fusion, version 2, against slow references."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.fl.rules import fusion_v2
from fedtrail.fl.rules.stages import Accepted, StepSize
from fedtrail.protocol.terms import Policy

BASE = {"w": np.zeros(1)}
INT64 = st.integers(-(2**63), 2**63 - 1)


def accepted(step, **standing):
    return Accepted(StepSize(abs(step), ["w"]), 0, lambda: {"w": np.array([step])}, **standing)


def two_levels(areas):
    """The global step, and the factor on each participant's, given their steps."""
    fused = [fusion_v2.within_areas(BASE, list(map(accepted, a)), Policy()) for a in areas]
    models = [
        accepted(f.model["w"][0], participants=len(f.weights), cut=sum(f.bounded)) for f in fused
    ]
    top = fusion_v2.across_areas(BASE, models, Policy())
    factors = [[w * own for own in f.weights] for f, w in zip(fused, top.weights, strict=True)]
    return top.model["w"][0], factors


@given(st.lists(st.tuples(INT64, st.integers(1, 4)), min_size=1, max_size=6), INT64)
def test_integer_is_the_weighted_median_nearer_the_base(counted, base):
    values = sorted(value for value, count in counted for _ in range(count))
    middle = values[(len(values) - 1) // 2], values[len(values) // 2]
    tensors, counts = [np.array(value) for value, _ in counted], [count for _, count in counted]
    found = fusion_v2.middle_value(np.array(base), tensors, counts)
    assert (found, found.shape) == (min(middle, key=lambda v: (abs(v - base), v)), ())


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int8])
def test_of_two_values_the_base_wins_in_any_dtype(dtype):
    base, other = np.array([0, 1], dtype), np.array([1, 0], dtype)
    found = fusion_v2.middle_value(base, [other, base], [1, 1])
    assert (found.tolist(), found.dtype) == (base.tolist(), dtype)


honest_areas = st.lists(st.lists(st.floats(1, 2), min_size=1, max_size=4), min_size=1, max_size=5)


@given(honest_areas)
def test_with_no_step_cut_any_grouping_is_the_plain_mean(areas):
    steps = [Fraction(step) for area in areas for step in area]
    assert two_levels(areas)[0] == pytest.approx(float(sum(steps) / len(steps)), rel=1e-14)


@given(honest_areas.filter(lambda areas: sum(map(len, areas)) > 2), st.data())
def test_fewer_than_half_cannot_shrink_an_area_that_they_are_not_in(areas, data):
    places = [(a, p) for a, area in enumerate(areas) for p in range(len(area))]
    most = (len(places) - 1) // 2
    bad = data.draw(st.lists(st.sampled_from(places), unique=True, min_size=1, max_size=most))
    for area, place in bad:
        areas[area][place] = 1e-9
    factors = two_levels(areas)[1]
    for area in set(range(len(areas))) - {area for area, _ in bad}:
        assert min(factors[area]) >= 0.5 / len(places)  # Honest steps differ by up to twice.


@given(honest_areas.filter(lambda areas: sum(map(len, areas)) > 2), st.data())
def test_one_huge_step_moves_the_model_no_further_than_the_bound(areas, data):
    data.draw(st.sampled_from(areas))[0] = 1e12
    assert two_levels(areas)[0] <= 2 * 2 * 2  # Twice an area's step, which is at most twice 2.


@pytest.mark.parametrize(
    ("distances", "shares"),
    [([0.0, 4.0], [0.4, 0.1]), ([2.0, 6.0], [0.375, 0.125]), ([0.0, 0.0, 3.0], [0.5 / 3] * 3)],
)
def test_no_distance_counts_as_less_than_a_quarter_of_the_median(distances, shares):
    assert fusion_v2.distance_shares(distances, 0.5) == pytest.approx([0.5, *shares])
