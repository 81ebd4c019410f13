"""`fedtrail.flower.simulate`: a task for Flower clients."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal

from numpy.typing import NDArray

from fedtrail.errors import InputError
from fedtrail.flower.clients import (
    Client,
    ClientTrainer,
    Config,
    Context,
    Parameters,
    parameters_of,
)
from fedtrail.protocol.terms import weighting
from fedtrail.simulation.plan import Plan, policy_of
from fedtrail.simulation.runs import FinishedRun, run_plan


@dataclass(frozen=True)
class Run(FinishedRun):
    """A finished simulation."""

    parameters: Parameters


def simulate(
    clients: Sequence[Client] | Mapping[str, Sequence[Client]],
    *,
    initial_parameters: Sequence[NDArray[Any]] | None = None,
    evaluate: Client | None = None,
    metric: str | None = None,
    config: Config | None = None,
    run_config: Mapping[str, Any] | None = None,
    rounds: int = 10,
    out: str | os.PathLike[str] = "run",
    processes: bool = False,
    theta: float | None = None,
    seed: int = 0,
    delta: float | None = None,
    bound: float | None = None,
    within_areas: Literal["mean", "samples"] = "samples",
) -> Run:
    """Train Flower clients as a real task on a throwaway chain and Kubo node.

    By default clients are fused as by Flower's FedAvg: weighted by `num_examples`, and not bounded.
    The options from `rounds` on are those of `fedtrail.simulate`.

    Args:
        clients: A list, which makes one area, or a list for each area. Each is a `NumPyClient` or
            a `client_fn`.
        initial_parameters: The first model; by default, the first client's `get_parameters`.
        evaluate: The client that scores each global model.
        metric: Which of its metrics is the score; by default, minus its loss.
        config: What `fit` and `evaluate` are given, or a function of the round's number.
        run_config: The `run_config` of every client's `Context`.

    Returns:
        The run, with the trained `parameters` and its `folder`.

    Raises:
        InputError: A client or an argument cannot be used, or `out` is taken.
        FedtrailError: No round was signed off.
    """
    areas = clients if isinstance(clients, Mapping) else {"clients": clients}
    if not areas or not all(isinstance(area, list | tuple) and area for area in areas.values()):
        raise InputError("Give a list of clients, such as [client_fn] * 3, or one for each area.")
    total, numbers = sum(map(len, areas.values())), count()

    def work(client: Client, number: int) -> ClientTrainer:
        partition = {"partition-id": number, "num-partitions": total}
        context = Context(partition, dict(run_config or {}), node_id=number)
        return ClientTrainer(client, context, config or {}, metric)

    works = {name: [work(c, next(numbers)) for c in area] for name, area in areas.items()}
    plan = Plan(
        first_model=next(iter(works.values()))[0].first_model(initial_parameters, seed),
        areas=works,
        scoring=None if evaluate is None else work(evaluate, 0),
        rounds=rounds,
        theta=theta,
        policy=policy_of(
            seed=seed, bound=bound, within_areas=within_areas, **weighting(False, delta)
        ),
    )
    with run_plan(plan, out, processes=processes) as run:
        return Run(run.folder, run.simulation.task, parameters_of(run.model))
