"""The same clients under fedtrail, which leaves a run that anyone can audit."""

import numpy as np
from client import CLIENTS, ROUNDS, client_fn, fit_config

import fedtrail.flower

run = fedtrail.flower.simulate(
    [client_fn] * CLIENTS, evaluate=client_fn, metric="accuracy", config=fit_config, rounds=ROUNDS
)
np.savez("fedtrail.npz", *run.parameters)
print(f"accuracy {run.scores[-1]:.2f}, audit {run.audit().verdict}")
