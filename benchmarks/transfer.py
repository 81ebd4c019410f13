"""Publishing and pulling a large file, beside Kubo's own `add` and `cat` on the same node."""

import filecmp
import json
import os
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from benchmarks.measuring import command, fedtrail, require
from benchmarks.page import cells, duration, ratio, size
from fedtrail.devnet import persistent, programs
from fedtrail.devnet.kubo import multiaddr
from fedtrail.ipfs.unixfs import ADD_OPTIONS
from fedtrail.member.home import Home

_PIECE = 10**6


def transfer(bench):
    env, folder = bench.home(), bench.folder()
    home, source, copy = Home(Path(env["FEDTRAIL_HOME"])), folder / "model.bin", folder / "copy.bin"
    write_random(source, total := bench.pick(2 * 10**9, 5 * 10**6))

    def settled(cost):
        os.sync()  # What one step left unwritten must not slow the next.
        return cost

    def check_copy():
        require(filecmp.cmp(source, copy, shallow=False), "the file came back changed")
        copy.unlink()

    try:
        settled(fedtrail("up", env=env))
        add = settled(_ipfs(home, "add", "-Q", *_layout(), source))
        publish = settled(fedtrail("publish", source, "--name", "large", "--json", env=env))
        with copy.open("wb") as file:
            cat = settled(_ipfs(home, "cat", add.result.strip(), stdout=file))
        check_copy()
        signer = json.loads(publish.result)["signer"]
        pull = settled(fedtrail("pull", "large", "--signed-by", signer, "--out", copy, env=env))
        check_copy()
    finally:
        persistent.stop(home.services)
    yield f"A file of {size(total)}", "fedtrail", "Its peak memory", "Kubo", "Against Kubo"
    for name, ours, theirs in ("`publish`; `add`", publish, add), ("`pull`; `cat`", pull, cat):
        yield name, *cells(ours), duration(theirs.seconds), ratio(ours.seconds, theirs.seconds)
    ours, theirs = publish.seconds + pull.seconds, add.seconds + cat.seconds
    yield "Both", duration(ours), "", duration(theirs), ratio(ours, theirs)


def write_random(path, total):
    """A file that neither compresses nor repeats a block."""
    random = np.random.PCG64(total)
    with path.open("wb") as file:
        file.writelines(random.random_raw(_PIECE // 8) for _ in range(total // _PIECE))
    return path


def _layout():
    # Kubo's default blocks are a quarter of the size, which would only slow it.
    return [f"--{name}={value}" for name, value in ADD_OPTIONS.items()]


def _ipfs(home, *arguments, **options):
    node = home.node()
    address = urlsplit(node.url)
    api = "--api", multiaddr(address.hostname, address.port), "--api-auth", f"bearer:{node.token}"
    env = {"IPFS_PATH": str(home.folder / "no-repository"), "IPFS_TELEMETRY": "off"}
    return command(programs.kubo(), *api, *arguments, env=env, **options)
