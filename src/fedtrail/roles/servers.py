"""The area server and the global server: each screens its inputs, fuses them and says how."""

import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import repeat, takewhile

from fedtrail.errors import Unavailable
from fedtrail.fl.decisions import decide
from fedtrail.fl.review import public_reason
from fedtrail.fl.rounds.inputs import Decision
from fedtrail.ipfs.kubo import IDLE_TIMEOUT
from fedtrail.ipfs.pinning import prefetching
from fedtrail.protocol.bodies import Fusion
from fedtrail.protocol.envelopes import keyring_size
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.members import Role
from fedtrail.protocol.records import Record
from fedtrail.protocol.round_types import CHANNELS
from fedtrail.protocol.tasks import Phase, Task
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.verdicts import Reason, Rejected
from fedtrail.roles.actor import Actor
from fedtrail.roles.positions import positions_of
from fedtrail.support.retry import retry

FETCH_THREADS = 8
_LEAST_IDLE_TIMEOUT = 1.0


@dataclass
class AreaServer:
    """Serves every area of a task that its member has joined as server."""

    actor: Actor

    def step(self, task: Task) -> bool:
        """Do the next thing owed to the task, if there is one."""
        return any(
            self._serve(task, position.area)
            for position in positions_of(task, self.actor.member.id)
            if position.role is Role.AREA_SERVER and position.index in task.joined
        )

    def _serve(self, task: Task, area: int) -> bool:
        if task.ended or not task.round_type.has_area_models:
            return False
        if self.actor.refresh_channel(task, Purpose.UPDATES, area):
            return True
        if task.phase is not Phase.FUSING or area in task.round.area_models:
            return False
        if not task.can_fuse(area, self.actor.chain.now()):
            self.actor.base(task)  # Read while the participants train, not after.
            return False
        return _fuse(self.actor, task, area, task.settles_at(area), decide)


@dataclass
class GlobalServer:
    """Makes each round's result: it fuses the area models, or finds the medoids."""

    actor: Actor
    rule: Callable[..., Decision] = decide  # `demo --cheat` puts a liar here.
    _relayed: Record | None = None

    def step(self, task: Task) -> bool:
        """Do the next thing owed to the task, if there is one."""
        if task.ended or task.terms.global_server != self.actor.member.id or 0 not in task.joined:
            return False
        if self.actor.refresh_channel(task, Purpose.AREA_MODELS):
            return True
        self._relay_secret(task)
        now, areas = self.actor.chain.now(), range(len(task.terms.areas))
        ready = task.phase is Phase.FUSING and all(task.is_settled(area, now) for area in areas)
        return ready and _fuse(self.actor, task, None, task.times_out_at(), self.rule)

    def _relay_secret(self, task: Task) -> None:
        """Hold the participants' sealed secret: their nodes may reach this one, and no other."""
        largest = keyring_size(len(task.terms.participants))
        channel = task.shared_secret(task.round_type)
        if channel and channel is not self._relayed and channel.size <= largest:
            with suppress(Unavailable):
                self.actor.kubo.keep(channel.cid, channel.size, _LEAST_IDLE_TIMEOUT)
                self._relayed = channel


def _fuse(
    actor: Actor, task: Task, area: int | None, deadline: int, rule: Callable[..., Decision]
) -> bool:
    round_ = task.round
    kind = round_.type.result_kind if area is None else Kind.AREA_MODEL
    if (left := deadline - actor.chain.now()) < 0 or not task.fresh_channel(CHANNELS[kind]):
        return False
    base, listed = actor.base_to_judge_by(task), round_.input_count if task.terms.together else 0
    # Half of the time left goes to waiting for content, and the rest is kept for the work.
    give_up = time.monotonic() + left / 2
    actor.fetch_until = give_up + left / 4  # One slow transfer must not cost the others the round.
    readable = [r for r in task.inputs_of(round_, area) if not public_reason(actor.ledger, r)]
    try:
        with prefetching(actor.kubo, readable):
            open_input = partial(_open, actor, give_up=give_up)
            decision = rule(task, round_, area, base, open_input, FETCH_THREADS)
    finally:
        actor.idle_timeout, actor.fetch_until = IDLE_TIMEOUT, math.inf
    actor.chain.refresh()  # A reader may have been revoked meanwhile.
    channel = task.fresh_channel(CHANNELS[kind])
    if task.round is not round_ or not channel:
        return True
    body, model = Fusion(0, 0, tuple(decision.verdicts), listed), None
    statement = actor.in_round(kind, task, area=area or 0, body=body)
    if decision.result is not None:
        statement, model = actor.seal_tensors(statement, decision.result, channel, base)
    record = actor.send(statement)
    if kind is Kind.GLOBAL_MODEL and model:
        actor.reader.hold(record, model)
    counts = Counter(verdict.label for verdict in decision.verdicts)
    inputs = ", ".join(f"{count} {reason}" for reason, count in counts.items()) or "no inputs"
    outcome = f"sent the {kind.label}" if record.cid else "lacked a quorum or the target"
    actor.report(record, f"{outcome} ({inputs})")
    return True


def _open(actor: Actor, record: Record, give_up: float) -> Tensors:
    """An input's tensors. It is rejected if no node has served it by `give_up`."""

    def read() -> Tensors:
        actor.idle_timeout = min(IDLE_TIMEOUT, max(_LEAST_IDLE_TIMEOUT, give_up - time.monotonic()))
        return actor.reader.tensors(record)

    pauses = takewhile(lambda pause: time.monotonic() + pause < give_up, repeat(0.5))
    try:
        return retry(read, Unavailable, pauses)
    except Unavailable:
        raise Rejected(Reason.UNAVAILABLE, record) from None
