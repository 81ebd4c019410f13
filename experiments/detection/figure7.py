"""The paper's Fig. 7: the target's area model and the global model on the target's data.

FEDTRAIL_DATA=DIR python -m experiments.detection.figure7
"""

from experiments.detection import ngsim
from experiments.detection.federation import ROUNDS, Run
from experiments.detection.output import header, plot, row, spread


def main():
    test_sets, rounds = ngsim.test_sets(ngsim.AREAS[0]), range(1, ROUNDS + 1)
    lines = {
        f"{of} model": [
            [ngsim.score(Run(seed).model(round_, of), test_sets).macro_f1 for seed in ngsim.SEEDS]
            for round_ in rounds
        ]
        for of in ("target", "global")
    }
    header("Round", *lines)
    for round_ in 1, 2, 3, 5, ROUNDS:
        row(round_, *(spread(line[round_ - 1]) for line in lines.values()))
    plot("figure7", rounds, lines, "round", "macro-F1 on US-101")


if __name__ == "__main__":
    main()
