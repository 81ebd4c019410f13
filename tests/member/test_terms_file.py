import re
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.errors import InputError
from fedtrail.member.terms_file import read_terms
from fedtrail.protocol.members import Member, Members, Role
from fedtrail.protocol.terms import Area, Deadlines
from tests.harness.statements import signed_terms

AREAS = """
[areas.north]
server = "ann"
participants = ["ann", 2]
[areas."Süd"]
server = "2"
participants = ["cy"]
"""
GUIDE = (Path(__file__).parents[2] / "docs" / "consortium.md").read_text()
KEYS = re.findall(r"`\[?(\w+)", " ".join(re.findall(r"(?m)^\|[^|]*", GUIDE.split("\n## ")[2])))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    members = Members()
    for number, name in enumerate(["ann", "bo", "cy"], 1):
        members.by_id[number] = members.by_name[name.encode()] = Member(number, name, Role(31), [])
    path = tmp_path_factory.mktemp("terms") / "terms.toml"

    def read(top, encoding="utf-8", auditors="auditors = []"):
        auditors = "" if "auditors" in top else auditors
        path.write_text(f'global_server = "bo"\n{top}\n{auditors}\n{AREAS}', encoding)
        return read_terms(path, members)

    return read


def test_the_target_comes_first_and_members_are_found_by_name_or_id(read):
    terms = read('target = "Süd"\ntheta = 0.9\nbound = false\ndeadlines.update = 5\ndelta = 1')
    assert terms.areas == (Area(2, (3,)), Area(1, (1, 2)))
    assert terms.policy.area_names == ("Süd", "north")
    assert (terms.theta, terms.policy.bound, terms.policy.delta) == (900_000_000, None, 1.0)
    assert terms.deadlines == Deadlines(update=5)


def test_a_task_goes_without_auditors_only_if_its_issuer_says_so(read):
    assert read("").policy.auditors == ()
    with pytest.raises(InputError, match=r"can never be audited.*auditors = \[\]"):
        read("", auditors="")


def test_a_setting_may_share_its_name_with_a_term_that_is_given(read):
    policy = read("seed = 1\nsettings.seed = 2").policy
    assert (policy.seed, policy.settings) == (1, {"seed": 2})


def test_text_in_another_encoding_is_not_frozen_garbled(read):
    assert read("", "utf-8-sig").policy.area_names == ("north", "Süd")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read("", "cp1252")


def test_the_guide_lists_exactly_the_keys_that_are_read(read):
    with pytest.raises(InputError, match="'round' is not one of") as refusal:
        read("round = 3")
    assert set(str(refusal.value).split("one of ")[1].rstrip(".").split(", ")) == set(KEYS)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rounds = 0", "rounds must be"),
        ('rounds = "3"', "Expected `int`"),
        ("delta = 1.5", "delta"),
        ("theta = nan", "finite"),
        ('target = "west"', "'west' is not one of north, Süd"),
        ('auditors = ["dee"]', "no member 'dee'"),
        ("deadlines.updates = 5", "'updates' is not one of"),
        ("deadlines.update = -1", "positive"),
        ("settings.rate = inf", "finite"),
        ('settings.auditors = ["bo"]', "'auditors' stands among the settings"),
        ("name = unquoted", "line 2"),
    ],
)
def test_a_mistake_is_named(read, line, message):
    with pytest.raises(InputError, match=message):
        read(line)


@given(
    st.sampled_from(KEYS + [f"deadlines.{name}" for name in asdict(Deadlines())] + ["settings.x"]),
    st.integers().map(str)
    | st.floats().map(str)
    | st.sampled_from(["true", "[]", "[[1]]", "{}", '"mean"', "1979-05-27", "9" * 400]),
)
def test_any_value_is_refused_or_goes_on_the_record_as_it_was_read(read, key, value):
    try:
        terms = read(f"{key} = {value}")
    except InputError:
        return
    assert signed_terms(terms) == (terms, None)


@pytest.mark.parametrize(
    ("line", "across_areas", "has_target"),
    [
        ("", "participants", False),
        ("delta = 0.3", "distance", True),
        ('target = "north"', "distance", True),
        ('across_areas = "mean"', "mean", False),
        ('job = "detection"', "distance", True),
    ],
)
def test_only_a_target_or_the_detection_job_departs_from_fedavg(
    read, line, across_areas, has_target
):
    policy = read(line).policy
    assert (policy.across_areas, policy.has_target) == (across_areas, has_target)
