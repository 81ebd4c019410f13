"""What each statement may do to a task. Mirrors version 1's SC_a and SC_g.

Every function checks before it changes anything, in the contracts' order, so that both sides
refuse a statement under the same name.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from fedtrail.protocol import bodies
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.members import Role
from fedtrail.protocol.records import Body, Record
from fedtrail.protocol.rosters import Roster
from fedtrail.protocol.round_types import INPUTS, RESULTS
from fedtrail.protocol.tasks import Phase, Round, Task
from fedtrail.protocol.terms import Terms
from fedtrail.protocol.violations import require

if TYPE_CHECKING:
    from fedtrail.protocol.ledger import Ledger


def open_task(ledger: "Ledger", record: Record) -> None:
    """Take a statement that opens a task."""
    opening = next_opening(ledger, record)
    enter_task(ledger, record, opening.terms, opening.flaw)


def next_opening(ledger: "Ledger", record: Record) -> bodies.Opening:
    """The body of a statement that may open the next task."""
    ledger.members.require_role(record, Role.ISSUER)
    next_id = len(ledger.tasks) + 1
    require(record.task == next_id, "wrong_task", record.task, next_id)
    return record.body_as(bodies.Opening)


def enter_task(ledger: "Ledger", record: Record, terms: Terms, flaw: str | None) -> None:
    members, auditors = ledger.members, terms.policy.auditors
    if strangers := [m for m in (*terms.roster, *auditors) if m not in members.by_id]:
        flaw = flaw or f"they name member {strangers[0]}, who had not been admitted"
    elif others := [m for m in auditors if Role.AUDITOR not in members.by_id[m].roles]:
        flaw = flaw or f"{members.name(others[0])} was not admitted as auditor"
    ledger.tasks[record.task] = Task(
        record,
        terms,
        flaw,
        members,
        Roster.of(terms),
        record.struct_hash,
        record.time + terms.deadlines.join,
        last_index=record.index,
    )


def apply(ledger: "Ledger", record: Record) -> None:
    """Take one more statement about a task that is open."""
    task = running_task(ledger, record)
    if record.kind in (Kind.JOIN, Kind.CANCEL):
        terms = task.opening.struct_hash
        require(record.context == terms, "wrong_terms", record.context, terms)
    elif record.kind is not Kind.CHANNEL:
        require_round(task, record)
    _RULES[record.kind](task, record)
    task.last_index = record.index


def running_task(ledger: "Ledger", record: Record) -> Task:
    require(record.task in ledger.tasks, "wrong_task", record.task, len(ledger.tasks) + 1)
    task = ledger.tasks[record.task]
    require(not task.ended, "task_ended", task.id)
    return task


def require_round(task: Task, record: Record) -> None:
    require(record.round == len(task.rounds), "wrong_round", record.round, len(task.rounds))
    require(record.context == task.base_digest, "wrong_base", record.context, task.base_digest)


def stored(record: Record, form: type[Body]) -> Body:
    """The body of a record that must have a CID."""
    require(record.cid, "malformed")
    return record.body_as(form)


def require_author(record: Record, expected: int) -> None:
    require(record.author == expected, "wrong_author", record.author, expected)


def _join(task: Task, record: Record) -> None:
    position, starts = record.body_as(bodies.Consent).position, task.terms.starts
    require(position < starts[-1], "malformed")
    require_author(record, task.terms.roster[position])
    server = Role.AREA_SERVER if position else Role.GLOBAL_SERVER
    task.members.require_role(record, server if position < starts[0] else Role.PARTICIPANT)
    require(position not in task.joined, "already_joined", record.author, task.id)
    if position >= starts[0]:
        area = area_of(task, record)
        require(starts[area] <= position < starts[area + 1], "wrong_area", area)
        require(record.author not in task.seats, "already_joined", record.author, task.id)
        task.seats[record.author] = area
    task.joined[position] = record
    start_if_ready(task, record)


def owned_channel(task: Task, record: Record) -> bodies.Channel:
    """The body of a channel that is its author's to open."""
    channel = stored(record, bodies.Channel)
    purpose = channel.purpose
    task.members.require_epoch(record)
    require(purpose is Purpose.UPDATES or record.area == 0, "wrong_area", record.area)
    match purpose:
        case Purpose.UPDATES:
            _require_server(task, record, 1 + area_of(task, record))
        case Purpose.AREA_MODELS:
            _require_server(task, record, 0)
        case Purpose.GLOBAL_MODELS:
            require_author(record, task.issuer)
        case Purpose.ROTATION:
            require(task.round_type.shared_secret is purpose, "wrong_phase")
            require(record.author in task.seats, "not_joined", record.author, task.id)
    return channel


def _open_channel(task: Task, record: Record) -> None:
    purpose = owned_channel(task, record).purpose
    history = task.channels.get((purpose, record.area), [])
    repeated = history and (purpose is Purpose.ROTATION or history[-1].context == record.context)
    require(not repeated, "already_submitted", record.author)
    task.channels[purpose, record.area] = [*history, record]


def submit_first_model(task: Task, record: Record) -> None:
    require(task.phase is Phase.JOINING, "wrong_phase")
    require_author(record, task.issuer)
    require(task.first_model is None, "already_submitted", record.author)
    require(record.digest == task.base_digest, "wrong_model", record.digest, task.base_digest)
    require_by(record, task.deadline)
    stored(record, bodies.Content)
    task.first_model = record
    start_if_ready(task, record)


def _submit_input(task: Task, record: Record) -> None:
    require(task.phase is Phase.FUSING and record.kind is task.round_type.input_kind, "wrong_phase")
    require(record.author in task.seats, "not_joined", record.author, task.id)
    require(task.seats[record.author] == record.area, "wrong_area", record.area)
    listed = task.round.inputs[record.area]
    require(record.author not in listed, "already_submitted", record.author)
    require_by(record, task.deadline)
    stored(record, bodies.Input)
    listed[record.author] = record


def submit_area_model(task: Task, record: Record) -> None:
    require(task.phase is Phase.FUSING and task.round_type.has_area_models, "wrong_phase")
    area = area_of(task, record)
    _require_server(task, record, 1 + area)
    require(area not in task.round.area_models, "already_submitted", record.author)
    require(task.can_fuse(area, record.time), "too_early", record.time, task.deadline)
    require_by(record, task.settles_at(area))
    _require_verdicts(record, len(task.round.inputs[area]))
    if task.terms.together:  # Never in version 1.
        seen, listed = record.body_as(bodies.Fusion).listed, task.round.input_count
        require(seen == listed, "verdict_count", seen, listed)
    task.round.area_models[area] = record


def submit_result(task: Task, record: Record) -> None:
    is_due = task.phase is Phase.FUSING and record.kind is task.round_type.result_kind
    require(is_due, "wrong_phase")
    _require_server(task, record, 0)
    for area in range(len(task.terms.areas)):
        require(task.is_settled(area, record.time), "too_early", record.time, task.settles_at(area))
    require_by(record, task.times_out_at())
    _require_verdicts(record, len(task.inputs_of(task.round, None)))
    task.round.result = record
    if record.cid:
        task.phase, task.deadline = Phase.SIGNING_OFF, record.time + task.terms.deadlines.sign_off
    else:
        _next_round(task, record)


def review(task: Task, record: Record) -> None:
    require(task.phase is Phase.SIGNING_OFF, "wrong_phase")
    require_author(record, task.issuer)
    result = task.round.result
    assert result is not None
    require(record.digest == result.digest, "wrong_model", record.digest, result.digest)
    require_by(record, task.deadline)
    if record.kind is Kind.SIGN_OFF:
        score, theta = record.body_as(bodies.Review).score, task.terms.theta
        task.results[task.round_type] = result
        if task.round_type.trains and theta is not None and score is not None:
            task.reached = score >= theta
    _next_round(task, record)


def time_out(task: Task, record: Record) -> None:
    deadline = task.times_out_at()
    require(record.time > deadline, "too_early", record.time, deadline)
    if task.first_model:
        _next_round(task, record)
    else:
        task.phase = Phase.NO_MODEL


def _cancel(task: Task, record: Record) -> None:
    if record.author != task.members.operator:
        require_author(record, task.issuer)
    task.cancel(record)


def start_if_ready(task: Task, record: Record) -> None:
    everyone = len(task.joined) == len(task.terms.roster)
    if task.phase is Phase.JOINING and task.first_model and everyone:
        _next_round(task, record)


def _next_round(task: Task, record: Record) -> None:
    if task.rounds:
        task.round.closed_by = record
    round_type = task.round_type
    if task.reached or len(task.rounds) >= task.terms.rounds:
        has_result = round_type in task.results
        if not has_result or round_type is task.terms.round_types[-1]:
            finished = Phase.REACHED if task.reached else Phase.EXHAUSTED
            task.phase = finished if has_result else Phase.NO_MODEL
            return
        round_type = task.terms.round_types[-1]
    base = task.model or task.first_model
    assert base is not None
    inputs: list[dict[int, Record]] = [{} for _ in task.terms.areas]
    sizes, away = tuple(task.roster.sizes), set(task.roster.away)
    task.rounds.append(Round(len(task.rounds) + 1, record, base, round_type, inputs, sizes, away))
    task.phase, task.deadline = Phase.FUSING, record.time + task.terms.deadlines.update


def area_of(task: Task, record: Record) -> int:
    require(record.area < len(task.terms.areas), "wrong_area", record.area)
    return record.area


def _require_server(task: Task, record: Record, position: int) -> None:
    require_author(record, task.terms.roster[position])
    require(position in task.joined, "not_joined", record.author, task.id)


def require_by(record: Record, deadline: int) -> None:
    require(record.time <= deadline, "late", record.time, deadline)


def _require_verdicts(record: Record, inputs: int) -> None:
    require(len(record.verdicts) == inputs, "verdict_count", len(record.verdicts), inputs)


_RULES: dict[Kind, Callable[[Task, Record], None]] = {
    Kind.JOIN: _join,
    Kind.CHANNEL: _open_channel,
    Kind.FIRST_MODEL: submit_first_model,
    **dict.fromkeys(INPUTS, _submit_input),
    Kind.AREA_MODEL: submit_area_model,
    **dict.fromkeys(RESULTS, submit_result),
    Kind.SIGN_OFF: review,
    Kind.DISPUTE: review,
    Kind.TIMEOUT: time_out,
    Kind.CANCEL: _cancel,
}
