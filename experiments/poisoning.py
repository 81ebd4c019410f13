"""How much one bad participant, or one bad area, costs: `python -m experiments.poisoning`.

Three areas of three participants train a 64-32-10 network on scikit-learn's digits for 20 rounds,
as real tasks on a throwaway chain. The score is the accuracy on a held-out quarter.
"""

import argparse

import numpy as np

from fedtrail.devnet.chain import throwaway_chain
from fedtrail.devnet.kubo import throwaway_kubo
from fedtrail.protocol.terms import Policy
from tests.harness.poisoning import ATTACKS, PLACES, SEEDS, trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bound", type=float, default=Policy().bound, help="0 turns it off")
    bound = parser.parse_args().bound or None
    with throwaway_chain() as chain, throwaway_kubo() as node:

        def mean(attack: str | None, bad: set[int]) -> tuple[float, int]:
            runs = [trial(chain.url, node, Policy(seed=s, bound=bound), attack, bad) for s in SEEDS]
            return float(np.mean([score for score, _ in runs])), sum(count for _, count in runs)

        honest, rejected = mean(None, set())
        print(f"Honest run: {honest:.1f}% accuracy. Change in points:\n")
        print(f"| Attack | {' | '.join(PLACES)} |\n|{' --- |' * (1 + len(PLACES))}")
        for attack in ATTACKS:
            results = [mean(attack, bad) for bad in PLACES.values()]
            rejected += sum(count for _, count in results)
            print(
                f"| {attack} | {' | '.join(f'{s - honest:+.1f}' for s, _ in results)} |", flush=True
            )
        print(f"\nUpdates of honest members rejected: {rejected}")


if __name__ == "__main__":
    main()
