"""The paper's Table III: four networks after 3, 5 and 10 rounds, on the labelled files.

FEDTRAIL_DATA=DIR python -m experiments.detection.table3
"""

import numpy as np

from experiments.detection import ngsim
from experiments.detection.federation import NETWORKS, Run
from experiments.detection.output import header, row, spread


def at_best_threshold(model, test_sets):
    """The thresholds suit the default network, so this bounds what they cost another."""
    scores = [ngsim.score(model, test_sets).macro_f1]
    for threshold in 0.5, 0.6, 0.7, 0.8, 0.9, 0.95:
        model.thresholds[:] = threshold
        scores.append(ngsim.score(model, test_sets).macro_f1)
    return max(scores)


def main():
    test_sets = ngsim.all_test_sets(ngsim.LABELLED)
    header("Network", "Rounds", "Accuracy", "Recall", "Macro-F1", "False alarms", "Best threshold")
    for network in NETWORKS:
        for rounds in 3, 5, 10:
            trained = [Run(seed, network=network).model(rounds) for seed in ngsim.SEEDS]
            scores = [ngsim.score(model, test_sets) for model in trained]
            row(
                network,
                rounds,
                f"{np.mean([score.accuracy for score in scores]):.2%}",
                f"{np.mean([score.recall for score in scores]):.1%}",
                spread([score.macro_f1 for score in scores]),
                f"{np.mean([score.false_alarms for score in scores]):.2%}",
                f"{np.mean([at_best_threshold(model, test_sets) for model in trained]):.3f}",
            )


if __name__ == "__main__":
    main()
