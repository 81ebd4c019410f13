"""Tasks whose participants only add noise, so that all the time is the platform's."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.flower_app.noise import add_noise, zeros
from benchmarks.measuring import require
from fedtrail.audit.bundle import write_bundle
from fedtrail.member.keystore import save_key
from fedtrail.protocol.verdicts import Reason
from fedtrail.simulation.plan import Plan


@dataclass(frozen=True)
class Noise:
    """The `Trainer` of a participant."""

    marks: Path | None = None

    def train(self, base, seed):
        return dict(zip(base, add_noise(base.values(), seed, self.marks), strict=True)), None


class NoiseCode:
    """The same, for `--code`."""

    clusters = False

    def plan(self, data, settings):
        return settings

    def first_model(self, settings, seed):
        return first_model(settings["parameters"])

    def work(self, data, settings, device):
        return Noise()


job = NoiseCode()


def first_model(parameters):
    return {f"layer{number}": layer for number, layer in enumerate(zeros(parameters))}


def noise_plan(parameters, participants, rounds, areas=1, marks=None):
    """A task under the default terms: sealed, screened and bounded."""
    works = {f"area{number}": [Noise(marks)] * (participants // areas) for number in range(areas)}
    return Plan(first_model=first_model(parameters), areas=works, rounds=rounds)


def require_clean(task):
    """Refuse to time a task that skipped work by rejecting an update or voiding a round."""
    fusions = [fusion for round_ in task.rounds for fusion in round_.area_models.values()]
    accepted = sum(v.reason is Reason.ACCEPTED for fusion in fusions for v in fusion.verdicts)
    expected = task.terms.rounds * len(task.terms.participants)
    require(accepted == expected, f"{accepted} of {expected} updates were accepted")
    require(all(round_.signed_off for round_ in task.rounds), "a round was not signed off")


def write_evidence(simulation, folder):
    """Write what an auditor needs of a task, laid out as in a run folder."""
    auditor = simulation.auditor
    write_bundle(
        folder / "run.car", auditor.ledger, [simulation.task.opening], auditor.reader.fetch
    )
    (folder / "checkpoint.txt").write_text(str(auditor.ledger.checkpoint))
    save_key(folder / "keys/auditor.key", auditor.key, password="")
    return folder


def evidence_options(folder):
    return "--trust", folder / "checkpoint.txt", "--key", folder / "keys/auditor.key"
