"""Weights by inverse distance, against the paper's equations as printed and plain FedAvg.

FEDTRAIL_DATA=DIR python -m experiments.detection.weighting
"""

from experiments.detection import ngsim
from experiments.detection.federation import SHORT, Run
from experiments.detection.output import header, row, spread

WEIGHTINGS = {"inverse distance": "distance", "plain FedAvg": "mean", "as printed": "printed"}


def main():
    header("Weighting", "All areas", "Target")
    for name, weighting in WEIGHTINGS.items():
        trained = [Run(seed, weighting=weighting, steps=SHORT).model() for seed in ngsim.SEEDS]
        scores = [
            [ngsim.score(model, ngsim.all_test_sets(areas)).macro_f1 for model in trained]
            for areas in (ngsim.AREAS, ngsim.AREAS[:1])
        ]
        row(name, *map(spread, scores))


if __name__ == "__main__":
    main()
