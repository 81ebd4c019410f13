"""Is joining worth it? The default detector against each area trained alone, at full length.

FEDTRAIL_DATA=DIR python experiments/detection/joining.py
"""

import ngsim
from federation import Run, simulated
from output import header, row, spread

from fedtrail.detection.training import STEPS


def report(name, trained):
    tests = ngsim.LABELLED, *((area,) for area in ngsim.LABELLED)
    scores = [[ngsim.score(model, ngsim.exams(on)).macro_f1 for model in trained] for on in tests]
    row(name, *map(spread, scores))


def main():
    header("Model", "Both labelled files", "US-101 (the target)", "I-80")
    report("global", [simulated(seed) for seed in ngsim.SEEDS])
    for area in ngsim.AREAS:
        report(f"{area} alone", [Run(seed, (area,), steps=STEPS).model() for seed in ngsim.SEEDS])


if __name__ == "__main__":
    main()
