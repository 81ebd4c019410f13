"""The default detector, trained by `fedtrail simulate`: its score, and how well that holds up.

FEDTRAIL_DATA=DIR python -m experiments.detection.accuracy
"""

import numpy as np
import polars as pl

from experiments.detection import ngsim
from experiments.detection.federation import run_plan
from experiments.detection.output import header, row
from fedtrail.detection import detect
from fedtrail.trajectories import read
from fedtrail.trajectories.projection import to_degrees
from fedtrail.trajectories.traffic import drive
from tests.harness.irregular_events import with_irregular_events
from tests.harness.ordinary_traffic import ORDINARY
from tests.harness.sensors import drifting, moved, resampled

SENSORS = [(30, 0.05), (10, 0.03), (5, 0.1), (1, 0.3)]  # Hz, metres of noise


def through_degrees(tracks):
    """Written as longitude and latitude to seven decimals, and read again."""
    lon, lat = to_degrees(tracks.xy, (18.07, 59.33)).round(7).T
    ids = np.repeat(tracks.ids, np.diff(tracks.offsets))
    again = read(pl.DataFrame({"track_id": ids, "time": tracks.time, "lon": lon, "lat": lat}))
    return again.take([again.ids.index(name) for name in tracks.ids])


def changed(change):
    return [
        ngsim.test_set(change(tracks), truth)
        for tracks, truth in map(ngsim.labelled, ngsim.LABELLED)
    ]


def irregular():
    """The labelled files' unaltered tracks, with events from the second generator."""
    return [
        ngsim.test_set(
            *with_irregular_events(tracks.take(np.flatnonzero(truth == 0)), 0.15, seed=0)
        )
        for tracks, truth in map(ngsim.labelled, ngsim.LABELLED)
    ]


def main():
    detectors = [run_plan(seed) for seed in ngsim.SEEDS]
    conditions = {
        "as they are": lambda: ngsim.all_test_sets(ngsim.LABELLED),
        "rotated by 137°": lambda: changed(lambda t: moved(t, degrees=137)),
        "shifted by 4,000 km": lambda: changed(lambda t: moved(t, shift=(5e5, 4e6))),
        "as longitude and latitude": lambda: changed(through_degrees),
        "irregular events": irregular,
    } | {
        f"{rate} Hz, {noise:g} m of noise": lambda r=rate, n=noise: changed(
            lambda t: resampled(t, r, n)
        )
        for rate, noise in [(30, 0.05), (5, 0.1), (2, 0.1), (1, 0.1), (1, 0.5), (1, 2)]
    }
    header("Labelled files", "Macro-F1", "By seed", "False alarms")
    for name, make in conditions.items():
        test_sets = make()
        scores = [ngsim.score(detector, test_sets) for detector in detectors]
        f1 = [score.macro_f1 for score in scores]
        false_alarms = np.mean([score.false_alarms for score in scores])
        row(
            name, f"{np.mean(f1):.3f}", ", ".join(f"{one:.3f}" for one in f1), f"{false_alarms:.2%}"
        )

    sensors = [f"{rate} Hz, {noise:g} m" for rate, noise in SENSORS]
    header("Simulated", "Tracks", *sensors, "1 Hz, drifting by 2 m")
    for name, lanes in ORDINARY.items():
        files = [drive(lanes, rate=rate, noise=noise, seed=7) for rate, noise in SENSORS]
        files.append(drifting(drive(lanes, rate=1, seed=7), 2))
        alerts = [sum(len(detect(one, model).events) for model in detectors) for one in files]
        row(name, len(files[0]), *alerts)


if __name__ == "__main__":
    main()
