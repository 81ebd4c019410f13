"""The rounds on Flower's legacy gRPC runtime.

server ADDRESS PARAMETERS PARTICIPANTS ROUNDS  |  client ADDRESS NUMBER MARKS
"""

import sys

from flwr.client import NumPyClient, start_client
from flwr.common import ndarrays_to_parameters
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg
from noise import add_noise, zeros


def server(address, parameters, participants, rounds):
    strategy = FedAvg(
        fraction_evaluate=0,
        min_fit_clients=int(participants),
        min_available_clients=int(participants),
        accept_failures=False,
        initial_parameters=ndarrays_to_parameters(zeros(int(parameters))),
        on_fit_config_fn=lambda number: {"round": number},
    )
    start_server(server_address=address, config=ServerConfig(int(rounds)), strategy=strategy)


def client(address, number, marks):
    class Noisy(NumPyClient):
        def fit(self, parameters, config):
            return add_noise(parameters, (int(number), config["round"]), marks), 1, {}

    start_client(server_address=address, client=Noisy().to_client(), insecure=True)


if __name__ == "__main__":
    {"server": server, "client": client}[sys.argv[1]](*sys.argv[2:])
