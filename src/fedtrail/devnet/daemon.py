"""A service that outlives the command that started it, and the state file that finds it again."""

import os
import secrets
import subprocess
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NoReturn

import msgspec
import psutil

from fedtrail.devnet import processes
from fedtrail.devnet.processes import LOG_NAME, LOOPBACK, START_LIMIT_S, STOP_LIMIT_S, Launch, alive
from fedtrail.errors import FedtrailError, InputError, TransientError
from fedtrail.support.files import write_file
from fedtrail.support.locks import locked
from fedtrail.support.retry import wait_until

VERSION = 1
ANSWER_LIMIT_S = 20
MARK = "FEDTRAIL_SERVICE"


class DaemonSettings(msgspec.Struct, frozen=True):
    """What a running service cannot change without a restart."""

    folder: str
    host: str
    port: int
    swarm_host: str = LOOPBACK
    swarm_port: int | None = None
    swarm_key_hash: str | None = None

    @property
    def url(self) -> str:
        host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"


class DaemonState(msgspec.Struct, frozen=True):
    """The last start of a service. `mark` is a random value in that process's environment."""

    version: int
    pid: int
    mark: str
    settings: DaemonSettings


class _StateVersion(msgspec.Struct):
    version: int


def lock(folder: Path) -> AbstractContextManager[None]:
    """Keep other commands from starting or stopping the service in `folder`."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    work = f"starting or stopping the service in {folder}"
    return locked(folder / "service.lock", work, START_LIMIT_S + 2 * STOP_LIMIT_S)


def read_state(folder: Path) -> DaemonState | None:
    """The last start of the service in `folder`, if it ever started."""
    path = folder / "service.json"
    try:
        content = path.read_bytes()
        version = msgspec.json.decode(content, type=_StateVersion).version
        if version != VERSION:
            raise InputError(f"{path} has version {version}, not {VERSION}. Upgrade fedtrail.")
        return msgspec.json.decode(content, type=DaemonState)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise InputError(
            f"{path} is damaged ({error}). End the service's process if it runs, and delete that "
            "file: it holds only ports."
        ) from None


def find_process(folder: Path) -> psutil.Process | None:
    """The service's process, if it runs.

    The mark rules out a recycled pid. The working folder rules out the process of a folder that
    this one is a copy of, and follows a folder that was moved.
    """
    if not (state := read_state(folder)):
        return None
    with suppress(psutil.Error, OSError, ValueError, OverflowError):
        process = psutil.Process(state.pid)
        if process.environ().get(MARK) == state.mark and folder.samefile(process.cwd()):
            return process
    return None


def is_running(folder: Path, url: str, answers: Callable[[], bool]) -> bool:
    """Whether the service serves at `url`; one that is starting or dying is waited for."""
    if not (process := find_process(folder)):
        return False
    if not wait_until(lambda: not alive(process) or answers(), 0.02, ANSWER_LIMIT_S):
        raise TransientError(
            f"The service in {folder} (pid {process.pid}) runs but does not answer at {url}. "
            "Run `fedtrail down`, then `fedtrail up`."
        )
    return alive(process)


def spawn(folder: Path, settings: DaemonSettings, launch: Launch) -> DaemonState:
    """Start the service detached. If it fails, the settings of the last start remain."""
    previous = read_state(folder)
    mark = secrets.token_hex(16)
    log = folder / LOG_NAME
    if log.exists():
        log.replace(folder / f"previous-{LOG_NAME}")
    with log.open("ab") as output:
        # The shell waits for a line, so no service can run whose pid is not on disk.
        child = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _ && exec "$@"', "sh", *launch.command],
            env={**launch.env, MARK: mark},
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        assert child.stdin is not None
        process = psutil.Process(child.pid)
        state = DaemonState(VERSION, child.pid, mark, settings)
        with child.stdin:
            _write_state(folder, state)
            child.stdin.write(b"\n")
        processes.await_ready(launch, process, folder)
    except BaseException:
        child.kill()
        child.wait(STOP_LIMIT_S)
        if previous:
            _write_state(folder, previous)
        else:
            (folder / "service.json").unlink(missing_ok=True)
        raise
    threading.Thread(target=child.wait, daemon=True).start()  # Reaps it if we outlive it.
    return state


def run_in_foreground(folder: Path, settings: DaemonSettings, launch: Launch) -> NoReturn:
    """Replace this process with the service, which then gets its signals and its output."""
    mark = secrets.token_hex(16)
    _write_state(folder, DaemonState(VERSION, os.getpid(), mark, settings))
    os.chdir(folder)
    os.execve(launch.command[0], list(launch.command), {**launch.env, MARK: mark})


def terminate(folder: Path) -> bool:
    """Stop the service, by force if it lingers. False if it was not running."""
    if not (process := find_process(folder)):
        return False
    for send in (process.terminate, process.kill):
        with suppress(psutil.NoSuchProcess):
            send()
            process.resume()  # A suspended process would never see the request.
        if wait_until(lambda: not alive(process), 0.01, STOP_LIMIT_S):
            return True
    raise FedtrailError(f"The service in {folder} (pid {process.pid}) survives SIGKILL.")


def _write_state(folder: Path, state: DaemonState) -> None:
    write_file(folder / "service.json", msgspec.json.format(msgspec.json.encode(state)) + b"\n")
