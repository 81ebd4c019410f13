"""KMedoids beside FasterPAM, on a million points, and in the paper's sweep.

FEDTRAIL_DATA=DIR python benchmarks/kmedoids_speed.py [--threads N] [--cpu-time]

Without FEDTRAIL_DATA the row of real latents is left out.
"""

import argparse
import os
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import kmedoids
import numpy as np
from scipy.spatial.distance import cdist
from sklearn import metrics
from threadpoolctl import threadpool_limits

from fedtrail.clustering import KMedoids, sweep
from fedtrail.clustering.arrays import blocks, distances
from fedtrail.clustering.sweeps import PAPER_KS

K, SIZE = 29, 80


def mixture(count, components, apart):
    rng = np.random.default_rng(0)
    centres, points = apart * rng.normal(size=(components, SIZE)), rng.normal(size=(count, SIZE))
    for block in blocks(count, SIZE):
        points[block] += centres[rng.integers(components, size=len(points[block]))]
    return points


def shanghai_latents(count):
    from fedtrail.clustering import VAE
    from fedtrail.clustering.paths import by_time
    from fedtrail.trajectories import read
    from fedtrail.trajectories.trips import into_trips

    trips = into_trips(read(Path(os.environ["FEDTRAIL_DATA"]) / "shanghai" / "taxis.csv.gz"))
    trips = trips.take(np.random.default_rng(0).permutation(len(trips))[:count])
    return VAE(SIZE, random_state=0).fit_transform(by_time(trips, 100).reshape(count, -1))


def fasterpam(points, seed, threads, k=K):
    """A float32 matrix from one matrix product, passed transposed: FasterPAM at its quickest."""
    table = distances(*[points.astype(np.float32)] * 2)
    threads = threads if len(points) >= 1000 else 1  # as the library itself chooses
    return kmedoids.fasterpam(table.T, k, random_state=seed, n_cpu=threads)


def timed(clock, work):
    start = clock()
    result = work()
    return clock() - start, result


def side_by_side(name, points, options, runs, peer_runs):
    ours = [
        timed(options.clock, partial(KMedoids(K, random_state=seed).fit, points))
        for seed in range(runs)
    ]
    theirs = [
        timed(options.clock, partial(fasterpam, points, seed, options.threads))
        for seed in range(peer_runs)
    ]
    loss = np.mean([cdist(points, points[run.medoids]).min(axis=1).sum() for _, run in theirs])
    excess = [model.inertia_ / loss - 1 for _, model in ours]
    # Of two runs the quicker counts: the first matrix of 1.6 GB also pays for fresh memory.
    own, peer = (statistics.median_low(seconds for seconds, _ in side) for side in (ours, theirs))
    print(
        f"| {name} | {len(points):,} | {1000 * own:,.1f} ms | {1000 * peer:,.1f} ms "
        f"| {peer / own:.1f}× | {np.mean(excess):+.2%} ({max(excess):+.2%}) |",
        flush=True,
    )


def million(options):
    """Runs in a process of its own, so that the peak is this work's alone."""
    with threadpool_limits(options.threads):
        points = mixture(1_000_000, 50, 2)
        seconds, _ = timed(options.clock, partial(KMedoids(K, random_state=0).fit, points))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def library_sweep(points, threads):
    for k in PAPER_KS:
        labels = fasterpam(points, 0, threads, k).labels
        for index in "silhouette", "davies_bouldin", "calinski_harabasz":
            getattr(metrics, f"{index}_score")(points, labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument(
        "--cpu-time",
        dest="clock",
        action="store_const",
        const=time.process_time,
        default=time.perf_counter,
    )
    options = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # First: a child inherits the peak.
        seconds, peak = pool.submit(million, options).result()
    inputs = {
        "29 separate Gaussians": mixture(20_000, 29, 3),
        "50 Gaussians": mixture(20_000, 50, 2),
        "29 overlapping Gaussians": mixture(20_000, 29, 0.4),
    }
    if os.environ.get("FEDTRAIL_DATA"):
        inputs["latents of Shanghai trips"] = shanghai_latents(20_000)
    name, last = list(inputs.items())[-1]
    print("| Points | N | KMedoids | FasterPAM | Ratio | Loss above FasterPAM's (worst seed) |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    with threadpool_limits(options.threads):
        for count in 200, 500, 1000, 2000, 3000, 5000:
            side_by_side(name, last[:count], options, 5, 5)
        for name, points in inputs.items():
            side_by_side(name, points, options, 5, 2)
        own, _ = timed(options.clock, partial(sweep, last[:4000]))
        peer, _ = timed(options.clock, partial(library_sweep, last[:4000], options.threads))
    print(f"| sweep, K = 2 to 29, three indices | 4,000 | {own:.1f} s | {peer:.1f} s ", end="")
    print(f"| {peer / own:.1f}× | |")
    gigabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"| 50 Gaussians | 1,000,000 | {seconds:.1f} s, {gigabytes:.2f} GB in all | | | |")


if __name__ == "__main__":
    main()
