"""What each statement may do to a task. Mirrors AreaFusion.sol and GlobalFusion.sol.

Every function checks before it changes anything, in the contracts' order, so that both sides
refuse a statement under the same name.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from fedtrail.protocol import bodies
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.members import Role
from fedtrail.protocol.records import Body, Record
from fedtrail.protocol.round_types import INPUTS, RESULTS
from fedtrail.protocol.tasks import Phase, Round, Task
from fedtrail.protocol.violations import require

if TYPE_CHECKING:
    from fedtrail.protocol.ledger import Ledger


def open_task(ledger: "Ledger", record: Record) -> None:
    """Take a statement that opens a task."""
    members, next_id = ledger.members, len(ledger.tasks) + 1
    members.require_role(record, Role.ISSUER)
    require(record.task == next_id, "wrong_task", record.task, next_id)
    opening = record.body_as(bodies.Opening)
    terms, flaw, auditors = opening.terms, opening.flaw, opening.terms.policy.auditors
    if strangers := [m for m in (*terms.roster, *auditors) if m not in members.by_id]:
        flaw = flaw or f"they name member {strangers[0]}, who had not been admitted"
    elif others := [m for m in auditors if Role.AUDITOR not in members.by_id[m].roles]:
        flaw = flaw or f"{members.name(others[0])} was not admitted as auditor"
    deadline = record.time + terms.deadlines.join
    ledger.tasks[next_id] = Task(record, terms, flaw, members, deadline, last_index=record.index)


def apply(ledger: "Ledger", record: Record) -> None:
    """Take one more statement about a task that is open."""
    require(record.task in ledger.tasks, "wrong_task", record.task, len(ledger.tasks) + 1)
    task = ledger.tasks[record.task]
    require(not task.ended, "task_ended", task.id)
    if record.kind in (Kind.JOIN, Kind.CANCEL):
        terms = task.opening.struct_hash
        require(record.context == terms, "wrong_terms", record.context, terms)
    elif record.kind is not Kind.CHANNEL:
        require(record.round == len(task.rounds), "wrong_round", record.round, len(task.rounds))
        require(record.context == task.base_digest, "wrong_base", record.context, task.base_digest)
    _RULES[record.kind](task, record)
    task.last_index = record.index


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
        area = _area(task, record)
        require(starts[area] <= position < starts[area + 1], "wrong_area", area)
        require(record.author not in task.seats, "already_joined", record.author, task.id)
        task.seats[record.author] = area
    task.joined[position] = record
    _start_if_ready(task, record)


def _open_channel(task: Task, record: Record) -> None:
    purpose = stored(record, bodies.Channel).purpose
    task.members.require_epoch(record)
    require(purpose is Purpose.UPDATES or record.area == 0, "wrong_area", record.area)
    match purpose:
        case Purpose.UPDATES:
            _require_server(task, record, 1 + _area(task, record))
        case Purpose.AREA_MODELS:
            _require_server(task, record, 0)
        case Purpose.GLOBAL_MODELS:
            require_author(record, task.issuer)
        case Purpose.ROTATION:
            require(task.round_type.shared_secret is purpose, "wrong_phase")
            require(record.author in task.seats, "not_joined", record.author, task.id)
    history = task.channels.get((purpose, record.area), [])
    repeated = history and (purpose is Purpose.ROTATION or history[-1].context == record.context)
    require(not repeated, "already_submitted", record.author)
    task.channels[purpose, record.area] = [*history, record]


def _submit_first_model(task: Task, record: Record) -> None:
    require(task.phase is Phase.JOINING, "wrong_phase")
    require_author(record, task.issuer)
    require(task.first_model is None, "already_submitted", record.author)
    require(record.digest == task.base_digest, "wrong_model", record.digest, task.base_digest)
    _require_by(record, task.deadline)
    stored(record, bodies.Content)
    task.first_model = record
    _start_if_ready(task, record)


def _submit_input(task: Task, record: Record) -> None:
    require(task.phase is Phase.FUSING and record.kind is task.round_type.input_kind, "wrong_phase")
    require(record.author in task.seats, "not_joined", record.author, task.id)
    require(task.seats[record.author] == record.area, "wrong_area", record.area)
    listed = task.round.inputs[record.area]
    require(record.author not in listed, "already_submitted", record.author)
    _require_by(record, task.deadline)
    stored(record, bodies.Input)
    listed[record.author] = record


def _submit_area_model(task: Task, record: Record) -> None:
    require(task.phase is Phase.FUSING and task.round_type.has_area_models, "wrong_phase")
    area = _area(task, record)
    _require_server(task, record, 1 + area)
    require(area not in task.round.area_models, "already_submitted", record.author)
    require(task.list_is_closed(area, record.time), "too_early", record.time, task.deadline)
    _require_by(record, task.settles_at(area))
    _require_verdicts(record, len(task.round.inputs[area]))
    task.round.area_models[area] = record


def _submit_result(task: Task, record: Record) -> None:
    is_due = task.phase is Phase.FUSING and record.kind is task.round_type.result_kind
    require(is_due, "wrong_phase")
    _require_server(task, record, 0)
    for area in range(len(task.terms.areas)):
        require(task.is_settled(area, record.time), "too_early", record.time, task.settles_at(area))
    _require_by(record, task.times_out_at())
    _require_verdicts(record, len(task.inputs_of(task.round, None)))
    task.round.result = record
    if record.cid:
        task.phase, task.deadline = Phase.SIGNING_OFF, record.time + task.terms.deadlines.sign_off
    else:
        _next_round(task, record)


def _review(task: Task, record: Record) -> None:
    require(task.phase is Phase.SIGNING_OFF, "wrong_phase")
    require_author(record, task.issuer)
    result = task.round.result
    assert result is not None
    require(record.digest == result.digest, "wrong_model", record.digest, result.digest)
    _require_by(record, task.deadline)
    if record.kind is Kind.SIGN_OFF:
        score, theta = record.body_as(bodies.Review).score, task.terms.theta
        task.results[task.round_type] = result
        if task.round_type.trains and theta is not None and score is not None:
            task.reached = score >= theta
    _next_round(task, record)


def _time_out(task: Task, record: Record) -> None:
    deadline = task.times_out_at()
    require(record.time > deadline, "too_early", record.time, deadline)
    if task.first_model:
        _next_round(task, record)
    else:
        task.phase = Phase.NO_MODEL


def _cancel(task: Task, record: Record) -> None:
    if record.author != task.members.operator:
        require_author(record, task.issuer)
    if task.rounds:
        task.round.closed_by = record
    task.phase = Phase.CANCELLED


def _start_if_ready(task: Task, record: Record) -> None:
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
    task.rounds.append(Round(len(task.rounds) + 1, record, base, round_type, inputs))
    task.phase, task.deadline = Phase.FUSING, record.time + task.terms.deadlines.update


def _area(task: Task, record: Record) -> int:
    require(record.area < len(task.terms.areas), "wrong_area", record.area)
    return record.area


def _require_server(task: Task, record: Record, position: int) -> None:
    require_author(record, task.terms.roster[position])
    require(position in task.joined, "not_joined", record.author, task.id)


def _require_by(record: Record, deadline: int) -> None:
    require(record.time <= deadline, "late", record.time, deadline)


def _require_verdicts(record: Record, inputs: int) -> None:
    require(len(record.verdicts) == inputs, "verdict_count", len(record.verdicts), inputs)


_RULES: dict[Kind, Callable[[Task, Record], None]] = {
    Kind.JOIN: _join,
    Kind.CHANNEL: _open_channel,
    Kind.FIRST_MODEL: _submit_first_model,
    **dict.fromkeys(INPUTS, _submit_input),
    Kind.AREA_MODEL: _submit_area_model,
    **dict.fromkeys(RESULTS, _submit_result),
    Kind.SIGN_OFF: _review,
    Kind.DISPUTE: _review,
    Kind.TIMEOUT: _time_out,
    Kind.CANCEL: _cancel,
}
