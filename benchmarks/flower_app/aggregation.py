"""Prints the seconds of Flower's two ways to average, as JSON: PARAMETERS MODELS RUNS."""

import json
import statistics
import sys
import timeit

from flwr.common import Code, FitRes, Status, ndarrays_to_parameters
from flwr.server.strategy.aggregate import aggregate, aggregate_inplace
from noise import add_noise, zeros


def main(parameters, count, runs):
    def seconds(function, results):
        return statistics.median(timeit.repeat(lambda: function(results), number=1, repeat=runs))

    models = [add_noise(zeros(parameters), seed) for seed in range(count)]
    times = {"aggregate": seconds(aggregate, [(model, 1) for model in models])}
    sent = [FitRes(Status(Code.OK, ""), ndarrays_to_parameters(model), 1, {}) for model in models]
    times["aggregate_inplace"] = seconds(aggregate_inplace, [(None, result) for result in sent])
    print(json.dumps(times))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
