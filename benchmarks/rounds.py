"""A round with no training, on fedtrail and on both of Flower's runtimes."""

import statistics
from itertools import pairwise

from benchmarks import flower
from benchmarks.bench import say
from benchmarks.page import duration, ratio
from benchmarks.tasks import noise_plan, require_clean
from fedtrail.simulation.deployment import throwaway_consortium
from fedtrail.simulation.plan import start_simulation
from fedtrail.simulation.processes import run_in_processes

PARTICIPANTS = 4


def rounds(bench):
    yield "Parameters", "Runtime", "Rounds timed", "A round", "Against fedtrail"
    sizes = bench.pick([(19_000, 42), (10_000_000, 7)], [(19_000, 4)])
    for parameters, count in sizes:
        runtimes = [("fedtrail", _fedtrail_rounds, count)]
        if bench.peers:
            runtimes += [
                (f"Flower {flower.VERSION}, legacy gRPC", flower.legacy_rounds, count),
                # Its rounds are long, and the quiet of a machine is short.
                (f"Flower {flower.VERSION}, SuperLink", flower.superlink_rounds, bench.pick(4, 3)),
            ]
        ours = None
        for name, run, total in runtimes:
            say(f"{total} rounds of {parameters:,} parameters on {name}")
            run(parameters, PARTICIPANTS, total, marks := bench.folder() / "marks")
            lengths = steady_rounds(list(map(float, marks.read_text().split())), PARTICIPANTS)
            seconds = statistics.median(lengths)
            ours = ours or seconds
            yield f"{parameters:,}", name, len(lengths), duration(seconds), ratio(seconds, ours)


def steady_rounds(marks, participants):
    """The seconds from one round's first training to the next one's, less the round of start-up."""
    starts = sorted(marks)[::participants]
    return [later - earlier for earlier, later in pairwise(starts[1:])]


def _fedtrail_rounds(parameters, participants, count, marks):
    with throwaway_consortium() as consortium:
        simulation = start_simulation(
            consortium, noise_plan(parameters, participants, count, marks=marks)
        )
        run_in_processes(consortium, simulation)
        require_clean(simulation.task)
