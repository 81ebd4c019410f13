"""The participant: works on its own data, and sends its input to each round."""

import logging
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fedtrail.errors import FedtrailError
from fedtrail.fl.decisions import contribute
from fedtrail.fl.training.trainer import Trainer
from fedtrail.protocol.records import Statement
from fedtrail.protocol.round_types import CLUSTERING, RoundType
from fedtrail.protocol.tasks import Phase, Task
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.v1.details import encode_numbers
from fedtrail.roles.actor import Actor


@dataclass
class Participant:
    """One participant, with its code and data."""

    actor: Actor
    trainer: Trainer
    _unsent: tuple[Statement, Tensors, int] | None = None  # Spares a retry the training.

    def step(self, task: Task) -> bool:
        """Do the next thing owed to the task, if there is one."""
        actor, round_type = self.actor, task.round_type
        if task.phase is not Phase.FUSING or (me := actor.member.id) not in task.seats:
            return False
        if me in task.round.inputs[task.seats[me]] or actor.chain.now() > task.deadline:
            return False
        if round_type.shared_secret and not task.shared_secret(round_type):
            return self._is_turn(task) and actor.refresh_channel(task, round_type.shared_secret)
        if not task.fresh_channel(round_type.input_channel, task.seats[me]):
            return False
        self._submit(task, actor.in_round(round_type.input_kind, task, area=task.seats[me]))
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
            base, secret = actor.reader.tensors(round_.base), self._secret(task, round_.type)
            self._unsent = (
                statement,
                *contribute(task, statement.author, self.trainer, base, secret),
            )
            actor.chain.refresh()  # Training takes long: the round or its readers may have changed.
        is_open = task.round is round_ and task.phase is Phase.FUSING
        if not is_open or actor.chain.now() > task.deadline:
            actor.report(statement, "finished training after the deadline", logging.WARNING)
        elif channel := task.fresh_channel(round_.type.input_channel, statement.area):
            _, content, samples = self._unsent
            statement = replace(statement, details=encode_numbers(min(max(samples, 0), 2**32 - 1)))
            sealed = actor.seal_tensors(statement, content, channel)
            actor.post(sealed, f"sent its {statement.kind.label}")
            self._unsent = None

    def _is_turn(self, task: Task) -> bool:
        """The contract takes the first secret. Taking turns spares the others a refused one."""
        turn = task.terms.participants.index(self.actor.member.id)
        pause = min(5.0, task.terms.deadlines.update / 2 / len(task.terms.participants))
        return self.actor.chain.now() >= task.round.opened_by.time + turn * pause

    def _secret(self, task: Task, round_type: RoundType) -> bytes:
        channel = task.shared_secret(round_type)
        return self.actor.reader.channel_key(channel).private_bytes_raw() if channel else b""
