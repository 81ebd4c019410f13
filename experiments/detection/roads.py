"""The NGSIM detectors and the demo's on simulated phone logs, wide junctions and parking.

FEDTRAIL_DATA=DIR python -m experiments.detection.roads
"""

from experiments.detection import ngsim
from experiments.detection.federation import demo_detector, run_plan
from experiments.detection.output import header, row
from fedtrail.detection.events import find_events
from fedtrail.detection.flow import measure_flow
from tests.harness.junctions import junction, with_wrong_way_drivers
from tests.harness.parking import parking_street
from tests.harness.phones import Faults, phone_trips, share_found

SEED = 200  # The detector was designed on lower ones.
QUIET_HOURS, EVENT_HOURS = 100, 15
PHONES = {
    "typical faults": {},
    "typical faults, speed column": {"speed": True},
    "harsh faults": {"faults": Faults(clock=0.08, repeats=0.03, surges=60, noise=0.8)},
}
JUNCTIONS = {
    "3 lanes each way": {},
    "2 lanes": {"lanes": 2},
    "4 lanes and a median": {"lanes": 4, "median": 2, "arm": 60},
    "2 lanes, 70 m in view": {"lanes": 2, "arm": 35},
    "3 lanes, spread of 0.8 m": {"spread": 0.8},
    "3 lanes, 1 Hz": {"rate": 1},
}


def phones(detectors):
    header("Phones", "Model", "False alerts an hour", "Accelerations found", "Reversals found")
    for name, options in PHONES.items():
        quiet = measure_flow(phone_trips(QUIET_HOURS, SEED, **options)[0])
        tracks, truth = phone_trips(EVENT_HOURS, SEED + 1, events=True, **options)
        eventful = measure_flow(tracks)
        for model, detector in detectors.items():
            alerts = find_events(detector, eventful)
            labels = "sudden_acceleration", "reverse_driving"
            found = (f"{share_found(truth, alerts, label):.1%}" for label in labels)
            row(name, model, f"{len(find_events(detector, quiet)) / QUIET_HOURS:.2f}", *found)


def junctions(detector):
    header("Junction", "Wrong-way drivers found", "Other tracks flagged")
    for name, options in JUNCTIONS.items():
        found = wrong = flagged = others = 0
        for seed in range(SEED, SEED + 20):
            tracks, truth = with_wrong_way_drivers(junction(seed, **options), 10, seed)
            alerts = find_events(detector, measure_flow(tracks))
            found += len(truth & set(alerts.filter(label="reverse_driving")["track_id"]))
            flagged += len(set(alerts["track_id"]) - truth)
            wrong, others = wrong + len(truth), others + len(tracks) - len(truth)
        row(name, f"{found} of {wrong}", f"{flagged} of {others:,}")


def parking(detectors):
    streets = [measure_flow(parking_street(seed)) for seed in range(SEED, SEED + 20)]
    header("Model", "Alerts for 160 vehicles that park")
    for model, detector in detectors.items():
        row(model, sum(len(find_events(detector, street)) for street in streets))


def main():
    detectors = {f"NGSIM, seed {seed}": run_plan(seed) for seed in ngsim.SEEDS}
    detectors["demo"] = demo_detector()
    phones(detectors)
    junctions(detectors["demo"])
    parking(detectors)


if __name__ == "__main__":
    main()
