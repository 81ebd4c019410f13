import subprocess
import sys

import pytest

from tests.devnet.calls import eventually, gone

SCRIPT = """
import multiprocessing, os, subprocess, sys, time
from fedtrail.support.watchdog import exit_with_parent

def child():
    exit_with_parent()
    print(os.getpid(), flush=True)
    time.sleep(120)

if __name__ == "__main__":
    if sys.argv[1] == "child":
        child()
    elif sys.argv[1] == "subprocess":
        started = subprocess.Popen([sys.executable, __file__, "child"], stdin=subprocess.PIPE)
    else:
        multiprocessing.get_context("spawn").Process(target=child).start()
    time.sleep(120)
"""


@pytest.mark.parametrize("starter", ["subprocess", "multiprocessing"])
def test_child_ends_when_its_parent_is_killed(tmp_path, starter):
    (script := tmp_path / "parent.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, script, starter], stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        ran = not gone(pid)
        parent.kill()
    assert ran and eventually(lambda: gone(pid))
