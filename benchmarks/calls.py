"""The Python interface, each call on a small and a large input, in a process of its own.

The times leave out the imports, and the peaks include them.
"""

import sys

import numpy as np

import fedtrail
from benchmarks.bench import say
from benchmarks.measuring import apart, command, require, timed
from benchmarks.traffic import rows_in, write_areas


def api(bench):
    yield "Call", "Input", "Time", "Peak memory"
    for width in bench.pick((100, 2000), (10,)):
        given, out = f"{width * width:,} parameters, 4 participants, 2 rounds", bench.folder()
        yield "`simulate`", given, *bench.attempt(apart, _simulate, width, out)
        yield "`audit.audit`", "that run", *bench.attempt(apart, _audit, out)
    for points in bench.pick((1000, 1_000_000), (200,)):
        given = f"{points:,} points, 16 dimensions, K = 29"
        yield "`clustering.KMedoids.fit`", given, *bench.attempt(apart, _kmedoids, points)
    for copies in bench.pick((1, 10), (1,)):
        file = next(iter(write_areas(bench.folder(), copies, every=bench.pick(2, 8)).values()))
        for name in "trajectories.read", "detection.detect", "clustering.cluster":
            given = f"{rows_in(file):,} synthetic rows"
            yield f"`{name}`", given, *bench.attempt(apart, _on_file, name, file)


def kmedoids(bench):
    """The table that kmedoids_speed.py prints."""
    if bench.quick or not bench.peers:
        say("Left out: it has one size, and it is all a comparison with FasterPAM.")
        return
    header, _, *rows = command(
        sys.executable, "-m", "benchmarks.kmedoids_speed"
    ).result.splitlines()
    for row in header, *rows:
        yield [cell.strip() for cell in row.split("|")[1:-1]]


def _simulate(width, out):
    import torch

    def train(model, _):
        model.weight.data += torch.rand_like(model.weight)

    model, areas = torch.nn.Linear(width, width, bias=False), {"a": [1, 2], "b": [3, 4]}
    return timed(fedtrail.simulate, model, areas, train, rounds=2, out=out)[0], None


def _audit(run):
    evidence = {"trust": run / "checkpoint.txt", "keys": [run / "keys/auditor.key"]}
    seconds, outcome = timed(fedtrail.audit.audit, run / "run.car", **evidence)
    require(outcome.verdict == "pass", f"the audit's verdict is {outcome.verdict}")
    return seconds, None


def _kmedoids(count):
    random = np.random.default_rng(0)
    points = random.normal(0, 3, (29, 16))[random.integers(29, size=count)]
    points += random.normal(size=points.shape)
    return timed(fedtrail.clustering.KMedoids(29, random_state=0).fit, points)[0], None


def _on_file(name, file):
    package, function = name.split(".")
    call, more = getattr(getattr(fedtrail, package), function), []
    if function == "detect":
        from fedtrail.detection import models

        more = [models.build()]  # Training changes what it finds, not what it computes.
    return timed(call, file, *more)[0], None
