"""`fedtrail simulate` on this machine's own processes, and on a Dask cluster."""

import json

from benchmarks.measuring import fedtrail, require
from benchmarks.page import duration
from benchmarks.traffic import area_options, write_areas
from fedtrail.devnet.processes import LOOPBACK


def dask(bench):
    from distributed import LocalCluster

    folder, rounds = bench.folder(), bench.pick(2, 1)
    areas = area_options(write_areas(folder, every=bench.pick(1, 8)))

    def simulate(name, *options):
        cost = fedtrail("simulate", *areas, "--rounds", rounds, "--out", folder / name, *options)
        model = json.loads((folder / name / "summary.json").read_text())["model"]
        return duration(cost.seconds), f"`{model[:16]}…`"

    yield f"Detection: 9 participants, {rounds} rounds", "Time", "The model's digest"
    yield "Without a cluster", *(alone := simulate("alone"))
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        worker_dashboard_address=f"{LOOPBACK}:0",
        local_directory=folder,
    ) as cluster:
        spread = simulate("spread", "--scheduler", cluster.scheduler_address)
    yield "On a Dask cluster of two worker processes", *spread
    require(alone[1] == spread[1], "the cluster gave another model")
