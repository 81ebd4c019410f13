"""Answering questions about a long record, and auditing it."""

import json
from functools import partial

from benchmarks.measuring import fedtrail, median_of
from benchmarks.page import cells, size
from benchmarks.tasks import evidence_options


def latency(bench):
    runs = bench.pick(3, 1)
    yield "Command", "Records on the chain", "Time", "Peak memory"
    yield "`fedtrail --help`", "", *cells(median_of(runs, partial(fedtrail, "--help")))
    history = bench.long_history
    records = f"{len(history.consortium.chain.sync().entries):,} ({bench.chain})"
    for line in "task status 1", "lineage task:1":
        measure = partial(fedtrail, *line.split(), env=history.env)
        yield f"`fedtrail {line}`", records, *bench.attempt(median_of, runs, measure)


def audit(bench):
    yield "Updates", "Bundle", "Fusions recomputed", "Time", "Peak memory"
    for history in bench.short_history, bench.long_history:
        bundle, options = history.evidence / "run.car", evidence_options(history.evidence)
        cost = fedtrail("audit", bundle, *options, "--json", env=bench.home())
        fusions = json.loads(cost.result)["fusions_recomputed"]
        yield f"{history.updates:,}", size(bundle.stat().st_size), fusions, *cells(cost)
