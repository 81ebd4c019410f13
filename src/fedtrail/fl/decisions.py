"""What a participant sends in a round, and what a server must record for its inputs."""

from fedtrail.fl.rounds import clustering, fusion
from fedtrail.fl.rounds.inputs import Decision, Inputs, Open
from fedtrail.fl.rules.registry import rules_of
from fedtrail.fl.training.seeding import seed_for
from fedtrail.fl.training.trainer import Trainer
from fedtrail.protocol.round_types import CLUSTERING, FUSION
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.tensors import Tensors

_CONTRIBUTE = {FUSION: fusion.contribute, CLUSTERING: clustering.contribute}
_DECIDE = {FUSION: fusion.decide, CLUSTERING: clustering.decide}


def contribute(
    task: Task, member: int, trainer: Trainer, base: Tensors, secret: bytes
) -> tuple[Tensors, int]:
    """A participant's input for the current round, and the count of samples that it declares."""
    policy = task.terms.policy
    seed = seed_for(policy.seed, task.round.number, task.roster.position(member))
    return _CONTRIBUTE[task.round.type](trainer, policy, base, seed, secret)


def decide(
    task: Task, round_: Round, area: int | None, base: Tensors, open_input: Open, threads: int = 1
) -> Decision:
    """What a server must record. Servers, the issuer and the audit all call this.

    Args:
        area: The area whose server decides, or None for the global server.
        base: The round's base model. A round that does not train needs none.
        open_input: Gives an input's content, or raises `Rejected` if it is not what was signed.
        threads: How many inputs to open at once. It changes no result.

    Raises:
        UnknownRules: The task's rules are not installed.
    """
    inputs = Inputs(task.inputs_of(round_, area), open_input, threads)
    return _DECIDE[round_.type](task, round_, area, base, inputs, rules_of(task.terms.policy.rules))
