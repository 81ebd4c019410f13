"""A server's inputs as it screens them, and the decision that it comes to."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from fedtrail.fl.rules import fusion_v1
from fedtrail.protocol.records import Record
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.verdicts import Reason, Rejected, Verdict

T = TypeVar("T")
Open = Callable[[Record], Tensors]
"""Gives a record's content, or raises `Rejected`."""


@dataclass(frozen=True)
class Decision:
    """A verdict for every input, and the result; None if the quorum or the target is lacking."""

    verdicts: list[Verdict]
    result: Tensors | None
    tensors_at_fault: Mapping[int, str] = field(default_factory=dict)  # By the input's index.


class Inputs:
    """A server's inputs, in the order of the terms."""

    def __init__(self, records: Sequence[Record], open_input: Open, threads: int) -> None:
        self.rejected: dict[Record, Rejected] = {}
        self._records, self._open, self._threads = records, open_input, threads
        self._kept: dict[Record, Tensors] = {}

    def screen(self, check: Callable[[Record, Tensors], T]) -> dict[Record, T]:
        """Open and check each input. Returns what `check` measured of those that it accepts."""
        largest = max((record.size for record in self._records), default=0)
        fitting = fusion_v1.HELD_BYTES // max(largest, 1)
        # If they do not all fit, each is opened again when needed, so memory stays bounded.
        keep = len(self._records) <= fitting

        def measure(record: Record) -> T | Rejected:
            try:
                content = self._open(record)
                value = check(record, content)
            except Rejected as rejection:
                return Rejected(rejection.reason, record, rejection.tensor)  # It holds no frames.
            if keep:
                self._kept[record] = content
            return value

        if (threads := min(self._threads, fitting, len(self._records))) > 1:
            with ThreadPoolExecutor(threads) as pool:
                results = dict(zip(self._records, pool.map(measure, self._records), strict=True))
        else:
            results = {record: measure(record) for record in self._records}
        self.rejected |= {r: found for r, found in results.items() if isinstance(found, Rejected)}
        return {r: found for r, found in results.items() if not isinstance(found, Rejected)}

    def read(self, record: Record) -> Tensors:
        return self._kept[record] if record in self._kept else self._open(record)

    def decision(
        self, used: Mapping[Record, Verdict], result: Tensors | None, base: Tensors
    ) -> Decision:
        """Give each input its verdict: the one in `used`, or else what screening said."""
        at_fault = {
            r.index: why.tensor for r, why in self.rejected.items() if why.tensor is not None
        }
        numbers = {name: number for number, name in enumerate(sorted(base) if at_fault else (), 1)}
        verdicts = {record: Verdict(record.index, Reason.ACCEPTED) for record in self._records}
        for record, rejection in self.rejected.items():
            number = numbers.get(at_fault[record.index], 0) if record.index in at_fault else 0
            verdicts[record] = Verdict(record.index, rejection.reason, tensor=number)
        return Decision(list({**verdicts, **used}.values()), result, at_fault)
