"""How much one bad participant, or one bad area, costs: `python -m experiments.poisoning`.

Three areas of three participants train a 64-32-10 network on scikit-learn's digits for 20 rounds,
as real tasks on a throwaway chain. The score is the accuracy on a held-out quarter.
"""

import argparse
import logging

import numpy as np

from fedtrail.devnet.chain import throwaway_chain
from fedtrail.devnet.kubo import throwaway_kubo
from fedtrail.protocol.terms import Policy, weighting
from tests.harness.poisoning import ATTACKS, PLACES, SEEDS, Outcome, trial

# These two attacks need terms that are not the default ones.
TERMS = {
    "copies the target": weighting(target=True),
    "claims 2³² − 1 samples": {"within_areas": "samples"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bound", type=float, default=Policy().bound, help="0 turns it off")
    bound = parser.parse_args().bound or None
    logging.disable(logging.WARNING)  # Each rejection would be one.
    with throwaway_chain() as chain, throwaway_kubo() as node:

        def runs(attack: str | None, bad: set[int]) -> list[Outcome]:
            policies = (Policy(seed=s, bound=bound, **TERMS.get(attack, {})) for s in SEEDS)
            return [trial(chain.url, node, policy, attack, bad) for policy in policies]

        honest = np.array([run.points for run in runs(None, set())])
        print(f"Honest run: {honest.mean():.1f}% accuracy. Mean (and worst) change in points:\n")
        print(f"| Attack | {' | '.join(PLACES)} | Named |\n|{' --- |' * (2 + len(PLACES))}")
        rejected = 0
        for attack in ATTACKS:
            places = [runs(attack, bad) for bad in PLACES.values()]
            rejected += sum(run.honest_rejected for place in places for run in place)
            changes = ([run.points for run in place] - honest for place in places)
            cells = " | ".join(f"{change.mean():+.1f} ({change.min():+.1f})" for change in changes)
            named = "yes" if all(run.is_named for place in places[:2] for run in place) else "no"
            print(f"| {attack} | {cells} | {named} |", flush=True)
        print(f"\nUpdates of honest members rejected: {rejected}")


if __name__ == "__main__":
    main()
