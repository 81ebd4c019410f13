"""The commands that work on a deployment, each on a short history and on a long one."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from benchmarks.bench import PARAMETERS, PASSWORD
from benchmarks.measuring import fedtrail
from benchmarks.tasks import evidence_options
from benchmarks.transfer import write_random
from fedtrail.devnet import persistent
from fedtrail.member.home import Home
from fedtrail.member.keystore import load_key
from fedtrail.roles.actor import Actor
from fedtrail.roles.consent import join_task
from fedtrail.roles.issuer import Issuer, cancel_task
from fedtrail.simulation.in_process import run_in_this_process

_TERMS = f"""
rounds = 2
global_server = "global-server"
auditors = ["auditor"]
settings = {{ parameters = {PARAMETERS} }}
areas.one = {{ server = "area0/server", participants = ["newcomer"] }}
"""
_CODE = "--code", "benchmarks.tasks:job"


def consortium(bench):
    histories = bench.short_history, bench.long_history
    counts = (len(history.consortium.chain.sync().entries) for history in histories)
    yield "Command", *(c for count in counts for c in (f"{count:,} records", "Peak memory"))
    for steps in zip(*(_walk(bench, history) for history in histories), strict=True):
        yield f"`{steps[0][0]}`", *(cell for _, found in steps for cell in found)
    for name, found in _services(bench, bench.short_history):
        yield f"`{name}`", *found, "", ""


def _walk(bench, history):
    """A newcomer joins, runs a task, publishes, and traces the history's own task."""
    folder, operator = bench.folder(), history.env
    env = operator | bench.home()

    def step(name, *arguments, env=env):
        return name, bench.attempt(fedtrail, *name.split(), *arguments, env=env)

    deployment, request = Home(Path(operator["FEDTRAIL_HOME"])).deployment_file, folder / "request"
    roles = "--role", "participant", "--role", "issuer"
    yield step("key new")
    yield step("member request", "newcomer", *roles, "--join", deployment, "--out", request)
    yield step("member admit", request, "--yes", env=operator)
    yield step("member list")
    (terms := folder / "terms.toml").write_text(_TERMS)
    yield step("task open", terms, *_CODE)
    yield step("task join", 2, "--yes")
    key = load_key(Home(Path(env["FEDTRAIL_HOME"])).key_files()[0], lambda: PASSWORD)
    yield _with_servers(history, key, lambda: step("run participant", *_CODE, "--task", 2))
    yield step("task status")
    yield step("task watch", 1)
    yield step("task result", 2, "--out", folder / "model.safetensors")
    file = write_random(folder / "model.bin", 10**6)
    yield step("publish", file, "--name", "model", "--parent", "task:1", "--to", "operator")
    yield step("share", "model", "--to", "auditor")
    yield step("list")
    signer = f"0x{key.public.address.hex()}"
    yield step("pull", "model", "--signed-by", signer, "--out", folder / "copy.bin")
    yield step("checkpoint")
    yield step("lineage", "model")
    yield step("impact", "area0/1")
    yield step("export", "task:1", "--out", folder / "task.car")
    bundle, evidence = history.evidence / "run.car", evidence_options(history.evidence)
    yield step("explore", bundle, *evidence, "--out", folder / "explorer.html")
    yield step("recall", "model", "--reason", "It was only a benchmark.")
    yield step("key rotate", "--yes")
    yield step("member revoke", "newcomer", "--yes", env=operator)


def _with_servers(history, key, participate):
    """Call `participate` while a thread here plays the second task's other roles."""
    shared, simulation = history.consortium, history.simulation
    task, issuer = shared.chain.sync().task(2), Issuer(Actor(shared.chain, shared.kubo, [key]))
    servers = simulation.global_server, simulation.area_servers[0]
    for server in servers:
        join_task(server.actor, task)
    others = replace(
        simulation, task=task, issuer=issuer, area_servers=[servers[1]], participants=[]
    )
    with ThreadPoolExecutor() as threads:
        playing = threads.submit(run_in_this_process, others)
        try:
            return participate()
        finally:
            if not shared.chain.sync().task(2).ended:
                cancel_task(shared.operator, task)
            playing.result()


def _services(bench, history):
    env, url = bench.home(), history.consortium.chain.deployment.rpc
    try:
        for name, label in [("up", "up, the first time"), ("doctor", "doctor"), ("down", "down")]:
            yield label, bench.attempt(fedtrail, name, env=env)
        yield "up, again", bench.attempt(fedtrail, "up", env=env)
    finally:
        persistent.stop(Home(Path(env["FEDTRAIL_HOME"])).services)
    yield "deploy", bench.attempt(fedtrail, "deploy", url, env=bench.home())
