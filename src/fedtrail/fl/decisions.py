"""What a server must record for its inputs. Servers, the issuer and the audit all call `decide`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from fedtrail.fl import fusion, screening
from fedtrail.fl.medoids import medoids_v1
from fedtrail.protocol.records import Record
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.terms import TARGET, Policy, quorum
from fedtrail.protocol.verdicts import Reason, Rejected, Verdict

T = TypeVar("T")
Open = Callable[[Record], Tensors]
"""Gives a record's content, or raises `Rejected`."""


@dataclass(frozen=True)
class Decision:
    """A verdict for every input, and the result; None if the quorum or the target is lacking."""

    verdicts: list[Verdict]
    result: Tensors | None


def decide(
    task: Task, round_: Round, area: int | None, base: Tensors, open_input: Open, threads: int = 1
) -> Decision:
    """An area's fusion or, with no area, the global fusion or the clustering."""
    inputs, policy = task.inputs_of(round_, area), task.terms.policy
    if round_.clustering:
        return _cluster(task, _Inputs(inputs, open_input, threads))
    names = fusion.fused_names(base)
    lengths: _Inputs[float] = _Inputs(inputs, open_input, threads)
    lengths.screen(lambda record, model: screening.screen_model(record, model, base, names))
    accepted = list(lengths.accepted)
    if area is None:
        enough = len(accepted) >= quorum(policy.global_quorum, len(task.terms.areas))
        enough = enough and accepted[0].area == TARGET
    else:
        enough = len(accepted) >= task.terms.area_quorum(area)
    if not enough:
        return Decision(lengths.verdicts({}), None)
    scales = fusion.bounding_scales(list(lengths.accepted.values()), policy.bound)
    if area is None and policy.across_areas == "distance":
        models = zip(lengths.contents(), scales, strict=True)
        target = next(models)
        distances = [fusion.distance(base, names, *other, target) for other in models]
        shares = fusion.distance_shares(distances, policy.delta)
    else:
        shares = fusion.proportional_shares([_count(r, area, policy) for r in accepted])
    weights = [share * scale for share, scale in zip(shares, scales, strict=True)]
    used = {
        record: Verdict(record.index, Reason.BOUNDED if scale < 1 else Reason.ACCEPTED, weight)
        for record, scale, weight in zip(accepted, scales, weights, strict=True)
    }
    return Decision(
        lengths.verdicts(used), fusion.combine(base, names, lengths.contents(), weights)
    )


def _count(record: Record, area: int | None, policy: Policy) -> int:
    by_samples = area is not None and policy.within_areas == "samples"
    return max(1, int.from_bytes(record.details[12:16])) if by_samples else 1


def _cluster(task: Task, inputs: "_Inputs[int]") -> Decision:
    policy, size = task.terms.policy, len(task.terms.participants)
    inputs.screen(lambda r, content: screening.screen_means(r, content, policy.min_group, size))
    # The most common width wins, and of equally common ones the first in the terms.
    for width, _ in Counter(inputs.accepted.values()).most_common(1):
        for record in [r for r, found in inputs.accepted.items() if found != width]:
            inputs.reject(record, Reason.WRONG_LAYOUT)
    contents = list(inputs.contents())
    counts = [int(content["sizes"].sum()) for content in contents]
    if len(contents) < quorum(policy.area_quorum, size) or not any(counts):
        return Decision(inputs.verdicts({}), None)
    means, sizes = (np.concatenate([c[name] for c in contents]) for name in ("means", "sizes"))
    used = {
        record: Verdict(record.index, Reason.ACCEPTED, share)
        for record, share in zip(inputs.accepted, fusion.proportional_shares(counts), strict=True)
    }
    chosen = medoids_v1(means, sizes, policy.k, policy.seed)
    return Decision(inputs.verdicts(used), {"medoids": means[chosen]})


class _Inputs(Generic[T]):
    """A server's inputs, in the order of the terms, with what screening measured of each."""

    def __init__(self, records: Sequence[Record], open_input: Open, threads: int) -> None:
        self.accepted: dict[Record, T] = {}
        self._records, self._open, self._threads = records, open_input, threads
        self._rejected: dict[Record, Reason] = {}
        self._kept: dict[Record, Tensors] = {}

    def screen(self, check: Callable[[Record, Tensors], T]) -> None:
        largest = max((record.size for record in self._records), default=0)
        room = fusion.HELD_BYTES // max(largest, 1)
        # If they do not all fit, each is opened again when needed, so memory stays bounded.
        keep = len(self._records) <= room

        def measure(record: Record) -> T | Rejected:
            try:
                content = self._open(record)
                value = check(record, content)
            except Rejected as rejection:
                return rejection.with_traceback(None)  # The frames hold the content.
            if keep:
                self._kept[record] = content
            return value

        if (threads := min(self._threads, room, len(self._records))) > 1:
            with ThreadPoolExecutor(threads) as pool:
                results = list(pool.map(measure, self._records))
        else:
            results = list(map(measure, self._records))
        for record, result in zip(self._records, results, strict=True):
            if isinstance(result, Rejected):
                self.reject(record, result.reason)
            else:
                self.accepted[record] = result

    def reject(self, record: Record, reason: Reason) -> None:
        self.accepted.pop(record, None)
        self._rejected[record] = reason

    def contents(self) -> Iterator[Tensors]:
        for record in self.accepted:
            yield self._kept[record] if record in self._kept else self._open(record)

    def verdicts(self, used: dict[Record, Verdict]) -> list[Verdict]:
        return [
            used.get(record) or Verdict(record.index, self._rejected.get(record, Reason.ACCEPTED))
            for record in self._records
        ]
