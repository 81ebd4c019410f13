"""An ordinary Flower client: softmax regression on a share of scikit-learn's digits.

Nothing here knows of fedtrail.
"""

import numpy as np
from flwr.client import NumPyClient
from sklearn.datasets import load_digits

CLIENTS, ROUNDS = 3, 5


def fit_config(server_round):
    return {"learning-rate": 1 / server_round}


class DigitsClient(NumPyClient):
    def __init__(self, partition):
        images, digits = load_digits(return_X_y=True)
        own = np.split(np.arange(len(digits)), [150, 450])[partition]  # Of unequal sizes.
        self.images, self.digits = images[own] / 16, digits[own]

    def get_parameters(self, config):
        return [np.zeros((64, 10)), np.zeros(10)]

    def fit(self, parameters, config):
        weights, biases = parameters
        for batch in np.array_split(np.arange(len(self.digits)), len(self.digits) // 30):
            errors = chances(self.images[batch], weights, biases) - np.eye(10)[self.digits[batch]]
            weights -= config["learning-rate"] * self.images[batch].T @ errors / len(batch)
            biases -= config["learning-rate"] * errors.mean(axis=0)
        return [weights, biases], len(self.digits), {}

    def evaluate(self, parameters, config):
        answers = chances(self.images, *parameters)
        loss = -np.log(answers[np.arange(len(answers)), self.digits]).mean()
        accuracy = (answers.argmax(axis=1) == self.digits).mean()
        return float(loss), len(self.digits), {"accuracy": float(accuracy)}


def chances(images, weights, biases):
    odds = np.exp(images @ weights + biases)
    return odds / odds.sum(axis=1, keepdims=True)


def client_fn(context):
    return DigitsClient(context.node_config["partition-id"]).to_client()
