"""The time and peak memory of a command or a function, each in a fresh process."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


class Failed(Exception):
    """The work did not end as it should have, so its time means nothing."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak: int  # bytes resident, in the largest process
    result: Any = None


def require(condition, fault):
    if not condition:
        raise Failed(fault)


def timed(function, *arguments, **options):
    """The seconds that a call takes here, and its result."""
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def command(*arguments, env=None, stdout=subprocess.PIPE):
    """The cost of a whole process, which must succeed. Its result is what it printed."""
    arguments = list(map(str, arguments))
    stopwatch = [sys.executable, "-I", "-S", Path(__file__).with_name("stopwatch.py")]
    with tempfile.NamedTemporaryFile("r") as figures:
        done = subprocess.run(
            [*stopwatch, figures.name, *arguments],
            env=os.environ | (env or {}),
            cwd=ROOT,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
        )
        output = f"{done.stdout or ''}{done.stderr}"[-2000:]
        require(done.returncode == 0, f"{' '.join(arguments)} exited {done.returncode}:\n{output}")
        seconds, peak = figures.read().split()
    return Cost(float(seconds), int(peak), done.stdout)


def fedtrail(*arguments, env=None):
    return command(sys.executable, "-m", "fedtrail", *arguments, env=env)


def median_of(runs, measure):
    return sorted((measure() for _ in range(runs)), key=lambda cost: cost.seconds)[runs // 2]


def apart(function, *arguments):
    """Call a function in a fresh process. It gives the seconds that count, and a result."""
    with tempfile.TemporaryDirectory() as folder:
        letter = Path(folder, "call")
        letter.write_bytes(pickle.dumps((function, arguments)))
        cost = command(sys.executable, "-m", __name__, letter)
        seconds, result = pickle.loads(letter.read_bytes())
    return replace(cost, seconds=seconds, result=result)


if __name__ == "__main__":
    letter = Path(sys.argv[1])
    function, arguments = pickle.loads(letter.read_bytes())
    letter.write_bytes(pickle.dumps(function(*arguments)))
