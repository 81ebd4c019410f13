"""Runs a command, then writes its seconds and peak bytes to a file: FILE COMMAND...

A child starts with its parent's peak memory as its own, so this parent imports next to nothing.
"""

import os
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
    seconds = time.perf_counter() - start
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    os.write(os.open(sys.argv[1], os.O_WRONLY), f"{seconds} {peak}".encode())
    sys.exit(os.waitstatus_to_exitcode(status))
