from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.errors import InputError
from fedtrail.protocol.terms import Area, Deadlines, Policy, Terms, quorum, score_units
from tests.harness.statements import signed_terms

TERMS = Terms(global_server=1, areas=(Area(2, (3, 4)),), rounds=3)


@given(
    sizes=st.lists(st.integers(1, 4), min_size=1, max_size=4),
    theta=st.none() | st.integers(-(10**30), 10**30),
    clustering=st.booleans(),
    seconds=st.integers(1, 2**32 - 1),
    policy=st.builds(
        Policy, name=st.text(max_size=20), delta=st.floats(0, 1), k=st.none() | st.integers(1, 9)
    ),
)
def test_terms_come_back_as_they_were_signed(sizes, theta, clustering, seconds, policy):
    areas = tuple(Area(a, tuple(range(100 * a, 100 * a + size))) for a, size in enumerate(sizes))
    terms = replace(
        TERMS,
        areas=areas,
        theta=theta,
        clustering=clustering,
        deadlines=Deadlines(update=seconds),
        policy=policy,
    )
    assert signed_terms(terms) == (terms, None)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"areas": ()}, "from 1 to 256 areas"),
        ({"areas": (Area(2, ()),)}, "needs a participant"),
        ({"areas": (Area(2, (3,)), Area(2, (3,)))}, "listed twice"),
        ({"areas": (Area(2, tuple(range(3001))),)}, "at most 3000"),
        ({"policy": Policy(across_areas="distance")}, "need a target"),
        ({"rounds": 0}, "rounds"),
        ({"deadlines": Deadlines(join=0)}, "deadline"),
        ({"policy": Policy(delta=1.5)}, "delta"),
        ({"policy": Policy(delta=float("nan"))}, "delta"),
        ({"policy": Policy(bound=0.5)}, "bound"),
        ({"policy": Policy(bound=float("nan"))}, "bound"),
    ],
)
def test_senseless_terms_are_refused_with_the_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        replace(TERMS, **change).require_usable()


@pytest.mark.parametrize(
    "text", [b"", b"\xff", b'{"delta": 2}', b'{"settings":{"a":' + b"[" * 50_000]
)
def test_bad_json_that_the_contract_cannot_see_is_a_flaw_and_no_crash(text):
    terms, flaw = signed_terms(TERMS, text)
    assert flaw
    assert terms.roster == (1, 2, 3, 4)


@pytest.mark.parametrize(
    ("fraction", "size", "needed"),
    [(0.5, 1, 1), (0.5, 2, 1), (0.5, 3, 2), (0, 9, 1), (1, 9, 9), (0.1, 30, 3), (2 / 3, 3, 2)],
)
def test_quorum_rounds_up_but_not_on_a_floats_last_bit(fraction, size, needed):
    assert quorum(fraction, size) == needed


def test_score_that_is_not_a_number_is_left_out():
    assert [score_units(s) for s in (0.95, float("nan"), float("inf"))] == [950_000_000, None, None]


def test_terms_of_a_later_format_are_unknown_rather_than_wrong():
    terms, flaw = signed_terms(TERMS, b'{"format": 3, "new": 1}')
    assert (terms.policy.rules, flaw) == ({"terms": 3}, None)
