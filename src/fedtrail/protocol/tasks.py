"""The state of a task, and what can be read from it: deadlines, inputs, channels and results."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from fedtrail.protocol.bodies import Channel, Review
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.members import Members
from fedtrail.protocol.records import Record
from fedtrail.protocol.rosters import Roster
from fedtrail.protocol.round_types import CHANNELS, FUSION, RoundType
from fedtrail.protocol.terms import SCORE_UNIT, Terms


class Phase(IntEnum):
    """Where a task stands. The numbers are GlobalFusion.sol's."""

    JOINING = 1
    FUSING = 2
    SIGNING_OFF = 3
    REACHED = 4
    EXHAUSTED = 5
    CANCELLED = 6
    NO_MODEL = 7

    @property
    def label(self) -> str:
        return self.name.lower()


@dataclass
class Round:
    """One round's records."""

    number: int
    opened_by: Record
    base: Record
    type: RoundType
    inputs: list[dict[int, Record]]  # For each area, by participant, in order of arrival.
    sizes: tuple[int, ...]  # For each area: how many participants owe an input.
    away: set[int]  # Those who are listed, but sit this round out.
    area_models: dict[int, Record] = field(default_factory=dict)
    result: Record | None = None  # The global model or the clustering.
    closed_by: Record | None = None
    # Where the terms say `enough`: the inputs of each area's cohorts, and when its list closes.
    in_cohort: Counter[tuple[int, int]] = field(default_factory=Counter)
    in_whole_cohorts: Counter[int] = field(default_factory=Counter)
    grace_ends: dict[int, int] = field(default_factory=dict)

    @property
    def signed_off(self) -> bool:
        return self.closed_by is not None and self.closed_by.kind is Kind.SIGN_OFF

    @property
    def score(self) -> float | None:
        review = self.closed_by and self.closed_by.body
        if isinstance(review, Review) and review.score is not None:
            return review.score / SCORE_UNIT
        return None

    @property
    def outcome(self) -> str:
        """`open`, `signed_off`, or why the round is void."""
        if self.closed_by is None:
            return "open"
        return {
            Kind.SIGN_OFF: "signed_off",
            Kind.DISPUTE: "disputed",
            Kind.TIMEOUT: "timed_out",
            Kind.CANCEL: "cancelled",
            Kind.SUCCEED: "cancelled",
        }.get(self.closed_by.kind, "no_quorum")

    @property
    def input_count(self) -> int:
        return sum(map(len, self.inputs))

    @property
    def fusions(self) -> list[Record]:
        """The servers' records: the areas' in the order of the terms, then the global one."""
        areas = [self.area_models[area] for area in sorted(self.area_models)]
        return [*areas, self.result] if self.result else areas


@dataclass
class Task:
    """A task, as far as the record has come."""

    opening: Record
    terms: Terms
    flaw: str | None  # Terms with a flaw are on the record, but no role serves them.
    members: Members
    roster: Roster
    terms_hash: bytes  # What a member consents to: the opening, or the latest addition.
    deadline: int  # Of joining, of the updates or of the sign-off, by phase.
    phase: Phase = Phase.JOINING
    joined: dict[int, Record] = field(default_factory=dict)  # by position in the roster
    seats: dict[int, int] = field(default_factory=dict)  # participant: area
    channels: dict[tuple[Purpose, int], list[Record]] = field(default_factory=dict)
    first_model: Record | None = None
    results: dict[RoundType, Record] = field(default_factory=dict)  # The last signed off, of each.
    reached: bool = False
    rounds: list[Round] = field(default_factory=list)
    last_index: int = 0

    @property
    def id(self) -> int:
        return self.opening.task

    @property
    def issuer(self) -> int:
        return self.opening.author

    @property
    def ended(self) -> bool:
        return self.phase > Phase.SIGNING_OFF

    @property
    def round(self) -> Round:
        """The current round; there is none while members are joining."""
        return self.rounds[-1]

    @property
    def round_type(self) -> RoundType:
        """The current round's type, or that of the first one."""
        return self.round.type if self.rounds else self.terms.round_types[0]

    @property
    def model(self) -> Record | None:
        """The last global model that was signed off."""
        return self.results.get(FUSION)

    @property
    def result(self) -> Record | None:
        """The last result that was signed off, of whichever type."""
        return next(reversed(self.results.values()), None)

    @property
    def base_digest(self) -> bytes:
        return (self.model or self.opening).digest

    def model_of(self, number: int) -> Record | None:
        """The result of this round if it was signed off, or with 0 the first model."""
        if number == 0:
            return self.first_model
        round_ = self.rounds[number - 1]
        return round_.result if round_.signed_off else None

    def inputs_of(self, round_: Round, area: int | None) -> list[Record]:
        """An area server's inputs, or the global server's, in the order of the terms."""
        if area is not None:
            listed = list(round_.inputs[area].values())
            if model := round_.area_models.get(area):
                # A chain whose clock steps back can take an update after its area's model.
                listed = [record for record in listed if record.index < model.index]
            return sorted(listed, key=lambda record: self.roster.position(record.author))
        if not round_.type.has_area_models:
            return [r for a in range(len(round_.inputs)) for r in self.inputs_of(round_, a)]
        return [round_.area_models[area] for area in sorted(round_.area_models)]

    def missing(self, area: int) -> list[int]:
        """The participants that could still submit in this round."""
        # Flawed terms can list a member in two areas. Its one update then counts for both.
        return [
            member
            for member in self.roster.listed[area]
            if member not in self.round.inputs[self.seats.get(member, area)]
            and member not in self.round.away
            and not self.members.is_revoked(member)
        ]

    def list_closes_at(self, area: int) -> int:
        listed = self.round.inputs[area]
        if listed and len(listed) == self.round.sizes[area]:
            return next(reversed(listed.values())).time
        return self.round.grace_ends.get(area, self.deadline)

    def list_is_closed(self, area: int, now: float) -> bool:
        return now > self.list_closes_at(area) or not self.missing(area)

    def lists_for(self, area: int) -> Sequence[int]:
        """The areas whose lists must have closed before this one's server can fuse."""
        return range(len(self.terms.areas)) if self.terms.together else (area,)

    def can_fuse(self, area: int, now: float) -> bool:
        return all(self.list_is_closed(other, now) for other in self.lists_for(area))

    def settles_at(self, area: int) -> int:
        """When the global server has, or stops waiting for, what this area owes it."""
        if area in self.round.area_models:
            return self.round.area_models[area].time
        if not self.round_type.has_area_models:
            return self.list_closes_at(area)
        return max(map(self.list_closes_at, self.lists_for(area))) + self.terms.deadlines.area_model

    def is_settled(self, area: int, now: float) -> bool:
        if not self.round_type.has_area_models:
            return self.list_is_closed(area, now)
        return area in self.round.area_models or now > self.settles_at(area)

    def times_out_at(self) -> int:
        """The last second in which the current phase can still finish."""
        if self.phase is not Phase.FUSING:
            return self.deadline
        settled = max(map(self.settles_at, range(len(self.terms.areas))))
        return settled + self.terms.deadlines.global_model

    def cancel(self, record: Record) -> None:
        """End the task, and its current round, by this record."""
        if self.rounds:
            self.round.closed_by = record
        self.phase = Phase.CANCELLED

    def readers(self, purpose: Purpose, area: int) -> Sequence[int]:
        """Who the terms let read a channel, revoked or not."""
        terms, auditors = self.terms, self.terms.policy.auditors
        match purpose:
            case Purpose.UPDATES:
                return (terms.areas[area].server, *auditors)
            case Purpose.AREA_MODELS:
                return (terms.global_server, self.issuer, *auditors)
            case Purpose.GLOBAL_MODELS:
                return (self.issuer, *terms.roster, *auditors)
            case Purpose.ROTATION:
                return terms.participants

    def fresh_channel(self, purpose: Purpose, area: int = 0) -> Record | None:
        """The channel to seal to now: the newest, unless a reader's key has changed since."""
        history = self.channels_of(purpose, area)
        return history[-1] if history and not self._stale(history[-1], None) else None

    def channel_of(self, content: Record) -> Record | None:
        """The channel that `content` names, if it was the right one and fresh for its round."""
        opened = self.rounds[content.round - 1].opened_by if content.round else self.opening
        for channel in self.channels_of(CHANNELS[content.kind], content.area):
            if channel.index == content.channel < content.index:
                return None if self._stale(channel, opened.index) else channel
        return None

    def shared_secret(self, round_type: RoundType) -> Record | None:
        """The channel whose private key is the participants' secret, once one of them opens it."""
        purpose = round_type.shared_secret
        return None if purpose is None else next(iter(self.channels_of(purpose, 0)), None)

    def channels_of(self, purpose: Purpose, area: int) -> list[Record]:
        """The channels so far, oldest first. Only updates have one for each area."""
        return self.channels.get((purpose, area if purpose is Purpose.UPDATES else 0), [])

    def _stale(self, channel: Record, at: int | None) -> bool:
        return any(
            member in self.readers(channel.body_as(Channel).purpose, channel.area)
            for index, member in self.members.key_changes
            if channel.index < index and (at is None or index < at)
        )
