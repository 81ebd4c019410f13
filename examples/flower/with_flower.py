"""The clients under Flower's FedAvg, on this machine: python with_flower.py [PORT]"""

import os
import sys
from multiprocessing import Event, Process

os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}

import numpy as np
from client import CLIENTS, ROUNDS, DigitsClient, fit_config
from flwr.client import start_client
from flwr.common import ndarrays_to_parameters
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg


def join(address, partition, serving):
    serving.wait()
    start_client(server_address=address, client=DigitsClient(partition).to_client(), insecure=True)


def main(port=8080):
    address, serving = f"127.0.0.1:{port}", Event()
    for partition in range(CLIENTS):
        Process(target=join, args=(address, partition, serving), daemon=True).start()

    def save(server_round, parameters, config):
        serving.set()  # Flower first calls this once it is listening.
        np.savez("flower.npz", *parameters)

    strategy = FedAvg(
        initial_parameters=ndarrays_to_parameters(DigitsClient(0).get_parameters({})),
        min_fit_clients=CLIENTS,
        min_available_clients=CLIENTS,
        fraction_evaluate=0,
        on_fit_config_fn=fit_config,
        evaluate_fn=save,
    )
    start_server(server_address=address, config=ServerConfig(ROUNDS), strategy=strategy)


if __name__ == "__main__":
    main(*sys.argv[1:])
