"""Start a service's process, wait for it within a limit, and say why it failed."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from fedtrail.errors import FedtrailError
from fedtrail.support import watchdog
from fedtrail.support.retry import attempts, backoff

LOOPBACK = "127.0.0.1"
LOG_NAME = "service.log"
START_LIMIT_S = 120
STOP_LIMIT_S = 30
CALL_LIMIT_S = 3


@dataclass(frozen=True)
class Launch:
    """How to run a service. `port`, given its process and folder, is None until it is ready."""

    name: str
    command: Sequence[str]
    env: Mapping[str, str]
    port: Callable[[psutil.Process, Path], int | None]


def environment() -> dict[str, str]:
    """This process's environment, less our secrets and whatever would reconfigure a service."""
    hidden = ("FEDTRAIL_", "ANVIL_", "IPFS_", "LIBP2P_", "OTEL_")
    return {name: value for name, value in os.environ.items() if not name.startswith(hidden)}


@contextmanager
def scratch_folder(name: str) -> Iterator[Path]:
    """Yield a private temporary folder for a throwaway service."""
    with tempfile.TemporaryDirectory(
        prefix=f"fedtrail-{name}-", ignore_cleanup_errors=True
    ) as path:
        yield Path(path)


@contextmanager
def run_with_watchdog(launch: Launch, folder: Path) -> Iterator[tuple[str, int]]:
    """Run a service that dies, and takes `folder` with it, when the block or this process ends.

    Yields:
        Its address on loopback and its pid, once it is ready.
    """
    command = [sys.executable, "-I", "-S", watchdog.__file__, str(folder), str(folder / LOG_NAME)]
    with (folder / LOG_NAME).open("ab") as output:
        child = subprocess.Popen(
            [*command, *launch.command],
            env=launch.env,
            cwd=folder,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            start_new_session=True,  # On Ctrl-C the service must outlive its users' clean-up.
        )
    try:
        assert child.stdout is not None
        pid = child.stdout.readline()
        if not pid:
            raise _failure(launch.name, "could not start", folder)
        process = psutil.Process(int(pid))
        yield f"http://{LOOPBACK}:{await_ready(launch, process, folder)}", process.pid
    finally:
        with suppress(subprocess.TimeoutExpired):
            child.communicate(b"\n", timeout=STOP_LIMIT_S)


def await_ready(launch: Launch, process: psutil.Process, folder: Path) -> int:
    """Return the service's port, or fail with the cause from the log in `folder`."""
    # The pauses grow slowly, so that a start is noticed within a fortieth of its time.
    for _ in attempts(backoff(0.003, 0.1, factor=1.025), START_LIMIT_S):
        if not alive(process):
            raise _failure(launch.name, "stopped while starting", folder)
        if port := launch.port(process, folder):
            return port
    raise _failure(launch.name, f"was not ready after {START_LIMIT_S} s", folder)


def alive(process: psutil.Process) -> bool:
    """Whether this very process, and not a later one with its pid, still runs."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def listening_port(process: psutil.Process, _: Path) -> int | None:
    """The TCP port on which `process` listens, once it does."""
    with suppress(psutil.Error, OSError):  # It may have just died.
        for connection in process.net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN and connection.laddr:
                return connection.laddr.port
    return None


def cause(output: str) -> str:
    """The lines of a program's output that best explain its failure."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"error\b|fatal|panic", line, re.IGNORECASE)]
    return "; ".join(line[:300] for line in errors[:3] or lines[-3:]) or "it gave no reason"


def _failure(name: str, event: str, folder: Path) -> FedtrailError:
    output = (folder / LOG_NAME).read_text(errors="replace")
    return FedtrailError(f"{name} {event}: {cause(output)}")
