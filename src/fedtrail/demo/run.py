"""The demo: both jobs on simulated traffic, and a global server that cheats if asked to."""

import logging
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from fedtrail.audit import Audit
from fedtrail.clustering import job as clustering
from fedtrail.detection import job as detection
from fedtrail.fl.decisions import decide
from fedtrail.fl.rounds.inputs import Decision, Open
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.terms import Policy, weighting
from fedtrail.simulation.folders import reserved
from fedtrail.simulation.plan import Simulation
from fedtrail.support.executors import local_executor
from fedtrail.trajectories.simulation import RunSetup
from fedtrail.trajectories.traffic import DEMO_ROUTES, demo_areas

CHEATED_ROUND = 2
_LEAD = "The traffic is simulated. The chain, IPFS, the training and the audit are real."
_FOR_A_TARGET = Policy(job="detection", **weighting(target=True))
_DETECTION = RunSetup(participants=3, rounds=5, policy=_FOR_A_TARGET, lead=_LEAD)
_CLUSTERING = replace(_DETECTION, rounds=3, policy=Policy(job="clustering", k=DEMO_ROUTES))

log = logging.getLogger(__name__)


def run_demo(out: Path, *, cheat: bool = False) -> dict[str, Audit]:
    """Write `out/detection` and `out/clustering`, and return their audits."""
    with reserved(out) as folder:
        areas, participants = demo_areas(), _DETECTION.participants
        log.info("Three areas (%s) with %d participants each.", ", ".join(areas), participants)
        log.info(_LEAD)
        log.info("Detecting anomalous driving")
        setup = replace(_DETECTION, alter_roles=_corrupt) if cheat else _DETECTION
        with local_executor(len(areas) * participants) as executor:
            setup = replace(setup, executor=executor)
            detected = detection.simulate(areas, setup, folder / "detection")
        log.info("Clustering routes")
        clustered = clustering.simulate(areas, _CLUSTERING, folder / "clustering")
    return {"detection": detected, "clustering": clustered}


def _corrupt(simulation: Simulation) -> None:
    simulation.global_server.rule = _favour_the_others


def _favour_the_others(
    task: Task, round_: Round, area: int | None, base: Tensors, open_input: Open, threads: int
) -> Decision:
    """In one round, record the right weights, but fuse as if the target hardly counted."""
    honest = decide(task, round_, area, base, open_input, threads)
    if round_.number != CHEATED_ROUND:
        return honest
    terms = replace(task.terms, policy=structs.replace(task.terms.policy, delta=0.9))
    skewed = decide(replace(task, terms=terms), round_, area, base, open_input, threads)
    return Decision(honest.verdicts, skewed.result)
