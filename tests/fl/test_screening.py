import numpy as np
import pytest

from fedtrail.fl.rules.medoids_v1 import MAX_DIMENSIONS, MAX_POINTS, MAX_WEIGHT
from fedtrail.fl.rules.screening_v1 import screen_means
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.records import Statement
from fedtrail.protocol.verdicts import Reason, Rejected

RECORD = Statement(kind=Kind.GROUP_MEANS, author=1)


def groups(count=2, dimensions=3, size=5):
    return {"means": np.zeros((count, dimensions), np.int16), "sizes": np.full(count, size)}


def test_group_means_at_every_limit_are_accepted():
    content = groups(MAX_POINTS // 1000, MAX_DIMENSIONS, MAX_WEIGHT)
    assert screen_means(RECORD, content, MAX_WEIGHT, participants=1000) == MAX_DIMENSIONS


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ({"means": groups()["means"]}, Reason.WRONG_LAYOUT),
        (groups() | {"means": np.zeros((2, 3))}, Reason.WRONG_LAYOUT),
        (groups() | {"sizes": np.full(3, 5)}, Reason.WRONG_LAYOUT),
        (groups(dimensions=0), Reason.WRONG_LAYOUT),
        (groups(dimensions=MAX_DIMENSIONS + 1), Reason.WRONG_LAYOUT),
        (groups(size=MAX_WEIGHT + 1), Reason.WRONG_LAYOUT),
        (groups(count=MAX_POINTS // 1000 + 1), Reason.OVERSIZED),
        (groups(size=4), Reason.SMALL_GROUP),
    ],
)
def test_group_means_past_a_limit_are_rejected_with_its_reason(content, reason):
    with pytest.raises(Rejected) as caught:
        screen_means(RECORD, content, 5, participants=1000)
    assert caught.value.reason is reason
