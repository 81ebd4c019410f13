"""Run a throwaway service for as long as its owner lives: `warden.py FOLDER LOG COMMAND...`.

A process that is killed cannot clean up, so this one does it instead. It prints the service's pid,
waits until its input is written to or closed, then kills the service and removes FOLDER. It reaps
the service only then, so the pid cannot pass to another process while the owner holds it.
It imports little, because every start waits for it.
"""

import os
import select
import signal
import sys


def guard(folder: str, log: str, command: list[str]) -> None:
    owner = os.getppid()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        pid = os.posix_spawn(
            command[0],
            command,
            os.environ,
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 1, log, os.O_WRONLY | os.O_APPEND, 0),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
        )
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")
    try:
        print(pid, flush=True)
        # A fork of the owner keeps the pipe open, so the parent is watched as well.
        while not select.select([sys.stdin], [], [], 0.5)[0] and os.getppid() == owner:
            pass
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        import shutil

        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    guard(sys.argv[1], sys.argv[2], sys.argv[3:])
