"""Kill roles, Kubo and Ganache with SIGKILL at random moments, and compare with a calm run.

    python -m experiments.faults [--kills 50] [--seed 0]

The seed fixes who is killed, at which record, and for how long. The scheduler decides the rest.
"""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from tests.harness.kills import experiment


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder for the homes and the logs")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="fedtrail-faults-") as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        outcome = experiment(folder, kills=options.kills, seed=options.seed)
    for name, value in vars(outcome).items():
        print(f"{name:<16}{dict(value) if name == 'kills' else value}")
    sys.exit(not outcome.unharmed or outcome.kills.total() < options.kills)


if __name__ == "__main__":
    main()
