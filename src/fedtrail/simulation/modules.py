"""`fedtrail.simulate`: a task for any PyTorch module."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import torch

from fedtrail.errors import InputError
from fedtrail.fl.training.job import Job
from fedtrail.fl.training.torch_trainer import TorchTrainer, tensors_of, with_tensors
from fedtrail.protocol.terms import weighting
from fedtrail.simulation.plan import Plan, policy_of
from fedtrail.simulation.runs import FinishedRun, run_plan

Model = TypeVar("Model", bound=torch.nn.Module)


@dataclass(frozen=True)
class Run(FinishedRun, Generic[Model]):
    """A finished simulation."""

    model: Model  # A copy of the module that was given, with the final weights.


def simulate(
    model: Model,
    areas: Mapping[str, Sequence[Any]],
    train: Callable[[Model, Any], object],
    evaluate: Callable[[Model], float] | None = None,
    *,
    rounds: int = 10,
    target: str | None = None,
    delta: float | None = None,
    out: str | os.PathLike[str] = "run",
    processes: bool = False,
    theta: float | None = None,
    seed: int = 0,
    bound: float | None = 2.0,
    within_areas: Literal["mean", "samples"] = "mean",
    across_areas: Literal["participants", "distance", "mean"] | None = None,
    non_negative: Sequence[str] = (),
    executor: Executor | None = None,
) -> Run[Model]:
    """Train a copy of `model` as a real task on a throwaway chain and Kubo node.

    Args:
        model: The first model. It is never changed.
        areas: Each area's data, an item for each participant.
        train: `train(model, data)` changes a fresh copy of the round's base in place. It may return
            the number of samples.
        evaluate: `evaluate(model)` scores each global model; higher is better.
        rounds: The most rounds to train.
        target: The area that the model is for. The others then weigh by their distance from it.
        delta: The weight of all the areas but the target, together; 0.5 by default. Without
            `target`, it makes the first area the target.
        out: The run folder, which must be new or empty.
        processes: Give every role a process of its own. It changes no bit of the result.
        theta: Stop once the score reaches this.
        seed: Seeds every participant's training.
        bound: Cut a step down to this multiple of the lower median step. None turns that off.
        within_areas: Whether updates weigh the same, or by the samples that `train` returns.
        across_areas: Whether areas weigh by their participants (or samples), by their distance
            from the target, or the same. Without a target it is the first, which is FedAvg.
        non_negative: Tensors that must never be negative, besides running variances.
        executor: Where participants train, such as a Dask cluster. It changes no bit either.

    Returns:
        The run, with the trained `model` and its `folder`.

    Raises:
        InputError: An argument cannot be used, or `out` is taken.
        FedtrailError: No round was signed off, or the disk cannot hold the run.
    """
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"The model is {str(model)[:60]}. Give an instance of torch.nn.Module.")
    if not isinstance(areas, Mapping) or not all(
        isinstance(a, list | tuple) for a in areas.values()
    ):
        raise InputError('Give a list for each area, an item a participant: {"north": [data, …]}.')
    if target is not None and target not in areas:
        raise InputError(f"The target {target!r} is not one of the areas, {list(areas)}.")
    areas = {name: areas[name] for name in sorted(areas, key=lambda name: name != target)}
    job = Job(build=lambda settings: model, train=train, evaluate=_ignoring_data(evaluate))
    plan = Plan(
        first_model=tensors_of(model),
        areas={
            name: [TorchTrainer(job, model, item) for item in data] for name, data in areas.items()
        },
        scoring=TorchTrainer(job, model, None) if evaluate else None,
        rounds=rounds,
        theta=theta,
        policy=policy_of(
            seed=seed,
            bound=bound,
            within_areas=within_areas,
            non_negative=tuple(non_negative),
            **weighting(target is not None, delta, across_areas),
        ),
    )
    with run_plan(plan, out, processes=processes, executor=executor) as run:
        return Run(run.folder, run.simulation.task, with_tensors(model, run.model))


def _ignoring_data(
    evaluate: Callable[[Model], float] | None,
) -> Callable[[Model, Any], float] | None:
    return (lambda model, _: evaluate(model)) if evaluate else None
