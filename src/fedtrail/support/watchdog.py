"""Ending a process when its parent ends, even if the parent is killed.

A Python child calls `exit_with_parent`. Any other program runs under this file as a script,
`watchdog.py FOLDER LOG COMMAND...`. Every start of a throwaway service waits for that script, so
it imports little, and nothing of fedtrail.
"""

import os
import select
import signal
import sys


def exit_with_parent() -> None:
    """Have this process leave Ctrl-C to its parent, and end with it.

    Unless `multiprocessing` started it, its input must be a pipe from the parent that it has read.
    """
    import multiprocessing
    import threading

    def watch() -> None:
        parent = multiprocessing.parent_process()
        _wait_for_parent(os.getppid(), parent.sentinel if parent else sys.stdin.fileno())
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _wait_for_parent(pid: int, pipe: int) -> None:
    """Return once the parent has ended, or has written to its pipe or closed it."""
    # A fork of the parent keeps the pipe open, so its pid is watched as well.
    while not select.select([pipe], [], [], 0.5)[0] and os.getppid() == pid:
        pass


def _run_service(folder: str, log: str, command: list[str]) -> None:
    """Start a service and print its pid. When the parent ends, kill it and remove `folder`.

    It is reaped only then, so its pid cannot pass to another process while the parent holds it.
    """
    parent = os.getppid()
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
        _wait_for_parent(parent, sys.stdin.fileno())
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        import shutil

        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _run_service(sys.argv[1], sys.argv[2], sys.argv[3:])
