"""The paper's Fig. 8: each area trained alone, and the global model, on all areas' data.

FEDTRAIL_DATA=DIR python -m experiments.detection.figure8
"""

from experiments.detection import ngsim
from experiments.detection.federation import ROUNDS, Run
from experiments.detection.output import header, plot, row, spread


def f1(areas, round_, scored_on):
    trained = [Run(seed, areas).model(round_) for seed in ngsim.SEEDS]
    return [ngsim.score(model, ngsim.all_test_sets(scored_on)).macro_f1 for model in trained]


def main():
    groups = {"global": ngsim.AREAS} | {f"{area} alone": (area,) for area in ngsim.AREAS}
    tests = {"All areas": ngsim.AREAS, "Labelled files": ngsim.LABELLED, "Target": ngsim.AREAS[:1]}
    header("Model", *tests)
    for name, areas in groups.items():
        row(name, *(spread(f1(areas, ROUNDS, scored_on)) for scored_on in tests.values()))
    rounds = range(1, ROUNDS + 1)
    lines = {name: [f1(areas, r, ngsim.AREAS) for r in rounds] for name, areas in groups.items()}
    plot("figure8", rounds, lines, "round", "macro-F1 on all areas")


if __name__ == "__main__":
    main()
