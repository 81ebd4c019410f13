import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import fedtrail
from fedtrail.devnet.cache import cache_folder
from fedtrail.errors import FedtrailError, InputError
from fedtrail.fl.training.torch_trainer import tensors_of
from fedtrail.protocol.tensors import digest
from fedtrail.support.executors import cluster_executor

pytestmark = pytest.mark.xdist_group("modules")


def line(seed):
    x = torch.randn(64, 4, generator=torch.Generator().manual_seed(seed))
    return x, x @ torch.tensor([[1.0], [-2.0], [0.5], [3.0]])


AREAS = {"north": [line(1), line(2)], "south": [line(3)]}


def functions():
    """Closures, which travel to other processes by value."""

    def train(model, data):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
        for batch in torch.randperm(64).split(16):
            optimizer.zero_grad()
            (model(data[0][batch]) - data[1][batch]).square().mean().backward()
            optimizer.step()

    x, y = line(9)
    return train, lambda model: -(model(x) - y).square().mean().item()


def linear():
    torch.manual_seed(0)
    return nn.Linear(4, 1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fedtrail.simulate(
        linear(), AREAS, *functions(), rounds=4, out=tmp_path_factory.mktemp("run")
    )


def test_model_learns_and_the_run_folder_is_complete(run):
    assert run.scores == sorted(run.scores)
    assert run.scores[-1] > -1 > run.scores[0]
    files = {str(path.relative_to(run.folder)) for path in run.folder.rglob("*.*")}
    assert files == {
        "model.safetensors",
        "run.car",
        "checkpoint.txt",
        "keys/auditor.key",
        "summary.json",
        "report.html",
    }
    saved = safetensors.torch.load_file(run.folder / "model.safetensors")
    assert torch.equal(saved["weight"], run.model.weight)
    summary = json.loads((run.folder / "summary.json").read_text())
    assert summary["rounds"][0]["weights"] == {"north": 2 / 3, "south": 1 / 3}
    assert (run.audit().verdict, run.audit().fusions_recomputed) == ("pass", 12)


def test_task_stops_at_theta_and_leaves_the_callers_model_and_generator_alone(run, tmp_path):
    model = linear()
    before = digest(tensors_of(model)), torch.get_rng_state().tolist()
    stopped = fedtrail.simulate(model, AREAS, *functions(), theta=run.scores[1], out=tmp_path / "r")
    assert (stopped.status, stopped.scores) == ("reached", run.scores[:2])
    assert (digest(tensors_of(model)), torch.get_rng_state().tolist()) == before


def test_separate_processes_give_the_same_bits(run, tmp_path):
    before = psutil.Process().children(recursive=True)
    apart = fedtrail.simulate(
        linear(), AREAS, *functions(), rounds=4, out=tmp_path / "r", processes=True
    )
    assert digest(tensors_of(apart.model)) == digest(tensors_of(run.model))
    assert psutil.Process().children(recursive=True) == before


def test_dask_gives_the_same_bits_and_audit_also_when_a_worker_is_killed(run, tmp_path):
    from distributed import LocalCluster

    train, evaluate = functions()
    marker = tmp_path / "killed"

    def train_or_die(model, data):
        if model.weight.abs().max() > 1 and not marker.exists():  # From the second round.
            marker.touch()
            os.kill(os.getpid(), 9)
        train(model, data)

    options = {
        "n_workers": 2,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(**options) as cluster,
        cluster_executor(cluster.scheduler_address) as executor,
    ):
        spread = fedtrail.simulate(
            linear(), AREAS, train_or_die, evaluate, rounds=4, out=tmp_path / "r", executor=executor
        )
        assert spread.audit(executor).as_json() == spread.audit().as_json()
    assert marker.exists()
    assert digest(tensors_of(spread.model)) == digest(tensors_of(run.model))


def train_with_kept_adam(model, member):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    if "adam" in member:
        optimizer.load_state_dict(member["adam"])
    for x, y in member["loader"]:
        optimizer.zero_grad()
        (model(x) - y).square().mean().backward()
        optimizer.step()
    member["adam"] = optimizer.state_dict()


def test_state_kept_in_a_participants_data_gives_the_same_bits_on_an_executor(tmp_path):
    def trained(out, **options):
        sets, generator = (TensorDataset(*line(seed)) for seed in (1, 2)), torch.Generator
        members = [{"loader": DataLoader(s, 16, True, generator=generator())} for s in sets]
        areas = {"only": members}
        run = fedtrail.simulate(linear(), areas, train_with_kept_adam, rounds=3, out=out, **options)
        return digest(tensors_of(run.model))

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert trained(tmp_path / "there", executor=pool) == trained(tmp_path / "here")


def test_state_that_cannot_travel_is_refused_on_an_executor(tmp_path):
    def train(model, member):
        member.setdefault("batches", (batch for batch in range(9)))

    with ThreadPoolExecutor(1) as pool, pytest.raises(InputError, match="cannot reach the next"):
        fedtrail.simulate(linear(), {"only": [{}]}, train, out=tmp_path / "r", executor=pool)


class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(4, 4).double().requires_grad_(False)
        self.norm = nn.BatchNorm1d(4)
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.last = nn.Linear(4, 1).bfloat16()
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))

    def forward(self, x):
        x = self.second(self.first(self.norm(self.frozen(x.double()).float())))
        return self.last(x.bfloat16()).float()


def test_batch_norm_tied_weights_bfloat16_and_frozen_layers_go_through(tmp_path):
    torch.manual_seed(0)
    model, (train, _), results = Awkward(), functions(), []

    def recording(model, data):
        train(model, data)
        results.append({name: value.double() for name, value in model.state_dict().items()})

    areas = {"only": [line(1), line(2), line(3)]}
    run = fedtrail.simulate(model, areas, recording, rounds=2, bound=None, out=tmp_path / "r")
    state = run.model.state_dict()
    for name in ("norm.running_var", "first.weight", "last.weight"):
        mean = torch.stack([result[name] for result in results[3:]]).mean(0)
        torch.testing.assert_close(state[name], mean.to(state[name].dtype))
        assert not torch.equal(state[name], model.state_dict()[name])
    assert run.model.second.weight is run.model.first.weight
    assert state["last.weight"].dtype is torch.bfloat16
    assert state["norm.num_batches_tracked"] == 8
    assert torch.equal(state["frozen.weight"], model.frozen.weight)
    assert torch.equal(state["mask"], model.mask)
    assert run.audit().verdict == "pass"


def test_whatever_is_left_out_of_the_model_is_warned_of_by_name(tmp_path, caplog, monkeypatch):
    train, broken = functions()[0], (line(4)[0] * torch.nan, line(4)[1])
    monkeypatch.setenv("FEDTRAIL_CACHE", str(cache_folder()))
    monkeypatch.setenv("HOME", str(tmp_path))
    run = fedtrail.simulate(
        linear(),
        {"north": [line(1), broken, line(2)]},
        lambda model, data: train(model, data) or np.int64(64),
        rounds=np.int64(1),
        delta=np.float32(0.5),
        within_areas="samples",
        out="~/run",
    )
    warnings = [r.getMessage().strip() for r in caplog.records if r.levelname == "WARNING"]
    assert warnings == ["round 1/1: 2 accepted, 1 non_finite in bias (north/2)"]
    assert run.folder == tmp_path / "run"


def fail(model, data):
    raise ZeroDivisionError


def forget_to_step(model, data):
    model(data[0]).square().sum().backward()


def interrupt(model, data):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        ({"train": fail}, ZeroDivisionError, None),
        ({"train": interrupt}, KeyboardInterrupt, None),
        ({"train": lambda model, data: None}, FedtrailError, r"3 unchanged \(north/1, north/2, s"),
        ({"areas": {}}, InputError, "areas"),
        ({"areas": {"north": []}}, InputError, "needs a participant"),
        ({"areas": {"north": line(1)[0]}}, InputError, "a list for each area"),
        ({"delta": 2}, InputError, "delta"),
        ({"bound": "2"}, InputError, "bound"),
        ({"seed": None}, InputError, "seed"),
        ({"rounds": 2.5}, InputError, "whole number"),
        ({"rounds": 10**6, "model": nn.Linear(4, 10**6)}, FedtrailError, "need 240,000.0 GB"),
        ({"evaluate": lambda model: (0.5, 0.9)}, InputError, "returned tuple"),
        ({"model": nn.BatchNorm1d(4), "train": forget_to_step}, InputError, "make the optimiser"),
        ({"rounds": 0}, InputError, "rounds"),
        ({"theta": 0.9}, InputError, "evaluate"),
        ({"model": "a model"}, InputError, "torch.nn.Module"),
        ({"model": nn.Linear(1, 1, dtype=torch.complex64)}, InputError, "complex64"),
    ],
)
def test_failure_leaves_no_process_and_no_half_written_run(tmp_path, change, error, cause):
    before = psutil.Process().children(recursive=True)
    arguments = {"model": linear(), "areas": AREAS, "train": functions()[0], "rounds": 1}
    with pytest.raises(error, match=cause):
        fedtrail.simulate(**arguments | change, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())
    assert psutil.Process().children(recursive=True) == before


def test_run_is_never_overwritten(run):
    with pytest.raises(InputError, match="not an empty folder"):
        fedtrail.simulate(linear(), AREAS, *functions(), out=run.folder)
