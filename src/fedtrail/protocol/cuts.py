"""Saying when the bound has cut half or more of a fusion's inputs.

The bound follows the median step. Where half of the steps are cut, the record cannot show whether
those were too long or the others too short, so both sides are named.
"""

from fedtrail.protocol.records import Record
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.verdicts import Reason
from fedtrail.support.text import listed

_NAMES_SHOWN = 12


def mostly_cut(task: Task, round_: Round, fusion: Record) -> str | None:
    """The long and the short steps of an area model or a global model, if half or more are cut."""
    area = None if fusion is round_.result else fusion.area
    long, short = list[str](), list[str]()
    for record, verdict in zip(task.inputs_of(round_, area), fusion.verdicts, strict=True):
        if verdict.reason.accepted:
            member, place = task.members.name(record.author), task.terms.area_name(record.area)
            side = long if verdict.reason is Reason.BOUNDED else short
            side.append(place if area is None else member)
    if not long or len(long) < len(short):
        return None
    where = "across areas" if area is None else f"in {task.terms.area_name(area)}"
    return (
        f"half or more of the steps {where} were cut: the long ones of "
        f"{listed(long, _NAMES_SHOWN)}, to fit the short ones of {listed(short, _NAMES_SHOWN)}"
    )


def cuts_in(task: Task, round_: Round) -> list[str]:
    """`mostly_cut`, for each of a round's fusions that it applies to."""
    return list(filter(None, (mostly_cut(task, round_, fusion) for fusion in round_.fusions)))
