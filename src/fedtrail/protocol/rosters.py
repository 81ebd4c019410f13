"""A task's participants as they change: who is listed in each area, and who is away."""

from dataclasses import dataclass, field

from fedtrail.protocol.terms import Terms


@dataclass
class Seat:
    """A participant that has joined, or was added."""

    area: int
    cohort: int  # `enough` counts an input only once its whole cohort is in.
    cohort_size: int
    changes: int = 0  # How often it has been taken or given up.


@dataclass
class Roster:
    """The participants from the next round on. A round keeps those that it opened with."""

    terms: Terms
    listed: list[list[int]]  # For each area: those of the terms, then those who were added.
    sizes: list[int]  # For each area: how many of them owe an input.
    seats: dict[int, Seat] = field(default_factory=dict)
    away: set[int] = field(default_factory=set)  # Those who left, or have yet to consent.
    added: dict[int, int] = field(default_factory=dict)  # Their positions, after the terms' own.

    @staticmethod
    def of(terms: Terms) -> "Roster":
        listed = [list(area.participants) for area in terms.areas]
        return Roster(terms, listed, list(map(len, listed)))

    def position(self, participant: int) -> int:
        """Its place in the order of inputs and verdicts."""
        return self.added.get(participant) or self.terms.positions[participant][-1]

    def is_present(self, member: int) -> bool:
        return member in self.seats and member not in self.away

    def seat(self, member: int, area: int, place: int) -> Seat:
        """An area is cut in order into cohorts. The rest join the last, and newcomers a new one."""
        size, first = self.terms.cohort, len(self.terms.areas[area].participants)
        last = max(first // size, 1) - 1
        cohort = min(place // size, last) if place < first else last + 1 + (place - first) // size
        self.seats[member] = Seat(area, cohort, first - last * size if cohort == last else size)
        return self.seats[member]

    def add(self, member: int, area: int) -> None:
        """List a newcomer, which is away until it joins."""
        self.seat(member, area, len(self.listed[area]))
        self.listed[area].append(member)
        self.added[member] = len(self.terms.roster) + len(self.added)
        self.away.add(member)

    def set_away(self, member: int, away: bool) -> None:
        seat = self.seats[member]
        (self.away.add if away else self.away.discard)(member)
        self.sizes[seat.area] += -1 if away else 1
        seat.changes += 1
