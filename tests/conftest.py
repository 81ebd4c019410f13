import os
import shutil
import subprocess
import sys
from multiprocessing import forkserver, resource_tracker
from pathlib import Path

import psutil
import pytest
from hypothesis import settings

from fedtrail.devnet.chain import throwaway_chain
from fedtrail.devnet.kubo import throwaway_kubo
from fedtrail.simulation.deployment import consortium_on

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_process_is_left():
    yield
    # These two would end by themselves, but only a moment after the tests have.
    forkserver._forkserver._stop()
    resource_tracker._resource_tracker._stop()
    _, left = psutil.wait_procs(psutil.Process().children(recursive=True), timeout=30)
    assert [process.cmdline() for process in left] == []


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Keep every test away from the developer's own state."""
    monkeypatch.setenv("FEDTRAIL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("FEDTRAIL_PASSWORD", "test")
    return tmp_path / "home"


@pytest.fixture(scope="session")
def data():
    """The folder of real trajectories."""
    if not os.environ.get("FEDTRAIL_DATA"):
        pytest.skip("FEDTRAIL_DATA does not name a folder of real trajectories")
    return Path(os.environ["FEDTRAIL_DATA"]).resolve()


@pytest.fixture(scope="session")
def cli():
    """Run the real program; `status` is the exit status that it must have."""

    def run(*arguments, status=0, home=None, cwd=None):
        done = subprocess.run(
            [sys.executable, "-m", "fedtrail", *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=400,
            cwd=cwd,
            env=os.environ | ({"FEDTRAIL_HOME": str(home)} if home else {}),
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no Chromium is on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, timeout=0)


@pytest.fixture(scope="session")
def kubo_node():
    with throwaway_kubo() as node:
        yield node


@pytest.fixture(scope="session")
def anvil():
    with throwaway_chain() as node:
        yield node


@pytest.fixture(scope="session")
def ganache():
    with throwaway_chain("ganache") as node:
        yield node


def pytest_addoption(parser):
    parser.addoption("--chain", default="anvil", help="Most tests' chain: anvil or ganache.")


@pytest.fixture
def consortium(request, kubo_node):
    """A fresh deployment on the shared chain, whose clock no test may move."""
    chain = request.getfixturevalue(request.config.getoption("--chain"))
    with consortium_on(chain.url, kubo_node) as fresh:
        yield fresh
