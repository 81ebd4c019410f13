"""The CPU time of `detect` from a CSV file to its alerts, on one size and on ten times it.

FEDTRAIL_DATA=DIR python -m experiments.detection.speed [MODEL]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from experiments.detection import ngsim
from fedtrail.detection import detect, models, training
from fedtrail.fl.training.seeding import seeded
from fedtrail.support.tables import write_csv


def briefly_trained():
    """Good enough to find events, whose number adds to the time."""
    with seeded(0):
        model = models.build()
        for _ in range(4):
            training.train(model, ngsim.participants("us101", 0)[0])
    return model


def main():
    model = models.load(sys.argv[1]) if sys.argv[1:] else briefly_trained()
    table = pl.read_csv(ngsim.file("us101-labelled.csv.gz"))
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "tracks.csv"
        for copies in 1, 10:
            pl.concat(
                table.with_columns(pl.col("track_id") + f"-{copy}", pl.col("time") + copy * 1e6)
                for copy in range(copies)
            ).write_csv(path, float_precision=3)
            times = []
            for _ in range(4):  # The first warms up.
                start = time.process_time()
                events = detect(path, model).events
                write_csv(Path(folder) / "alerts.csv", events)
                times.append(time.process_time() - start)
            rows = copies * len(table)
            seconds.append(statistics.median(times[1:]))
            print(
                f"{rows:>9,} rows, {len(events):>4} events: {seconds[-1]:.2f} s of CPU, "
                f"{rows / seconds[-1]:,.0f} rows a second"
            )
    print(f"ten times the rows: {seconds[1] / seconds[0]:.1f} times the time")


if __name__ == "__main__":
    main()
