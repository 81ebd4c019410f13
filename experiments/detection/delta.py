"""δ, the other areas' weight together, from 0 to 1.

FEDTRAIL_DATA=DIR python -m experiments.detection.delta
"""

from experiments.detection import ngsim
from experiments.detection.federation import SHORT, Run
from experiments.detection.output import header, plot, row, spread

DELTAS = 0.0, 0.25, 0.5, 0.75, 1.0


def main():
    lines = {"all areas": [], "target": []}
    header("δ", *lines)
    for delta in DELTAS:
        trained = [Run(seed, delta=delta, steps=SHORT).model() for seed in ngsim.SEEDS]
        for line, areas in zip(lines.values(), (ngsim.AREAS, ngsim.AREAS[:1]), strict=True):
            line.append(
                [ngsim.score(model, ngsim.all_test_sets(areas)).macro_f1 for model in trained]
            )
        row(delta, *(spread(line[-1]) for line in lines.values()))
    plot("delta", DELTAS, lines, "δ")


if __name__ == "__main__":
    main()
