import os
import pty
import subprocess
import sys
from contextlib import suppress

from fedtrail.member.home import Home


def typed(*passwords):
    """Make a key at a terminal, and give the exit status and all that was shown."""
    ours, theirs = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name != "FEDTRAIL_PASSWORD"}
    command, shown = [sys.executable, "-m", "fedtrail", "key", "new"], b""
    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    # In a session of its own, it cannot ask at the terminal that the tests run in.
    with subprocess.Popen(command, env=env, start_new_session=True, **terminal) as process:
        os.close(theirs)
        for prompts, password in enumerate(passwords, 1):
            while shown.count(b": ") < prompts:
                shown += os.read(ours, 1000)
            os.write(ours, password + b"\n")
        status = process.wait(400)
    with suppress(OSError):  # How Linux ends a terminal's output.
        while more := os.read(ours, 1000):
            shown += more
    os.close(ours)
    return status, shown.decode()


def test_password_is_typed_twice_unseen_and_opens_the_key(home, monkeypatch):
    status, shown = typed(b"sesame", b"sesame")
    monkeypatch.setenv("FEDTRAIL_PASSWORD", "sesame")
    assert (status, "sesame" in shown) == (0, False)
    assert Home(home).keys()[0].public.address.hex() in shown.lower()


def test_mistyped_password_makes_no_key(home):
    status, shown = typed(b"sesame", b"sesmae")
    assert (status, Home(home).key_files()) == (2, [])
    assert "passwords differ" in shown
