"""What a server records about each of its inputs."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from fedtrail.errors import FedtrailError

if TYPE_CHECKING:
    from fedtrail.protocol.records import Statement


class Reason(IntEnum):
    """Why an input was, or was not, used. Only `UNAVAILABLE` rests on the server's word."""

    ACCEPTED = 0
    BOUNDED = 1
    UNAVAILABLE = 2
    EMPTY = 3
    OVERSIZED = 4
    WRONG_CHANNEL = 5
    UNREADABLE = 6
    WRONG_DIGEST = 7
    WRONG_LAYOUT = 8
    NON_FINITE = 9
    UNCHANGED = 10
    SMALL_GROUP = 11
    NEGATIVE = 12
    UNKNOWN = 255  # Stands for any other code, and is never right.

    @classmethod
    def _missing_(cls, value: object) -> "Reason":
        return cls.UNKNOWN

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def accepted(self) -> bool:
        return self <= Reason.BOUNDED


class Rejected(FedtrailError):
    """Content cannot be used, for a reason that goes on the record."""

    def __init__(self, reason: Reason, record: "Statement", tensor: str | None = None) -> None:
        self.reason, self.tensor = reason, tensor
        cause = with_tensor(reason, tensor)
        super().__init__(
            f"the {record.kind.label} by member {record.author} cannot be used ({cause})"
        )


def with_tensor(reason: Reason, tensor: str | None) -> str:
    """A reason in words, with the tensor at fault if there is one."""
    return reason.label if tensor is None else f"{reason.label}, in the tensor {tensor[:200]!r}"


@dataclass(frozen=True, slots=True)
class Verdict:
    """The fate of the input at index `record`. `weight` multiplies its step from the base."""

    record: int
    reason: Reason
    weight: float = 0.0
    capped: bool = False  # Its claim of samples was cut down.
    tensor: int = 0  # The base's tensor at fault, counted from 1 in order of name; 0 for none.

    @property
    def label(self) -> str:
        if not self.capped:
            return self.reason.label
        return "capped" if self.reason is Reason.ACCEPTED else f"{self.reason.label} and capped"

    def tensor_in(self, names: Iterable[str]) -> str | None:
        """The name of the tensor at fault, given those of the base."""
        return dict(enumerate(sorted(names), 1)).get(self.tensor) if self.tensor else None
