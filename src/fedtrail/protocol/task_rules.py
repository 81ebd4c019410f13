"""What each statement may do to a task. Mirrors AreaFusion.sol and GlobalFusion.sol.

Every function checks before it changes anything, in the contracts' order, so that both sides
refuse a statement under the same name.
"""

from collections.abc import Callable

from fedtrail.protocol.members import Members, Role
from fedtrail.protocol.records import CONTENT, Kind, Record
from fedtrail.protocol.tasks import Phase, Purpose, Round, Task, purpose_of
from fedtrail.protocol.terms import Terms, decode_score
from fedtrail.protocol.verdicts import VERDICT
from fedtrail.protocol.violations import require


def open_task(record: Record, members: Members, next_id: int) -> Task:
    """The task that an opening statement starts."""
    members.require_role(record, Role.ISSUER)
    require(record.task == next_id, "wrong_task", record.task, next_id)
    terms, flaw = Terms.decode(record.details)
    auditors = terms.policy.auditors
    if strangers := [m for m in (*terms.roster, *auditors) if m not in members.by_id]:
        flaw = flaw or f"they name member {strangers[0]}, who had not been admitted"
    elif laymen := [m for m in auditors if Role.AUDITOR not in members.by_id[m].roles]:
        flaw = flaw or f"{members.name(laymen[0])} was not admitted as auditor"
    deadline = record.time + terms.deadlines.join
    return Task(record, terms, flaw, members, deadline, last_index=record.index)


def apply(task: Task, record: Record) -> None:
    """Take one more statement about a task."""
    require(not task.ended, "task_ended", task.id)
    if record.kind in (Kind.JOIN, Kind.CANCEL):
        terms = task.opening.hash()
        require(record.context == terms, "wrong_terms", record.context, terms)
    elif record.kind is not Kind.CHANNEL:
        require(record.round == len(task.rounds), "wrong_round", record.round, len(task.rounds))
        require(record.context == task.base_digest, "wrong_base", record.context, task.base_digest)
    _RULES[record.kind](task, record)
    task.last_index = record.index


def _join(task: Task, record: Record) -> None:
    position, starts = int.from_bytes(record.details), task.terms.starts
    require(len(record.details) == 4 and position < starts[-1], "malformed")
    _require_author(record, task.terms.roster[position])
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
    require(record.cid and len(record.details) == 44 and record.channel < 4, "malformed")
    purpose = purpose_of(record)
    task.members.require_epoch(record)
    require(purpose is Purpose.UPDATES or record.area == 0, "wrong_area", record.area)
    match purpose:
        case Purpose.UPDATES:
            _require_server(task, record, 1 + _area(task, record))
        case Purpose.AREA_MODELS:
            _require_server(task, record, 0)
        case Purpose.GLOBAL_MODELS:
            _require_author(record, task.issuer)
        case Purpose.ROTATION:
            require(task.clustering_round, "wrong_phase")
            require(record.author in task.seats, "not_joined", record.author, task.id)
    history = task.channels.get((purpose, record.area), [])
    repeated = history and (purpose is Purpose.ROTATION or history[-1].context == record.context)
    require(not repeated, "already_submitted", record.author)
    task.channels[purpose, record.area] = [*history, record]


def _submit_first_model(task: Task, record: Record) -> None:
    require(task.phase is Phase.JOINING, "wrong_phase")
    _require_author(record, task.issuer)
    require(task.first_model is None, "already_submitted", record.author)
    require(record.digest == task.base_digest, "wrong_model", record.digest, task.base_digest)
    _require_by(record, task.deadline)
    require(record.cid and len(record.details) == CONTENT.size, "malformed")
    task.first_model = record
    _start_if_ready(task, record)


def _submit_input(task: Task, record: Record) -> None:
    _require_fusing(task, clustering=record.kind is Kind.GROUP_MEANS)
    require(record.author in task.seats, "not_joined", record.author, task.id)
    require(task.seats[record.author] == record.area, "wrong_area", record.area)
    listed = task.round.inputs[record.area]
    require(record.author not in listed, "already_submitted", record.author)
    _require_by(record, task.deadline)
    require(record.cid and len(record.details) == CONTENT.size + 4, "malformed")
    listed[record.author] = record


def _submit_area_model(task: Task, record: Record) -> None:
    _require_fusing(task, clustering=False)
    area = _area(task, record)
    _require_server(task, record, 1 + area)
    require(area not in task.round.area_models, "already_submitted", record.author)
    require(task.list_is_closed(area, record.time), "too_early", record.time, task.deadline)
    _require_by(record, task.settles_at(area))
    _require_verdicts(record, len(task.round.inputs[area]))
    task.round.area_models[area] = record


def _propose(task: Task, record: Record) -> None:
    _require_fusing(task, clustering=record.kind is Kind.CLUSTERING)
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
    _require_author(record, task.issuer)
    result = task.round.result
    assert result is not None
    require(record.digest == result.digest, "wrong_model", record.digest, result.digest)
    _require_by(record, task.deadline)
    if record.kind is Kind.SIGN_OFF:
        require(len(record.details) in (0, 16), "malformed")
        if task.round.clustering:
            task.medoids = result
        else:
            task.model, theta = result, task.terms.theta
            if theta is not None and record.details:
                task.reached = decode_score(record.details) >= theta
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
        _require_author(record, task.issuer)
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
    trained = task.reached or len(task.rounds) >= task.terms.rounds
    if trained:
        result = task.medoids if task.clustering_round else task.model
        if not result or not task.terms.clustering or task.clustering_round:
            finished = Phase.REACHED if task.reached else Phase.EXHAUSTED
            task.phase = finished if result else Phase.NO_MODEL
            return
    base = task.model or task.first_model
    assert base is not None
    inputs: list[dict[int, Record]] = [{} for _ in task.terms.areas]
    task.rounds.append(Round(len(task.rounds) + 1, record, base, trained, inputs))
    task.phase, task.deadline = Phase.FUSING, record.time + task.terms.deadlines.update


def _area(task: Task, record: Record) -> int:
    require(record.area < len(task.terms.areas), "wrong_area", record.area)
    return record.area


def _require_fusing(task: Task, *, clustering: bool) -> None:
    require(task.phase is Phase.FUSING and task.round.clustering == clustering, "wrong_phase")


def _require_server(task: Task, record: Record, position: int) -> None:
    _require_author(record, task.terms.roster[position])
    require(position in task.joined, "not_joined", record.author, task.id)


def _require_author(record: Record, expected: int) -> None:
    require(record.author == expected, "wrong_author", record.author, expected)


def _require_by(record: Record, deadline: int) -> None:
    require(record.time <= deadline, "late", record.time, deadline)


def _require_verdicts(record: Record, inputs: int) -> None:
    count, rest = divmod(len(record.details) - CONTENT.size, VERDICT.size)
    require(count >= 0 and rest == 0, "malformed")
    require(count == inputs, "verdict_count", count, inputs)


_RULES: dict[Kind, Callable[[Task, Record], None]] = {
    Kind.JOIN: _join,
    Kind.CHANNEL: _open_channel,
    Kind.FIRST_MODEL: _submit_first_model,
    Kind.UPDATE: _submit_input,
    Kind.GROUP_MEANS: _submit_input,
    Kind.AREA_MODEL: _submit_area_model,
    Kind.GLOBAL_MODEL: _propose,
    Kind.CLUSTERING: _propose,
    Kind.SIGN_OFF: _review,
    Kind.DISPUTE: _review,
    Kind.TIMEOUT: _time_out,
    Kind.CANCEL: _cancel,
}
