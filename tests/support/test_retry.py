from itertools import islice, repeat
from types import SimpleNamespace

import pytest

from fedtrail.errors import InputError, TransientError
from fedtrail.support.retry import attempts, backoff, retry, retry_transient, wait_until


@pytest.fixture
def slept(monkeypatch):
    """The pauses that were taken. Only they make time pass."""
    pauses = []
    clock = SimpleNamespace(sleep=pauses.append, monotonic=lambda: 1000 + sum(pauses))
    monkeypatch.setattr("fedtrail.support.retry.time", clock)
    return pauses


def failing(*errors):
    left = list(errors)

    def action():
        if left:
            raise left.pop(0)
        return "done"

    return action


def test_pauses_double_up_to_the_longest():
    assert list(islice(backoff(1, 5), 5)) == [1, 2, 4, 5, 5]


def test_attempts_end_with_their_pauses_or_their_time(slept):
    assert list(attempts([1, 2])) == [0, 1, 3]
    assert list(attempts(repeat(2), timeout=5)) == [0, 2, 4, 6]
    assert list(attempts(repeat(2), timeout=0)) == [0]


def test_waiting_ends_as_soon_as_the_condition_holds(slept):
    assert wait_until(lambda: len(slept) == 2, 1, timeout=5)
    assert slept == [1, 1]
    assert not wait_until(lambda: False, 1, timeout=5)


def test_last_error_is_raised_when_the_pauses_run_out(slept):
    with pytest.raises(TransientError, match="third"):
        retry(failing(*map(TransientError, ["first", "second", "third"])), TransientError, [0, 2])
    assert slept == [0, 2]


def test_only_a_service_that_is_down_is_waited_for(slept, caplog):
    assert retry_transient(failing(*[TransientError("down")] * 7)) == "done"
    assert slept == [0.25, 0.5, 1, 2, 4, 8, 8]
    assert caplog.messages[0] == "down (retrying in 0.25 s)"
    with pytest.raises(InputError):
        retry_transient(failing(InputError()))
