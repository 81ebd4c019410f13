"""The commands in docs/consortium.md and docs/containers.md, as they stand there."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from fedtrail.devnet import ports, programs
from tests.harness.homes import until
from tests.harness.organisations import CODE

ROOT = Path(__file__).parents[2]
GUIDE = "".join((ROOT / "docs" / page).read_text() for page in ("consortium.md", "containers.md"))
COMPOSE = programs.Program(
    "docker-compose", "docker-compose", "5", "bin/docker-compose", "docker-compose", (2,), (6,)
)
OWN_WORK = f"--code {CODE} --data /files/seed"
TERMS = """
rounds = 2
global_server = "global"
auditors = ["auditor"]
areas.city = { server = "area", participants = ["participant"] }
"""


def blocks(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL))


def test_the_guide_leads_from_nothing_to_an_audited_model(homes):
    """The shell runs all but `fedtrail` itself, which is forked to spare its imports."""
    background, output = [], ""
    for statement in re.findall(r"(?m)^(.*<<'END'\n(?s:.*?)\nEND|.+)$", blocks("sh")):
        if switch := re.fullmatch(r"export FEDTRAIL_HOME=\$PWD/(\w+)", statement):
            home = switch[1]
        elif statement == "wait":
            while background:
                background.pop().finish()
        elif not statement.startswith("fedtrail "):
            subprocess.run(["bash", "-euc", statement], cwd=homes.folder, check=True)
        elif statement.endswith(" &"):
            background.append(homes.start(home, *shlex.split(statement)[1:-1]))
        else:
            output += homes.run(home, *shlex.split(statement)[1:]).stdout
    assert "round 3: signed off, score 1.0000" in output
    assert "audit: pass" in output
    assert load_file(homes.folder / "model.safetensors")["weight"].shape == (2, 2)


@pytest.fixture(scope="module")
def services():
    variables = {"FEDTRAIL_PASSWORD": "", "FEDTRAIL_IPFS_TOKEN": "0123456789abcdef"}
    variables |= {"ISSUER_OPTIONS": OWN_WORK, "PARTICIPANT_OPTIONS": OWN_WORK}
    compose = programs.locate(COMPOSE) or programs.from_conda(COMPOSE)
    command = [compose, "--profile", "*", "config", "--format", "json"]
    config = subprocess.check_output(command, cwd=ROOT, env=os.environ | variables)
    return json.loads(config)["services"]


def test_containers_publish_on_loopback_only_and_keep_their_state_apart(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 2
    for name, service in services.items():
        assert {v["target"]: v["source"] for v in service["volumes"]}["/state"] == name
        assert "healthcheck" in service or "profiles" in service


def test_one_service_builds_the_image_and_is_started_first(services):
    (builder,) = (name for name, service in services.items() if "build" in service)
    assert {service["image"] for service in services.values()} == {services[builder]["image"]}
    assert {"--build", builder} <= set(blocks("bash").splitlines()[0].split())


def test_health_checks_need_no_recent_docker_engine(services):
    known = {"test", "interval", "timeout", "start_period", "retries"}
    assert all(set(service.get("healthcheck", ())) <= known for service in services.values())


def test_the_image_takes_the_cpu_build_of_the_pinned_torch_before_anything_else():
    recipe = (ROOT / "Dockerfile").read_text()
    first = shlex.split(re.search(r"uv pip install (.*) \\", recipe)[1])
    assert first[-1] == "torch" and first[first.index("--constraint") + 1].endswith("ints.txt")
    backend = first[first.index("--torch-backend") + 1].removeprefix("$")
    assert f"\nARG {backend}=cpu\n" in recipe


class PlainCompose:
    """Does what `docker compose` would, with processes for containers and folders for volumes."""

    def __init__(self, homes, services):
        self.homes, self.services, self.running = homes, services, {}
        chain, ipfs = (
            str(ports.choose_port("127.0.0.1", None, None, relocated=False)) for _ in "ab"
        )
        self.places = {"0.0.0.0": "127.0.0.1", "//chain": "//127.0.0.1", "//ipfs": "//127.0.0.1"}
        self.places |= {"8545": chain, "5001": ipfs}

    def start(self, name, arguments):
        places = self.places | {"/files": f"files-{name}"}
        pattern = "|".join(rf"(?<![\w-]){re.escape(place)}\b" for place in places)

        def moved(text):
            return re.sub(pattern, lambda match: places[match[0]], text)

        variables = self.services[name].get("environment", {})
        self.homes.variables[name] = {key: moved(value) for key, value in variables.items()}
        return self.homes.start(name, *map(moved, arguments))

    def healthy(self, name):
        assert self.running[name].process.is_alive(), self.running[name].stderr
        kind, program, *arguments = self.services[name]["healthcheck"]["test"]
        assert (kind, program) == ("CMD", "fedtrail")
        (check := self.start(name, arguments)).process.join()
        return check.process.exitcode == 0

    def up(self, *names):
        names = names or [name for name, s in self.services.items() if "profiles" not in s]
        for name in (name for name in names if name not in self.running):
            self.running[name] = self.start(name, self.services[name]["command"])
        for name in names:
            if name in ("chain", "ipfs"):  # Spares the polling; the check must still pass.
                until(lambda name=name: "is ready" in self.running[name].stdout or self.ended(name))
            until(lambda name=name: self.healthy(name))

    def ended(self, name):
        return not self.running[name].process.is_alive()

    def run(self, name, *arguments):
        return self.start(name, arguments).finish()

    def down(self):
        for command in reversed(self.running.values()):
            command.process.terminate()
            command.finish()


def has_caught_up(home):
    with home.chain() as chain:
        return home.saved_checkpoint(chain.ledger.domain) == chain.ledger.checkpoint


def test_the_containers_commands_finish_a_task_as_plain_processes(homes, services):
    for name in ("issuer", "participant"):
        (homes.folder / f"files-{name}").mkdir()
        homes.write(f"files-{name}/seed", str(len(name)))
    homes.write("files-issuer/terms.toml", TERMS)
    compose, outputs = PlainCompose(homes, services), ""
    for line in blocks("bash").replace("task open", f"task open --code {CODE}").splitlines():
        words = [word for word in shlex.split(line) if word not in ("--build", "--wait", "--rm")]
        assert words[:2] == ["docker", "compose"]
        if "audit" in words:  # A person would not type it within moments of the last record.
            until(lambda: has_caught_up(homes["auditor"]))
        if done := getattr(compose, words[2])(*words[3:]):
            outputs += done.stdout
    assert "round 2: signed off, score 0." in outputs
    assert "audit: pass" in outputs
