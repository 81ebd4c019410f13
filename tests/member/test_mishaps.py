"""Signals, a full disk, two commands at once and mistakes: a clear message, and nothing lost."""

import os
import signal
from dataclasses import replace

import numpy as np
from safetensors.numpy import save_file

from fedtrail.devnet.kubo import throwaway_kubo
from fedtrail.ipfs.swarm import new_swarm_key
from fedtrail.ipfs.unixfs import Hashed
from fedtrail.protocol.bodies import (
    Input,
)
from fedtrail.protocol.kinds import Kind, Purpose
from tests.devnet.calls import ipfs
from tests.harness.homes import until
from tests.harness.organisations import CODE
from tests.member.calls import ledger_of, open_pair, pair_terms, start_pair

SWALLOWS_CTRL_C = """
import sys, time
from examples.numpy_job import Regression

class Patient(Regression):
    def work(self, data, settings, device):
        return self

    def train(self, base, seed):
        try:
            print("training", file=sys.stderr, flush=True)
            time.sleep(1000)
        except KeyboardInterrupt:
            pass
        return {"w": base["w"] + 1}, 1

job = Patient()
"""


def test_sigterm_stops_a_server_whose_threads_wait_for_content_that_nobody_serves(operator):
    with throwaway_kubo(new_swarm_key()) as node:  # Online, so a missing CID hangs.
        for name in ("operator", "harbour"):
            operator.lend_node(name, node)
        terms = "global_server = 1\nauditors = []\ndeadlines.area_model = 100_000\n"
        operator.write("terms.toml", terms + "areas.city = { server = 1, participants = [1, 2] }")
        operator.run("operator", "task", "open", "terms.toml", "--code", CODE)
        operator.run_all((name, "task", "join", "--yes", 1) for name in ("operator", "harbour"))
        for name in ("operator", "harbour"):
            with operator[name].actor() as actor:
                task, unserved = actor.ledger.task(1), Hashed([name.encode()])
                list(unserved)
                body = Input(7, task.fresh_channel(Purpose.UPDATES).index)
                update = actor.in_round(Kind.UPDATE, task, body=body)
                actor.send(replace(update, cid=unserved.cid))
        server = operator.start("operator", "run", "area-server", "--task", 1)
        until(lambda: len(ipfs(node, "bitswap/wantlist").json()["Keys"] or []) == 2)
        server.process.terminate()
        assert server.finish().stderr.endswith("Stopped.\n")
    assert not ledger_of(operator).task(1).round.area_models


def test_ctrl_c_in_the_middle_of_training_sends_no_half_trained_update(operator):
    code = operator.write("patient.py", SWALLOWS_CTRL_C)
    open_pair(operator)
    role = operator.start("harbour", "run", "participant", "--task", 1, "--code", code)
    os.kill(role.says("training").process.pid, signal.SIGINT)
    assert role.finish().stderr.endswith("Stopped.\n")
    assert ledger_of(operator).task(1).round.inputs == [{}]


def test_the_same_role_does_not_run_twice_from_one_home(operator):
    first = operator.start("harbour", "run", "area-server").says("runs as")
    second = operator.run("harbour", "run", "area-server", status=1)
    assert "running as this home's area-server" in second.stderr
    assert first.process.is_alive()


def test_commands_that_share_a_key_all_succeed_at_once(operator):
    for number in range(4):
        operator.write(f"{number}.bin", f"model {number}")
    published = operator.run_all(
        ("operator", "publish", f"{number}.bin", "--name", f"model-{number}", "--json")
        for number in range(4)
    )
    listed = operator.run("harbour", "list", "--json").json()
    assert sorted(row["ref"] for row in listed) == [done.json()["ref"] for done in published]


def test_a_full_disk_leaves_no_part_of_a_file_and_the_command_works_later(operator):
    (operator.folder / "big.bin").write_bytes(content := os.urandom(100_000))
    signer = operator.run("operator", "publish", "big.bin", "--name", "big", "--json").json()
    before = set(operator.folder.iterdir())
    pull = ("harbour", "pull", "big", "--signed-by", signer["signer"], "--out", "pulled")
    assert "File too large" in operator.run(*pull, status=1, largest_file=10_000).stderr
    assert set(operator.folder.iterdir()) == before
    operator.run(*pull)
    assert (operator.folder / "pulled").read_bytes() == content

    keys = operator["harbour"].key_files()
    operator.run("harbour", "key", "rotate", "--yes", status=1, largest_file=300)
    assert list(keys[0].parent.iterdir()) == keys
    assert len(ledger_of(operator).members.find("harbour").keys) == 1


def test_an_open_that_was_cut_short_is_finished_by_the_same_command(operator):
    opening = ("operator", "task", "open", pair_terms(operator), "--code")
    dies = "import os, fedtrail.roles.actor as a\na.Actor.seal_tensors = lambda *_: os._exit(9)\n"
    operator.run(*opening, operator.write("dies.py", dies + CODE.read_text()), status=9)
    assert "the first model" in operator.run("harbour", "task", "status", 1).stdout
    assert operator.run(*opening, CODE).stdout == "1\n"
    assert ledger_of(operator).task(1).first_model
    second = operator.run(*opening, CODE)
    assert second.stdout == "2\n" and "Task 1 has the same terms" in second.stderr


def test_a_starting_model_that_the_job_cannot_load_opens_no_task(operator):
    code = "import fedtrail, torch\njob = fedtrail.Job(build=lambda _: torch.nn.PReLU(3), train=id)"
    opening = ("task", "open", pair_terms(operator), "--code", operator.write("own.py", code))
    for size in (2, 3):
        save_file({"weight": np.ones(size, np.float32)}, operator.folder / f"{size}.safetensors")
    refusal = operator.run("operator", *opening, "--from", "2.safetensors", status=2)
    assert "weight is float32 [2] in it, and float32 [3] in the job's" in refusal.stderr
    assert operator.run("operator", *opening, "--from", "3.safetensors").stdout == "1\n"


def test_a_mistake_in_a_members_own_code_is_named_by_its_line(operator):
    opening = ("operator", "task", "open", pair_terms(operator), "--code")
    for source, message in {
        "import os\ndef f(:\n": "line 2: SyntaxError",
        "\n\nimport no_such_module\n": "line 3: ModuleNotFoundError",
        "model = 1\n": "has no fedtrail.Job named job",
    }.items():
        assert message in operator.run(*opening, operator.write("own.py", source), status=2).stderr
    assert not ledger_of(operator).tasks
    open_pair(operator)
    operator.write("harbour.data", "not a seed")
    own = ("--task", 1, "--code", CODE, "--data", "harbour.data")
    assert "ValueError" in operator.run("harbour", "run", "participant", *own, status=2).stderr


def test_mistakes_about_tasks_are_refused_by_name(operator):
    operator.run("operator", "task", "open", pair_terms(operator), "--code", CODE)
    for name, arguments, status, message in [
        ("operator", ("run", "area-server", "--task", 1), 2, "fedtrail task join 1"),
        ("harbour", ("run", "area-server", "--task", 1), 2, "as area-server, but as participant"),
        ("harbour", ("task", "result", 1, "--out", "m"), 1, "has no model yet"),
        ("harbour", ("run", "issuer"), 2, "not as issuer"),
        ("harbour", ("run", "participant"), 2, "--data"),
        ("harbour", ("task", "join", "--yes", 7), 2, "There is no task 7"),
        ("harbour", ("task", "cancel", "--yes", 1), 1, "Only its issuer, operator,"),
        ("harbour", ("task", "open", "terms.toml", "--code", CODE), 2, "harbour as issuer"),
        ("operator", ("task", "open", "terms.toml"), 2, "--code"),
        ("nobody", ("task", "status"), 2, "fedtrail up"),
    ]:
        assert message in operator.run(name, *arguments, status=status).stderr
    shown = operator.run("harbour", "task", "join", "--yes", 1)
    assert "What you send can be read by: operator." in shown.stdout
    assert shown.stderr.endswith("  fedtrail run participant --task 1 --code FILE.py --data PATH\n")
    waits = operator.run("harbour", "task", "status", 1).stdout
    assert waits.startswith("task 1: joining\n  waiting for joining from operator, until")
    for _ in range(2):
        operator.run("operator", "task", "cancel", "--yes", 1)
    assert operator.run("harbour", "task", "list", "--json").json()[0]["status"] == "cancelled"
    assert (
        "it is cancelled" in operator.run("operator", "task", "join", "--yes", 1, status=1).stderr
    )


def test_an_auditor_says_when_evidence_could_not_be_had(operator):
    task = open_pair(operator)
    for role in start_pair(operator, "--task", task):
        role.finish()
    with throwaway_kubo() as empty:
        operator.lend_node("operator", empty)
        short = operator.run("operator", "run", "auditor", "--task", task, status=1)
    assert "No node served the content of 7 of task 1's records" in short.stderr
