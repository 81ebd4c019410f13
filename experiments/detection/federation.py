"""Federated runs, fused in memory by the platform's own rules, and cached between experiments."""

import hashlib
import subprocess
import sys
from dataclasses import astuple, dataclass
from functools import cache

import numpy as np
import platformdirs
import torch
from safetensors import numpy as safetensors

from experiments.detection import ngsim
from experiments.detection.baselines import Cnn, CnnVae
from fedtrail.detection import models, training
from fedtrail.fl.rules import fusion_v1
from fedtrail.fl.training.seeding import seeded
from fedtrail.fl.training.torch_trainer import tensors_of, with_tensors
from fedtrail.support.files import write_file

ROUNDS = 10
SHORT = 60  # steps a round: a quarter of the default, for sweeps of many runs
_BOUND = 2.0
NETWORKS = models.ARCHITECTURES | {"cnn": Cnn, "cnn-vae": CnnVae}

torch.set_num_threads(1)


@dataclass(frozen=True)
class Run:
    seed: int
    areas: tuple[str, ...] = ngsim.AREAS
    network: str = "dilated"
    weighting: str = "distance"  # or "printed", or "mean"
    delta: float = 0.5
    steps: int = training.STEPS

    def model(self, round_=ROUNDS, of="global"):
        """The model after a round: the global one, or the "target" area's before fusion."""
        prefix = f"{of}/{round_}/"
        tensors = {
            k.removeprefix(prefix): v for k, v in _history(self).items() if k.startswith(prefix)
        }
        return with_tensors(NETWORKS[self.network](), tensors)


def run_plan(seed):
    """The default detector, from a real run on a chain and Kubo."""
    out = cache_folder() / f"simulate-{seed}-{training.STEPS}"
    if not out.exists():
        areas = [f"--area={area}={ngsim.file(f'{area}-train.csv.gz')}" for area in ngsim.AREAS]
        command = ["simulate", *areas, "--rounds=10", f"--seed={seed}", f"--out={out}"]
        subprocess.run([sys.executable, "-m", "fedtrail", *command], check=True, stdout=sys.stderr)
    return models.load(out / "model.safetensors")


def demo_detector():
    """The detector that `fedtrail demo` trains on simulated traffic."""
    out = cache_folder() / "demo"
    if not out.exists():
        command = [sys.executable, "-m", "fedtrail", "demo", f"--out={out}"]
        subprocess.run(command, check=True, stdout=sys.stderr)
    return models.load(out / "detection")


@cache
def cache_folder():
    """Named after what a little training does, so that a change to training empties the cache."""
    with seeded(0):
        model = models.build()
        for _ in range(2):
            training.train(model, ngsim.participants("us101", 0)[0], 40)
    fingerprint = hashlib.sha256(safetensors.save(tensors_of(model))).hexdigest()[:12]
    return platformdirs.user_cache_path("fedtrail") / "experiments" / f"detection-{fingerprint}"


@cache
def _history(run):
    name = "-".join(["+".join(p) if isinstance(p, tuple) else str(p) for p in astuple(run)])
    path = cache_folder() / f"{name}.safetensors"
    if not path.exists():
        write_file(path, safetensors.save(_train(run)))
    return safetensors.load_file(path)


def _train(run):
    with seeded(run.seed):
        base = tensors_of(NETWORKS[run.network]())
    history = {}
    for round_ in range(1, ROUNDS + 1):
        areas = [_area_model(run, area, round_, base) for area in run.areas]
        base = _global_model(run, base, areas)
        for of, tensors in ("target", areas[0]), ("global", base):
            history |= {f"{of}/{round_}/{name}": tensor for name, tensor in tensors.items()}
    return history


def _area_model(run, area, round_, base):
    updates = []
    for position, examples in enumerate(ngsim.participants(area, run.seed)):
        entropy = [run.seed, round_, ngsim.AREAS.index(area), position]
        with seeded(int(np.random.SeedSequence(entropy).generate_state(1)[0])):
            model = with_tensors(NETWORKS[run.network](), base)
            training.train(model, examples, run.steps)
        updates.append(tensors_of(model))
    weights = [scale / len(updates) for scale in _scales(base, updates)]
    return fusion_v1.combine(base, fusion_v1.fused_names(base), updates, weights)


def _global_model(run, base, areas):
    names, scales = fusion_v1.fused_names(base), _scales(base, areas)
    target, *others = zip(areas, scales, strict=True)
    distances = [fusion_v1.distance(base, names, *other, target) for other in others]
    if run.weighting == "printed":
        # Eq. 4 favours the furthest area, and Eq. 5 applies δ again, which shrinks every weight.
        shares = [1 - run.delta, *(run.delta**2 * d / sum(distances) for d in distances)]
        return areas[0] | {
            name: sum(share * area[name] for share, area in zip(shares, areas, strict=True))
            for name in names
            if name != "thresholds"
        }
    if run.weighting == "mean":
        shares = fusion_v1.proportional_shares([1] * len(areas))
    else:
        shares = fusion_v1.distance_shares(distances, run.delta)
    return fusion_v1.combine(base, names, areas, list(np.multiply(shares, scales)))


def _scales(base, inputs):
    names = fusion_v1.fused_names(base)
    return fusion_v1.bounding_scales(
        [fusion_v1.distance(base, names, one) for one in inputs], _BOUND
    )
