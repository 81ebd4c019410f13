"""Fusing large models: the arithmetic beside Flower's, and a whole area server's memory."""

import statistics
from contextlib import closing

from benchmarks import flower
from benchmarks.measuring import apart, require, timed
from benchmarks.page import cells, duration
from benchmarks.tasks import Noise, first_model, noise_plan
from fedtrail.chain.client import Chain
from fedtrail.fl.rules import fusion_v1 as rule
from fedtrail.ipfs.kubo import Kubo
from fedtrail.protocol.verdicts import Reason
from fedtrail.roles.actor import Actor
from fedtrail.roles.loop import advance
from fedtrail.roles.servers import AreaServer
from fedtrail.simulation.deployment import throwaway_consortium
from fedtrail.simulation.plan import start_simulation

MODELS = 16
_RUNS = 5


def fusion(bench):
    parameters = bench.pick(10_000_000, 100_000)
    yield f"Work, on models of {parameters:,} parameters", "Models", "Time", "Peak memory"
    summed, screened = _arithmetic(parameters)
    yield "fedtrail: the exact weighted sum", MODELS, duration(summed), ""
    yield (
        "fedtrail: the same, after measuring each step to bound it",
        MODELS,
        duration(screened),
        "",
    )
    if bench.peers:
        times = flower.aggregation_seconds(parameters, MODELS, _RUNS, bench.folder())
        for name, seconds in times.items():
            yield f"Flower: `{name}`", MODELS, duration(seconds), ""
    for count in bench.pick((MODELS, 2 * MODELS), (2, 4)):
        label = "An area server's whole step: fetch, open, screen, fuse, seal and record"
        yield label, count, *cells(_server_cost(parameters, count))


def _arithmetic(parameters):
    base = first_model(parameters)
    models = [Noise().train(base, seed)[0] for seed in range(MODELS)]
    names, shares = rule.fused_names(base), rule.proportional_shares([1] * MODELS)

    def summed():
        rule.combine(base, names, models, shares)

    def screened():
        rule.bounding_scales([rule.distance(base, names, model) for model in models], 2.0)
        summed()

    return (statistics.median(timed(f)[0] for _ in range(_RUNS)) for f in (summed, screened))


def _server_cost(parameters, participants):
    with throwaway_consortium() as consortium:
        simulation = start_simulation(consortium, noise_plan(parameters, participants, rounds=1))
        for role in (*simulation.others, *simulation.participants):
            advance(role, simulation.task)
        deployment, keys = consortium.chain.deployment, simulation.area_servers[0].actor.keys
        cost = apart(_serve, deployment, consortium.node, keys)
        consortium.chain.sync()
        reasons = [v.reason for v in simulation.task.round.area_models[0].verdicts]
        require(reasons == [Reason.ACCEPTED] * participants, f"the server's verdicts: {reasons}")
    return cost


def _serve(deployment, node, keys):
    with closing(Chain(deployment)) as chain:
        server = AreaServer(Actor(chain, Kubo(node.url, node.token), keys))
        _ = chain.sender  # A server loads it once, not once a round.
        return timed(server.step, chain.sync().task(1))
