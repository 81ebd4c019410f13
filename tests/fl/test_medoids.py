"""The rule on the record, against a slow rewrite of its specification in Python integers."""

import hashlib
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fedtrail.errors import InputError
from fedtrail.fl.rules import medoids_v1 as medoids
from fedtrail.fl.rules.medoids_v1 import MAX_WEIGHT, medoids_v1, nearest_v1


def distance(a, b):
    return math.isqrt(sum((x - y) ** 2 for x, y in zip(a, b, strict=True)))


def oracle(points, weights, k, seed, sample_size=1500):
    points, weights, everyone = points.tolist(), weights.tolist(), range(len(points))
    shares = dict(enumerate(weights))
    if len(points) > sample_size:
        stream = hashlib.shake_256(f"fedtrail medoids v1 {seed}".encode()).digest(8 * len(points))
        order = sorted(everyone, key=lambda i: int.from_bytes(stream[8 * i : 8 * i + 8], "little"))
        shares = {}
        for draw in range(sample_size):
            left = (2 * draw + 1) * sum(weights) // (2 * sample_size)
            hit = next(i for i in order if (left := left - weights[i]) < 0)
            shares[hit] = shares.get(hit, 0) + 1
    sample = sorted(shares)
    d = [[distance(a, b) for b in points] for a in points]

    def loss(chosen):
        return sum(shares[i] * min(d[i][m] for m in chosen) for i in sample)

    def clusters(chosen, among):
        return [[i for i in among if min(chosen, key=d[i].__getitem__) == m] for m in chosen]

    def silhouette(chosen):
        def mean(i, others):
            return sum(shares[j] * d[i][j] for j in others) // sum(shares[j] for j in others)

        total, parts = 0, clusters(chosen, sample)
        for own in parts:
            for i in own if len(own) > 1 and len(parts) > 1 else []:
                a = mean(i, [j for j in own if j != i])
                b = min(mean(i, other) for other in parts if other is not own)
                total += shares[i] * ((b - a) * 2**16 // max(a, b, 1))
        return total // sum(shares.values())

    def merit(chosen):
        bonus = sum(2**16 // (5 * j) for j in range(1, len(chosen) + 1))
        return silhouette(chosen) + bonus if silhouette(chosen) > 0 else 0

    found, chosen = [], []
    while len(chosen) < (k or 29) and (not chosen or loss(chosen)):
        chosen = min(([*chosen, c] for c in sample), key=loss)
        for _ in range(16):
            slots = range(len(chosen))
            best = min(
                ([*chosen[:s], c, *chosen[s + 1 :]] for s in slots for c in sample), key=loss
            )
            if loss(best) >= loss(chosen):
                break
            chosen = best
        found.append(chosen)
    chosen = chosen if k else max(found, key=merit)
    for _ in range(2 if len(points) > sample_size else 0):
        for slot, members in enumerate(clusters(chosen, everyone)):
            total = sum(weights[i] for i in members)
            columns = range(len(points[0]))
            mean = [sum(weights[i] * points[i][c] for i in members) // total for c in columns]
            near = sorted(members, key=lambda i: distance(points[i], mean))[:32]
            costs = {c: sum(weights[i] * d[i][c] for i in members) for c in [chosen[slot], *near]}
            chosen[slot] = min(costs, key=costs.get)
    return sorted(chosen)


@st.composite
def problems(draw):
    count = draw(st.integers(1, 12))
    values = draw(st.sampled_from([st.integers(-2, 2), st.integers(-(2**15), 2**15 - 1)]))
    shape = count, draw(st.integers(1, 4))
    points = draw(arrays(np.int16, shape, elements=values, fill=st.nothing()))
    weights = draw(arrays(np.int64, count, elements=st.sampled_from([1, 2, 7, MAX_WEIGHT])))
    return points, weights, draw(st.none() | st.integers(1, 14))


def fixed_problem(count, size):
    """Twelve blobs, from no random stream that a NumPy release could change."""
    noise = np.frombuffer(hashlib.shake_256(b"points").digest(2 * count * size), "<i2")
    noise = noise.reshape(count, size).astype(np.int16)
    points = noise[np.arange(count) % 12] // 2 + np.roll(noise, 100, axis=0) // 8
    return points, 5 + np.arange(count) % 7


@given(problems())
def test_result_matches_the_oracle(problem):
    assert medoids_v1(*problem, seed=0).tolist() == oracle(*problem, seed=0)


@pytest.mark.parametrize(("k", "seed"), [(1, 0), (2, 1), (5, -7), (None, 2**70)])
def test_sampled_result_matches_the_oracle(monkeypatch, k, seed):
    monkeypatch.setattr(medoids, "_SAMPLE", 14)
    monkeypatch.setattr(medoids, "_BLOCK", 16)
    points, weights = fixed_problem(130, 3)
    weights[7] = 200
    assert medoids_v1(points, weights, k, seed).tolist() == oracle(points, weights, k, seed, 14)


def test_extreme_values_do_not_overflow():
    points = np.where(fixed_problem(9, 1024)[0] > 0, 2**15 - 1, -(2**15)).astype(np.int16)
    points[0], points[1] = 2**15 - 1, -(2**15)
    weights = np.full(9, MAX_WEIGHT)
    for k in 1, 3, None:
        assert medoids_v1(points, weights, k, 0).tolist() == oracle(points, weights, k, 0)


def test_most_points_at_the_largest_weight_find_the_majority():
    points = np.where(np.arange(200_000) % 5 < 2, -(2**15), 2**15 - 1).astype(np.int16)[:, None]
    chosen = medoids_v1(points, np.full(len(points), MAX_WEIGHT), 1, 0)
    assert points[chosen].tolist() == [[2**15 - 1]]


RELEASED = [61, 261, 276, 398, 619, 689, 1878, 2458, 2615, 2788, 3716, 3759]


@pytest.mark.parametrize(("threads", "kernel"), [("1", "Prescott"), ("2", "Haswell"), ("2", "")])
def test_released_result_is_the_same_on_any_kernel(tmp_path, threads, kernel):
    np.savez(tmp_path / "problem.npz", *fixed_problem(4000, 40))
    program = (
        "import sys, numpy; from fedtrail.fl.rules.medoids_v1 import medoids_v1;"
        "print(medoids_v1(*numpy.load(sys.argv[1]).values(), None, 3).tolist());"
        "assert not {'torch', 'sklearn', 'scipy'} & set(sys.modules)"
    )
    settings = {"OPENBLAS_NUM_THREADS": threads} | ({"OPENBLAS_CORETYPE": kernel} if kernel else {})
    command = [sys.executable, "-c", program, tmp_path / "problem.npz"]
    assert subprocess.check_output(command, env=os.environ | settings).decode() == f"{RELEASED}\n"
    assert sorted(index % 12 for index in RELEASED) == list(range(12))


def test_copies_give_fewer_medoids_and_no_points_give_none():
    points = np.array([[4], [4], [9], [4]], np.int16)
    assert medoids_v1(points, np.ones(4, np.int64), 3, 0).tolist() == [0, 2]
    assert medoids_v1(points[:0], np.ones(0, np.int64), 3, 0).tolist() == []


def test_a_tie_goes_to_the_first_medoid():
    points, chosen = np.array([[0], [5], [6]], np.int16), np.array([[10], [0]], np.int16)
    assert nearest_v1(points, chosen).tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("points", "weights", "k", "message"),
    [
        (np.zeros((2, 2)), [1, 1], 1, "int16"),
        (np.zeros((2, 1025), np.int16), [1, 1], 1, "limits"),
        (np.zeros((200_001, 1), np.int16), [1], 1, "limits"),
        (np.zeros((2, 2), np.int16), [1, 0], 1, "weight"),
        (np.zeros((2, 2), np.int16), [1, MAX_WEIGHT + 1], 1, "weight"),
        (np.zeros((2, 2), np.int16), [1], 1, "weight"),
        (np.zeros((2, 2), np.int16), [1, 1], 0, "K is 0"),
        (np.zeros((2, 2), np.int16), [1, 1], 1001, "K is 1001"),
    ],
)
def test_input_beyond_the_limits_is_refused(points, weights, k, message):
    with pytest.raises(InputError, match=message):
        medoids_v1(points, np.array(weights), k, 0)
