"""The participant: works on its own data, and sends its input to each round."""

import logging
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fedtrail.errors import FedtrailError
from fedtrail.fl.decisions import contribute
from fedtrail.fl.training.trainer import Trainer
from fedtrail.protocol.bodies import Input
from fedtrail.protocol.records import Statement
from fedtrail.protocol.round_types import CLUSTERING, RoundType
from fedtrail.protocol.tasks import Phase, Task
from fedtrail.protocol.tensors import Tensors, first_difference, layout_of
from fedtrail.protocol.verdicts import with_tensor
from fedtrail.roles.actor import Actor


@dataclass
class Participant:
    """One participant, with its code and data."""

    actor: Actor
    trainer: Trainer
    _unsent: tuple[Statement, Tensors, int] | None = None  # Spares a retry the training.
    _told: tuple[int, int] = (0, 0)  # The last task and round whose verdict it has looked at.

    def step(self, task: Task) -> bool:
        """Do the next thing owed to the task, if there is one."""
        actor, round_type = self.actor, task.round_type
        if not task.rounds or (me := actor.member.id) not in task.seats:
            return False
        self._tell_of_rejection(task)
        area, round_ = task.seats[me], task.round
        if task.phase is not Phase.FUSING or me in round_.away or me in round_.inputs[area]:
            return False
        if actor.chain.now() > task.list_closes_at(area):
            return False
        if round_type.shared_secret and not task.shared_secret(round_type):
            return self._is_turn(task) and actor.refresh_channel(task, round_type.shared_secret)
        if not task.fresh_channel(round_type.input_channel, area):
            return False
        self._submit(task, actor.in_round(round_type.input_kind, task, area=area))
        return True

    def labels(self, task: Task) -> NDArray[np.int64]:
        """The cluster of each of this member's own items, once the medoids are signed off."""
        if task.model is None or CLUSTERING not in task.results:
            raise FedtrailError(f"Task {task.id} has no clustering that was signed off.")
        read = self.actor.reader.tensors
        medoids = read(task.results[CLUSTERING])["medoids"]
        return self.trainer.label(read(task.model), self._secret(task, CLUSTERING), medoids)

    def _submit(self, task: Task, statement: Statement) -> None:
        actor, round_ = self.actor, task.round
        if self._unsent is None or self._unsent[0] != statement:
            base, secret = actor.base(task), self._secret(task, round_.type)
            self._unsent = (
                statement,
                *contribute(task, statement.author, self.trainer, base, secret),
            )
            actor.chain.refresh()  # Training takes long: the round or its readers may have changed.
        is_open = task.round is round_ and task.phase is Phase.FUSING
        if not is_open or actor.chain.now() > task.list_closes_at(statement.area):
            actor.report(statement, "finished training after the deadline", logging.WARNING)
        elif channel := task.fresh_channel(round_.type.input_channel, statement.area):
            _, content, samples = self._unsent
            statement = replace(statement, body=Input(0, 0, min(max(samples, 0), 2**32 - 1)))
            base = actor.base_to_judge_by(task)
            if base and (odd := first_difference(layout_of(content), layout_of(base))):
                why = "{!r} is {} in its update, and {} in the base".format(*odd)
                actor.report(statement, f"will be rejected: {why}", logging.WARNING)
            sealed, _ = actor.seal_tensors(statement, content, channel, base)
            actor.post(sealed, f"sent its {statement.kind.label}")
            self._unsent = None

    def _tell_of_rejection(self, task: Task) -> None:
        """Tell the member why its last input was rejected, and which tensor was at fault."""
        actor, area = self.actor, task.seats[self.actor.member.id]
        for round_ in task.rounds[-2:]:
            fusion = round_.area_models.get(area) if round_.type.has_area_models else round_.result
            own = round_.inputs[area].get(actor.member.id)
            if own and fusion and (task.id, round_.number) > self._told:
                self._told = task.id, round_.number
                for verdict in fusion.verdicts:
                    if verdict.record == own.index and not verdict.reason.accepted:
                        tensor = verdict.tensor_in(actor.base(task) if verdict.tensor else ())
                        why = f"had its {own.kind.label} rejected"
                        why += f" ({with_tensor(verdict.reason, tensor)})"
                        actor.report(own, why, logging.DEBUG if actor.quiet else logging.WARNING)

    def _is_turn(self, task: Task) -> bool:
        """The contract takes the first secret. Taking turns spares the others a refused one."""
        turn = task.terms.participants.index(self.actor.member.id)
        pause = min(5.0, task.terms.deadlines.update / 2 / len(task.terms.participants))
        return self.actor.chain.now() >= task.round.opened_by.time + turn * pause

    def _secret(self, task: Task, round_type: RoundType) -> bytes:
        channel = task.shared_secret(round_type)
        return self.actor.reader.channel_key(channel).private_bytes_raw() if channel else b""
