"""Whatever happens around a run, its signed-off rounds and the user's own files stay."""

import errno
import fcntl
import json
import os
from pathlib import Path

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file

from fedtrail import flower
from fedtrail.errors import InputError, TransientError
from fedtrail.simulation import runs
from fedtrail.simulation.runs import audit_run, run_plan
from tests.toy import toy_plan


class Client:
    """Adds 1 to the model in each round, after calling `also` with the round's number."""

    def __init__(self, also=lambda number: None):
        self.also = also

    def get_parameters(self, config):
        return [np.zeros(1)]

    def fit(self, parameters, config):
        self.also(parameters[0][0] + 1)
        return [parameters[0] + 1], 1, {}

    def evaluate(self, parameters, config):
        self.also(parameters[0][0])
        return 0.0, 1, {}


def rounds_in(folder):
    return flower.parameters_of(load_file(folder / "model.safetensors"))[0][0]


def raising(error, in_round):
    def also(number):
        if number == in_round:
            raise error

    return Client(also)


def test_training_may_log_into_the_run_folder(tmp_path):
    def log(number):
        (tmp_path / "run").mkdir(exist_ok=True)
        with (tmp_path / "run/train.log").open("a") as file:
            print(int(number), file=file)

    run = flower.simulate([Client(log)], rounds=2, out=tmp_path / "run")
    assert (run.folder, rounds_in(run.folder), run.audit().verdict) == (tmp_path / "run", 2, "pass")
    assert (run.folder / "train.log").read_text() == "1\n2\n"


@pytest.mark.parametrize("name", ["model.safetensors", "report.html", "keys/auditor.key"])
def test_users_file_with_one_of_our_names_stays_and_so_does_the_run(tmp_path, caplog, name):
    def write(number):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")

    run = flower.simulate([Client(write)], rounds=1, out=tmp_path)
    assert (tmp_path / name).read_text() == "mine"
    assert (run.folder, run.audit().verdict) == (tmp_path / "run-2", "pass")
    assert str(run.folder) in caplog.text


def test_training_may_change_the_working_directory(tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    run = flower.simulate([Client(lambda _: os.chdir(elsewhere))], rounds=1, out="run")
    assert (run.folder, run.audit().verdict) == (tmp_path / "run", "pass")
    assert not list(elsewhere.iterdir())


@pytest.mark.parametrize(
    ("error", "failing"),
    [(ZeroDivisionError, "fit"), (KeyboardInterrupt, "fit"), (ZeroDivisionError, "evaluate")],
)
def test_late_error_is_raised_and_the_signed_off_rounds_are_kept(tmp_path, error, failing):
    clients = {"fit": Client(), "evaluate": Client(), failing: raising(error, in_round=3)}
    with pytest.raises(error) as caught:
        flower.simulate([clients["fit"]], evaluate=clients["evaluate"], out=tmp_path)
    assert caught.value.__notes__ == [f"The run up to round 2 is kept in {tmp_path}."]
    assert (rounds_in(tmp_path), audit_run(tmp_path).verdict) == (2, "pass")
    assert json.loads((tmp_path / "summary.json").read_text())["status"] == "cancelled"
    assert (tmp_path / "report.html").exists()


def test_rounds_are_kept_when_a_roles_process_fails(tmp_path):
    with pytest.raises(Exception, match="The process of clients/1 failed"):
        flower.simulate([raising(ZeroDivisionError, in_round=2)], out=tmp_path, processes=True)
    assert (rounds_in(tmp_path), audit_run(tmp_path).verdict) == (1, "pass")


def test_model_is_kept_when_the_kubo_node_dies(tmp_path):
    others = psutil.Process().children(recursive=True)

    def kill_kubo(number):
        for child in psutil.Process().children(recursive=True):
            if number == 2 and child not in others and child.name() == "ipfs":
                child.kill()

    with pytest.raises(TransientError, match="does not answer"):
        flower.simulate([Client(kill_kubo)], out=tmp_path)
    assert rounds_in(tmp_path) == 1


def test_run_is_kept_when_its_report_cannot_be_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "write_run_report", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        flower.simulate([Client()], rounds=1, out=tmp_path)
    assert (rounds_in(tmp_path), audit_run(tmp_path).verdict) == (1, "pass")


def test_run_is_kept_when_a_jobs_last_step_raises(tmp_path):
    with pytest.raises(ZeroDivisionError), run_plan(toy_plan(sizes=(1,), rounds=1), tmp_path):
        raise ZeroDivisionError
    assert audit_run(tmp_path).verdict == "pass"
    assert json.loads((tmp_path / "summary.json").read_text())["status"] == "exhausted"
    assert (tmp_path / "report.html").exists()


def test_ctrl_c_while_the_bundle_is_written_does_not_lose_it(tmp_path, monkeypatch):
    def interrupt_once(*_):
        monkeypatch.setattr(runs, "write_bundle", write_bundle)
        raise KeyboardInterrupt

    write_bundle = runs.write_bundle
    monkeypatch.setattr(runs, "write_bundle", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        flower.simulate([Client()], rounds=1, out=tmp_path)
    assert audit_run(tmp_path).verdict == "pass"


def test_second_run_into_a_folder_is_refused_before_it_trains(tmp_path):
    with (
        pytest.raises(InputError, match="Another run is being written"),
        run_plan(
            toy_plan(), tmp_path, alter_roles=lambda _: flower.simulate([Client()], out=tmp_path)
        ),
    ):
        pass
    assert not list(tmp_path.iterdir())


def test_two_runs_are_both_kept_on_a_disk_that_cannot_lock_a_folder(tmp_path, monkeypatch):
    def flock(descriptor, operation):
        if Path(f"/dev/fd/{descriptor}").is_dir():
            raise OSError(errno.EBADF, "Bad file descriptor")
        real(descriptor, operation)

    def other_run(_):
        flower.simulate([Client()], rounds=2, out=tmp_path)

    real = fcntl.flock
    monkeypatch.setattr(fcntl, "flock", flock)
    with run_plan(toy_plan(sizes=(1,), rounds=1), tmp_path, alter_roles=other_run):
        pass
    assert rounds_in(tmp_path) == 2
    assert [audit_run(run).verdict for run in (tmp_path, tmp_path / "run-2")] == ["pass"] * 2
