"""What a member agrees to by joining a task, in plain words."""

from collections.abc import Iterator, Sequence

from fedtrail.member.starting import start_line
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.members import Role
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.terms import RULES, SAMPLE_CAP, SCORE_UNIT, TARGET
from fedtrail.roles.positions import Position, readers_of
from fedtrail.support.text import listed

_NAMES_SHOWN = 12


def agreement_lines(ledger: Ledger, task: Task, positions: Sequence[Position]) -> list[str]:
    """The terms, the first model's origin, and the weight and readers of a member's positions."""
    members, own = ledger.members, task.terms.roster[positions[0].index]
    readers = {member for position in positions for member in readers_of(task, position)} - {own}
    names = (members.name(member) for member in sorted(readers) if not members.is_revoked(member))
    areas = [position.area for position in positions if position.role is Role.PARTICIPANT]
    return [
        *_terms_lines(task),
        start_line(ledger, task),
        *(line for area in areas for line in _weight_lines(task, area)),
        f"What you send can be read by: {', '.join(names) or 'nobody else'}.",
    ]


def _weight_lines(task: Task, area: int) -> Iterator[str]:
    terms, policy = task.terms, task.terms.policy
    if policy.rules.get("fusion") != RULES["fusion"]:
        yield "Your weight is set by the fusion rule named above."
        return
    size, areas, name = len(terms.areas[area].participants), len(terms.areas), terms.area_name(area)
    by_samples = policy.within_areas == "samples"
    share: float | None = 1 / areas
    if policy.across_areas == "participants" or areas == 1:
        share = size / len(terms.participants)
        yield (
            "Every sample weighs the same." if by_samples else "Every participant weighs the same."
        )
    elif policy.across_areas == "mean":
        yield "Every area weighs the same, whatever its size."
    else:
        share = 1 - policy.delta if area == TARGET else policy.delta if areas == 2 else None
        yield (
            f"The model is made for {terms.area_name(TARGET)}, which gets {1 - policy.delta:.0%} "
            f"of the weight. The others share δ = {policy.delta:g}, and a nearer one gets more."
        )
    if by_samples:
        whole = "all the samples" if policy.across_areas == "participants" else f"{name}'s samples"
        yield f"Your weight follows your share of {whole}."
    elif share is None:
        yield f"Your update will be at most {policy.delta / size:.1%} of a round's step."
    else:
        yield f"If everyone takes part, your update will be {share / size:.1%} of a round's step."
    if policy.bound is not None:
        yield f"A step over {policy.bound:g} times the median step is cut down to that."
    if policy.caps_samples:
        yield f"A claim of over {SAMPLE_CAP} times the median number of samples counts as that."


def _terms_lines(task: Task) -> list[str]:
    """The terms that a member weighs before it joins."""
    terms, policy, name = task.terms, task.terms.policy, task.members.name
    title = f" {policy.name!r}" if policy.name else ""
    job = f", for the job {policy.job!r}" if policy.job else ""
    theta = "" if terms.theta is None else f", θ = {terms.theta / SCORE_UNIT:g}"
    lines = [
        f"Task {task.id}{title}{job}, issued by {name(task.issuer)}.",
        f"At most {terms.rounds} rounds, {terms.deadlines.update} s an update{theta}.",
        f"Global server: {name(terms.global_server)}. "
        f"Auditors: {listed(list(map(name, policy.auditors)), _NAMES_SHOWN) or 'none'}.",
    ]
    for number, area in enumerate(terms.areas):
        members = listed(list(map(name, area.participants)), _NAMES_SHOWN)
        lines.append(
            f"  {terms.area_name(number)}: server {name(area.server)}; participants {members}"
        )
    if policy.rules != RULES:
        lines.append(f"Rules, which are not the default ones: {policy.rules}")
    if policy.non_negative:
        lines.append(
            f"An update is rejected if it is negative in {listed(policy.non_negative, 3)}."
        )
    if policy.settings:
        lines.append(f"Settings: {policy.settings}")
    if terms.clustering:
        lines.append(f"Participants also send means of groups of {policy.min_group} or more.")
    if policy.within_areas == "samples":
        lines.append("Each participant's number of samples will be public.")
    return lines
