"""Flower is not installed here, so these clients only have its methods. The examples use it."""

import subprocess
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail import flower
from fedtrail.errors import InputError
from fedtrail.jobs.code import load_code
from fedtrail.member.tasks import open_from_file
from fedtrail.protocol import tensors
from fedtrail.protocol.members import Role
from fedtrail.roles.consent import join_task
from fedtrail.roles.issuer import Issuer
from fedtrail.roles.participant import Participant
from fedtrail.roles.servers import AreaServer, GlobalServer
from fedtrail.simulation.in_process import run_in_this_process
from fedtrail.simulation.plan import Simulation


@dataclass
class Stepper:
    """Adds its step, times the config's, in place."""

    step: float = 1.0
    examples: int = 1

    def get_parameters(self, config):
        return [np.zeros(2, np.float32)]

    def fit(self, parameters, config):
        parameters[0] += self.step * config.get("times", 1)
        return parameters, self.examples, {}

    def evaluate(self, parameters, config):
        return float(parameters[0][0]), 1, {"twice": 2 * float(parameters[0][0])}


def answering(answer):
    return SimpleNamespace(fit=lambda parameters, config: answer)


def trained(client, first=(0.0, 0.0), seed=0):
    job = flower.Job(client, [np.array(first, np.float32)])
    return job.work(None, {}, None).train(job.first_model({}, 0), seed)[0]


def test_area_is_fused_as_by_fedavg_except_that_a_nan_is_left_out(tmp_path):
    clients = [Stepper(1, 1), Stepper(1, 1), Stepper(10, 2), Stepper(np.nan, 100)]

    def client_fn(context):
        assert context.node_config["num-partitions"] == 4
        return SimpleNamespace(numpy_client=clients[context.node_config["partition-id"]])

    run = flower.simulate(
        [client_fn] * 4,
        evaluate=Stepper(),
        config=lambda number: {"times": number},
        rounds=3,
        out=tmp_path / "run",
    )

    mean_step = (1 + 1 + 2 * 10) / 4
    assert run.scores == [-mean_step, -3 * mean_step, -6 * mean_step]
    assert [array.tolist() for array in run.parameters] == [[6 * mean_step] * 2]
    assert run.audit().verdict == "pass"


def test_client_serves_a_live_task_as_a_members_code(consortium, tmp_path):
    code, terms = tmp_path / "job.py", tmp_path / "terms.toml"
    code.write_text(
        "from pathlib import Path\n"
        "import fedtrail.flower\n"
        f"from {__name__} import Stepper\n"
        "def client_fn(context):\n"
        "    return Stepper(float(Path(context.node_config['data']).read_text()))\n"
        "job = fedtrail.flower.Job(client_fn, metric='twice')\n"
    )
    terms.write_text(
        "rounds = 2\nglobal_server = 'hub'\nauditors = []\nsettings = { times = 4 }\n"
        "areas.one = { server = 'hub', participants = ['a', 'b'] }\n"
    )
    hub = consortium.admit("hub", Role.ISSUER | Role.AREA_SERVER | Role.GLOBAL_SERVER)
    members = [consortium.admit(name, Role.PARTICIPANT) for name in "ab"]
    for file, step in ("a", "1"), ("b", "2"):
        (tmp_path / file).write_text(step)

    task = open_from_file(hub, terms, code=str(code), data=tmp_path / "a")
    for actor in hub, *members:
        join_task(actor, task)
    works = [
        load_code(str(code)).work(tmp_path / file, task.terms.policy.settings, None)
        for file in "ab"
    ]
    servers = GlobalServer(hub), [AreaServer(hub)]
    run_in_this_process(
        Simulation(
            task, hub, Issuer(hub, works[0]), *servers, list(map(Participant, members, works))
        )
    )

    assert [round_.score for round_ in task.rounds] == [12, 24]
    assert flower.parameters_of(hub.reader.tensors(task.model))[0].tolist() == [12, 12]


def test_adapter_loads_neither_flower_nor_torch():
    code = "import sys, fedtrail; fedtrail.flower; print({'torch', 'flwr'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@given(st.integers(1, 120))
def test_arrays_keep_their_order_through_a_model_file(count):
    model = flower.Job(None, [np.array([n], float) for n in range(count)]).first_model({}, 0)
    arrays = flower.parameters_of(tensors.parse(tensors.dump(model)))
    assert np.concatenate(arrays).tolist() == list(range(count))


def test_idle_client_returns_the_base_so_that_screening_sees_it():
    base = flower.Job(Stepper()).first_model({}, 0)
    assert tensors.digest(trained(Stepper(0))) == tensors.digest(base)


def test_answer_in_double_precision_takes_the_tasks_dtype():
    (array,) = flower.parameters_of(trained(answering(([np.array([1.0, 2.0])], 1, {}))))
    assert array.dtype == np.float32 and array.tolist() == [1, 2]


def test_training_is_seeded():
    client = SimpleNamespace(fit=lambda parameters, config: ([np.random.rand(2)], 1, {}))
    first, again, other = (tensors.digest(trained(client, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_client_that_cannot_evaluate_gives_no_score():
    model, silent = trained(Stepper()), answering(None)
    inherited = SimpleNamespace(fit=None, evaluate=lambda parameters, config: (0.0, 0, {}))
    for client in silent, inherited:
        assert flower.Job(client).work(None, {}, None).evaluate(model, 0) is None


@pytest.mark.parametrize(
    ("client", "message"),
    [
        (Stepper, "is not a client"),
        ("client", "is not a NumPyClient"),
        (answering([np.ones(2)]), r"must return \(parameters, num_examples"),
        (answering(([], 0, {})), "returned 0 arrays"),
        (answering(([np.ones(3)], 1, {})), r"array 0 as float64 \[3\]"),
        (answering(([np.ones(2, complex)], 1, {})), "array 0 as complex128"),
    ],
)
def test_wrong_client_is_explained(client, message):
    with pytest.raises(InputError, match=message):
        trained(client)


def test_wrong_setup_is_explained(tmp_path):
    with pytest.raises(InputError, match="Give a list of clients"):
        flower.simulate(Stepper(), out=tmp_path / "run")
    with pytest.raises(InputError, match="no first model"):
        flower.simulate([answering(None)], out=tmp_path / "run")
    with pytest.raises(InputError, match="Array 0 is <U1"):
        flower.simulate([Stepper()], initial_parameters=[np.array(["a"])], out=tmp_path / "run")
    with pytest.raises(InputError, match="not made for Flower"):
        flower.parameters_of({"weight": np.ones(1)})
    with pytest.raises(InputError, match=r"no metric 'f1' \(found: twice\)"):
        flower.Job(Stepper(), metric="f1").work(None, {}, None).evaluate(trained(Stepper()), 0)
    assert not (tmp_path / "run").exists()
