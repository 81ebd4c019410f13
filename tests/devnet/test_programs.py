import http.server
import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fedtrail.devnet import programs
from fedtrail.devnet.cache import install_once
from fedtrail.errors import FedtrailError


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDTRAIL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("answer", "fits"),
    [
        ("echo ipfs version 0.40.0", True),
        ("echo ipfs version 0.39.9", False),
        ("echo ipfs version 0.41.0", False),
        ("echo ipfs version 0.40.1; exit 1", False),
        ("echo nonsense", False),
    ],
)
def test_a_program_on_path_is_used_if_its_version_fits(cache, tmp_path, monkeypatch, answer, fits):
    program = script(tmp_path / "bin" / "ipfs", answer)
    monkeypatch.setenv("PATH", str(program.parent))
    assert programs.locate(programs.KUBO) == (program if fits else None)
    assert not cache.exists()


def test_npms_links_give_ganaches_script_but_never_anvils_wrapper(cache, tmp_path, monkeypatch):
    ganache = script(tmp_path / "ganache" / "dist" / "node" / "cli.js", "exit 1")
    (tmp_path / "ganache" / "package.json").write_text(json.dumps({"version": "7.9.2"}))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "ganache").symlink_to(ganache)
    (tmp_path / "bin" / "anvil").symlink_to(script(tmp_path / "bin.mjs", "echo anvil 1.7.1"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert programs.ganache() == ganache
    assert programs.locate(programs.ANVIL) is None


def test_commands_at_once_install_once(cache):
    drafts = []
    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            pool.submit(install_once, cache / "tool", "Tool", lambda d, _: drafts.append(d))
    assert len(drafts) == 1
    assert (cache / "tool").is_dir()


def test_a_killed_install_never_looks_complete(cache):
    killed = (
        "import os, pathlib, sys; from fedtrail.devnet.cache import install_once\n"
        "def install(draft, _): (draft / 'half').touch(); os.kill(os.getpid(), 9)\n"
        "install_once(pathlib.Path(sys.argv[1]), 'Tool', install)"
    )
    done = subprocess.run([sys.executable, "-c", killed, cache / "tool"])
    assert done.returncode == -signal.SIGKILL
    assert not (cache / "tool").exists()
    install_once(cache / "tool", "Tool", lambda draft, _: (draft / "whole").touch())
    assert [path.name for path in (cache / "tool").iterdir()] == ["whole"]
    assert not list(cache.rglob("half"))


def test_a_package_that_cannot_be_had_gets_one_message(tmp_path, monkeypatch):
    class Empty(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    runtime = programs.node()
    monkeypatch.setattr(programs, "node", lambda: runtime)
    monkeypatch.setenv("FEDTRAIL_CACHE", str(tmp_path))
    with http.server.HTTPServer(("127.0.0.1", 0), Empty) as registry:
        threading.Thread(target=registry.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("npm_config_registry", f"http://127.0.0.1:{registry.server_port}")
        try:
            with pytest.raises(FedtrailError, match=r"^solc 0\.8\.39 could not be .*E404.*$"):
                programs.solc()
        finally:
            registry.shutdown()
    assert not programs.SOLC.folder.exists()


def test_a_damaged_install_says_what_to_delete(cache, monkeypatch):
    monkeypatch.setenv("PATH", "")
    programs.KUBO.folder.mkdir(parents=True)
    with pytest.raises(FedtrailError, match=r"kubo-0\.40\.1 lacks bin/ipfs\. Delete"):
        programs.kubo()
