"""What each statement may do to a task. Mirrors AreaFusion.sol and GlobalFusion.sol."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import structs

from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.records import Record
from fedtrail.protocol.round_types import INPUTS, RESULTS
from fedtrail.protocol.tasks import Phase, Task
from fedtrail.protocol.v1 import task_rules as v1
from fedtrail.protocol.v2 import roster_rules
from fedtrail.protocol.v2.member_rules import is_as_operator
from fedtrail.protocol.v2.release_rules import parent_indexes
from fedtrail.protocol.violations import Violation, require

if TYPE_CHECKING:
    from fedtrail.protocol.ledger import Ledger

_BASE_BYTES = 16


def apply(ledger: "Ledger", record: Record) -> None:
    """Take one more statement that opens a task, or is about one that runs."""
    if record.kind is Kind.OPEN:
        _open_task(ledger, record)
        return
    task = v1.running_task(ledger, record)
    if record.kind.has_round and record.kind not in INPUTS:
        v1.require_round(task, record)
    _RULES[record.kind](task, record)
    task.last_index = record.index
    if record.kind in (Kind.FIRST_MODEL, Kind.SIGN_OFF):
        model = record if record.kind is Kind.FIRST_MODEL else ledger.round_of(record).result
        assert model is not None
        ledger.models[model.struct_hash] = model


def _open_task(ledger: "Ledger", record: Record) -> None:
    opening = v1.next_opening(ledger, record)
    policy = structs.replace(opening.terms.policy, parents=parent_indexes(ledger, opening.parents))
    v1.enter_task(ledger, record, replace(opening.terms, policy=policy), opening.flaw)


def _open_channel(task: Task, record: Record) -> None:
    channel = v1.owned_channel(task, record)
    history = task.channels.get((channel.purpose, record.area), [])
    is_second_secret = channel.purpose is Purpose.ROTATION and channel.earlier
    is_next = channel.earlier == len(history) and not is_second_secret
    require(is_next, "already_submitted", record.author)
    task.channels[channel.purpose, record.area] = [*history, record]


def _submit_input(task: Task, record: Record) -> None:
    _require_open_list(task, record)
    round_, area, author = task.round, record.area, record.author
    require(author in task.seats and author not in round_.away, "not_joined", author, task.id)
    require(task.seats[author] == area, "wrong_area", area)
    require(author not in round_.inputs[area], "already_submitted", author)
    v1.require_by(record, task.list_closes_at(area))
    if enough := task.terms.areas[area].enough:
        seat = task.roster.seats[author]
        round_.in_cohort[area, seat.cohort] += 1
        if round_.in_cohort[area, seat.cohort] == seat.cohort_size:
            round_.in_whole_cohorts[area] += seat.cohort_size
            if round_.in_whole_cohorts[area] >= max(enough, round_.sizes[area] // 2 + 1):
                ends = record.time + task.terms.grace
                round_.grace_ends[area] = min(task.list_closes_at(area), ends)
    round_.inputs[area][author] = record


def _require_open_list(task: Task, record: Record) -> None:
    """The contract keeps only the start of the base's digest at hand, which saves an input gas."""
    is_fusing, has_list = task.phase is Phase.FUSING, record.area < len(task.terms.areas)
    if is_fusing and has_list and record.area not in task.round.area_models:
        given = record.kind, record.round, record.context[:_BASE_BYTES]
        if given == (task.round.type.input_kind, task.round.number, task.base_digest[:_BASE_BYTES]):
            return
    v1.require_round(task, record)
    require(has_list or not is_fusing, "wrong_area", record.area)
    raise Violation("wrong_phase")


def _cancel(task: Task, record: Record) -> None:
    opening = task.opening.struct_hash
    require(record.context == opening, "wrong_terms", record.context, opening)
    if not is_as_operator(task.members, record):
        v1.require_author(record, task.issuer)
    task.cancel(record)


_RULES: dict[Kind, Callable[[Task, Record], None]] = {
    Kind.JOIN: roster_rules.join,
    Kind.ADD: roster_rules.add,
    Kind.LEAVE: roster_rules.leave,
    Kind.CHANNEL: _open_channel,
    Kind.FIRST_MODEL: v1.submit_first_model,
    **dict.fromkeys(INPUTS, _submit_input),
    Kind.AREA_MODEL: v1.submit_area_model,
    **dict.fromkeys(RESULTS, v1.submit_result),
    Kind.SIGN_OFF: v1.review,
    Kind.DISPUTE: v1.review,
    Kind.TIMEOUT: v1.time_out,
    Kind.CANCEL: _cancel,
}
