"""A child process for decoders that allocate whatever a file tells them to.

Their cost cannot be known ahead, and a thread cannot be stopped. A process can.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import TypeVar, cast

import psutil

from fedtrail.errors import InputError
from fedtrail.trajectories.formats.budget import SECOND, Budget

T = TypeVar("T")

_POLL_SECONDS = 0.005
_COPIES_OF_A_RESULT = 4  # As a value and as bytes, in each process.


class DecoderProcess:
    """Runs functions within a budget. The process starts on first use, and ends with `close`."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._child: tuple[psutil.Popen, Connection] | None = None

    def run(self, function: Callable[..., T], *arguments: object, memory: float, refusal: str) -> T:
        """What `function(*arguments)` returns or raises.

        Raises InputError with the message `refusal` if the call takes more than `memory` bytes,
        takes longer than the budget allows, or ends its process.
        """
        process, pipe = self._child = self._child or _start()
        try:
            ceiling = process.memory_info().rss + memory
            started = _cpu_seconds(process)
            pipe.send((function, arguments))
            while True:
                done = pipe.poll(_POLL_SECONDS)
                cost = (_cpu_seconds(process) - started) * SECOND
                if process.memory_info().rss > ceiling or cost > self._budget.left:
                    raise InputError(refusal)
                if done:
                    break
            size = pipe.recv()
            self._budget.spend(cost + size * _COPIES_OF_A_RESULT, f"{size:,} bytes of cells")
            result = pipe.recv()
        except (EOFError, OSError, psutil.Error):
            raise InputError(refusal) from None
        if isinstance(result, Exception):
            raise result
        return cast(T, result)

    def close(self) -> None:
        """End the process, if it was started."""
        if self._child:
            process, pipe = self._child
            process.kill()
            process.wait()
            pipe.close()


def serve(descriptor: int) -> None:
    """Answer calls in the child process, until the parent closes the pipe."""
    pipe = Connection(descriptor)
    pipe.send("ready")
    while True:
        function, arguments = pipe.recv()
        try:
            result = pickle.dumps(function(*arguments))
        except Exception as error:
            result = pickle.dumps(error)
        pipe.send(len(result))
        pipe.send_bytes(result)


def _start() -> tuple[psutil.Popen, Connection]:
    # multiprocessing would import the user's script again, and refuses to run in a daemon.
    ours, theirs = Pipe()
    with theirs:
        process = psutil.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    ours.recv()
    return process, ours


def _cpu_seconds(process: psutil.Popen) -> float:
    times = process.cpu_times()
    return float(times.user + times.system)
