"""Running Flower: in an environment of its own, on loopback, and with nothing that calls out."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.measuring import command, require
from fedtrail.devnet.cache import INSTALL_LIMIT_S, cache_folder, run_installer
from fedtrail.devnet.processes import LOOPBACK
from fedtrail.support.locks import locked

VERSION = "1.42.0"
APP = Path(__file__).with_name("flower_app")
OFFLINE = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
}
_LIMIT_S = 900


def environment():
    """Flower's virtual environment, made on first use. It has no Ray, which probes the network."""
    folder = cache_folder() / f"flower-{VERSION}-{sys.implementation.cache_tag}"
    # Made in place, as an environment cannot be moved, so a mark says that it is complete.
    with locked(folder.with_name(f"{folder.name}.lock"), "installing Flower", INSTALL_LIMIT_S):
        if not (folder / "complete").exists():
            run_installer([sys.executable, "-m", "venv", "--clear", folder], "pip", "Python")
            pip = [folder / "bin/python", "-m", "pip", "install", f"flwr=={VERSION}"]
            run_installer(pip, "Flower", "PyPI")
            (folder / "complete").touch()
    return folder


def aggregation_seconds(parameters, count, runs, scratch):
    """The seconds of each of Flower's averaging functions, by name."""
    script = environment() / "bin/python", APP / "aggregation.py"
    return json.loads(command(*script, parameters, count, runs, env=_settings(scratch)).result)


def legacy_rounds(parameters, participants, rounds, marks):
    """Run on `start_server` and `start_client` until everyone has begun the last round."""
    port = free_port()
    script, address = ("python", APP / "legacy.py"), f"{LOOPBACK}:{port}"
    with _Fleet(marks.parent) as fleet:
        fleet.start(*script, "server", address, parameters, participants, rounds)
        fleet.wait(lambda: _listening(port))
        for number in range(participants):
            fleet.start(*script, "client", address, number, marks)
        fleet.wait(lambda: _count(marks) >= participants * rounds)


def superlink_rounds(parameters, participants, rounds, marks):
    """The same on a SuperLink and its SuperNodes, with their default isolation."""
    port, home = free_port(), marks.parent
    address, local = f"{LOOPBACK}:{port}", ("--insecure", "--host", LOOPBACK, "--port")
    (home / "config.toml").write_text(
        f'[superlink]\ndefault = "bench"\n\n[superlink.bench]\naddress = "{address}"\n'
        "insecure = true\n"
    )
    config = f"{parameters=} {participants=} {rounds=} marks='{marks}'"
    with _Fleet(home) as fleet:
        fleet.start("flower-superlink", *local, port, "--disable-runtime-dependency-installation")
        fleet.wait(lambda: _listening(port))
        for _ in range(participants):
            fleet.start("flower-supernode", *local, free_port(), "--superlink", address)
        fleet.start("flwr", "run", APP, "bench", "--run-config", config)
        fleet.wait(lambda: _count(marks) >= participants * rounds)


def free_port():
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


class _Fleet(ExitStack):
    """Flower's processes, which end with the block, as do the processes that they started."""

    def __init__(self, home):
        super().__init__()
        self._home, self._log, self._processes = home, home / "flower.log", []

    def start(self, program, *arguments):
        line = [environment() / "bin" / program, *map(str, arguments)]
        self._processes.append(self.enter_context(_running(line, self._home, self._log)))

    def wait(self, done):
        give_up = time.monotonic() + _LIMIT_S
        while not done():
            healthy = time.monotonic() < give_up and not any(p.poll() for p in self._processes)
            require(healthy, f"Flower stopped or stalled:\n{self._log.read_text()[-2000:]}")
            time.sleep(0.2)


@contextmanager
def _running(line, home, log):
    with log.open("ab") as output:
        env = os.environ | _settings(home)
        process = psutil.Popen(line, env=env, cwd=home, stdout=output, stderr=subprocess.STDOUT)
    try:
        yield process
    finally:
        family = [process]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.suspend()  # So that it starts no other meanwhile.
                family += member.children()
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def _settings(home):
    path = f"{environment() / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return OFFLINE | {"FLWR_HOME": str(home), "PATH": path, "no_proxy": LOOPBACK}


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _count(marks):
    return marks.read_bytes().count(b"\n") if marks.exists() else 0
