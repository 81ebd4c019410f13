import os
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fedtrail.fl.rules import fusion_v1
from fedtrail.protocol.tensors import digest, dtype_of

values = st.floats(-1e4, 1e4, width=16)


def slow_combine(base, models, weights):
    """The rule, one value at a time, in Python's own floats."""
    fused = []
    for i, origin in enumerate(base.astype(float).tolist()):
        total = 0.0
        for model, weight in zip(models, weights, strict=True):
            total += (float(model[i]) - origin) * weight
        fused.append(total + origin)
    wide = np.array(fused)
    return wide if base.dtype == np.float64 else wide.astype(np.float32).astype(base.dtype)


def slow_length(steps):
    lanes = [0.0] * fusion_v1.LANES
    for step in steps:
        for i, value in enumerate(step):
            lanes[i % fusion_v1.LANES] += value * value
    while len(lanes) > 1:
        lanes = [a + b for a, b in zip(lanes, lanes[len(lanes) // 2 :], strict=False)]
    return lanes[0] ** 0.5


@given(
    dtype=st.sampled_from(["F64", "F32", "F16", "BF16"]),
    rows=arrays(np.float64, st.tuples(st.integers(3, 6), st.integers(0, 9)), elements=values),
    seed=st.integers(0, 99),
)
def test_combine_has_the_bits_of_the_slow_rule(dtype, rows, seed):
    base, *models = rows.astype(dtype_of(dtype))
    weights = np.random.default_rng(seed).dirichlet(np.ones(len(models))).tolist()
    fused = fusion_v1.combine({"w": base}, ["w"], ({"w": m} for m in models), weights)
    assert fused["w"].tobytes() == slow_combine(base, models, weights).tobytes()


def test_length_has_the_bits_of_the_slow_rule():
    random = np.random.default_rng(0)
    base, model = ({"a": random.normal(size=70_001), "b": random.normal(size=(3, 5))} for _ in "xy")
    steps = [(model[name] - base[name]).ravel().tolist() for name in "ab"]
    assert fusion_v1.distance(base, ["a", "b"], model) == slow_length(steps)


def test_batches_and_threads_do_not_change_a_bit(monkeypatch):
    random = np.random.default_rng(0)
    base, *models = ({"w": random.normal(size=1_300_000).astype(np.float32)} for _ in range(6))
    whole = fusion_v1.combine(base, ["w"], models, [0.2] * 5)
    monkeypatch.setattr(fusion_v1, "HELD_BYTES", 2 * base["w"].nbytes)
    monkeypatch.setattr(fusion_v1, "_PIECE", 1 << 30)
    assert digest(fusion_v1.combine(base, ["w"], iter(models), [0.2] * 5)) == digest(whole)
    np.testing.assert_allclose(whole["w"], np.mean([m["w"] for m in models], axis=0), atol=1e-6)


def test_frozen_and_masked_tensors_stay_and_integers_take_the_lower_median():
    fixed = {"frozen": np.array([0.1, 1e-300]), "mask": np.array([0, -np.inf], np.float32)}
    base = fixed | {"count": np.array(0)}
    models = [fixed | {"count": np.array(n)} for n in (9, 2, 5, 7)]
    assert fusion_v1.fused_names(base) == ["frozen"]
    fused = fusion_v1.combine(base, ["frozen"], models, [0.1, 0.2, 0.3, 0.4])
    assert digest(fused) == digest(fixed | {"count": np.array(5)})


@pytest.mark.parametrize(
    ("distances", "delta", "shares"),
    [
        ([1.0, 3.0], 0.5, [0.5, 0.375, 0.125]),
        ([0.0, 2.0, 0.0], 0.5, [0.5, 0.25, 0.0, 0.25]),
        ([], 0.5, [1.0]),
        ([2.0], 0.0, [1.0, 0.0]),
        ([2.0], 1.0, [0.0, 1.0]),
    ],
)
def test_nearer_areas_weigh_more(distances, delta, shares):
    assert fusion_v1.distance_shares(distances, delta) == shares


@given(st.lists(st.floats(1e-150, 1e150), min_size=1, max_size=9), st.floats(0, 1))
def test_shares_add_up_to_one(distances, delta):
    assert sum(map(Fraction, fusion_v1.distance_shares(distances, delta))) == pytest.approx(1)


def test_only_steps_past_twice_the_lower_median_are_cut():
    assert fusion_v1.bounding_scales([1.0, 2.0, 4.0, 400.0], 2.0) == [1.0, 1.0, 1.0, 0.01]
    assert fusion_v1.bounding_scales([1.0, 400.0], None) == [1.0, 1.0]


FUSE = """
import os, sys
if sys.argv[1] == "1": os.cpu_count = lambda: 1
import numpy as np
from fedtrail.fl.rules import fusion_v1
from fedtrail.protocol.v1.content import digest
ramp = np.arange(1_200_000)
base, target, *others = ({"w": (ramp * m % 9973 / 9973).astype("f4")} for m in (7, 11, 13, 17))
lengths = [fusion_v1.distance(base, ["w"], model, 1.0, (target, 1.0)) for model in others]
shares = fusion_v1.distance_shares(lengths, 0.5)
print(digest(fusion_v1.combine(base, ["w"], [target, *others], shares)).hex(), shares[1].hex())
"""


@pytest.mark.parametrize(
    ("threads", "core"), [("1", "Haswell"), ("2", "Haswell"), ("1", "Prescott"), ("2", "Nehalem")]
)
def test_fused_bits_are_the_same_on_any_threads_and_blas_kernel(threads, core):
    settings = {
        "OPENBLAS_CORETYPE": core,
        "OPENBLAS_NUM_THREADS": threads,
        "OMP_NUM_THREADS": threads,
    }
    command = [sys.executable, "-c", FUSE, threads]
    printed = subprocess.check_output(command, env=os.environ | settings, text=True)
    assert printed.split() == [
        "ed559e73676fe63636090a4f3e559819a0547c0a326f4b7af73a9c9fc2179ebf",
        "0x1.0044bc806903ep-2",
    ]
