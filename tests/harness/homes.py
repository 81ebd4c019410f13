"""Running `fedtrail` commands as real processes, each with a member's home.

They are forked from a server that has done the imports, which would otherwise be most of the cost.
"""

import gc
import json
import multiprocessing
import os
import resource
import signal
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fedtrail.devnet import persistent
from fedtrail.member.home import Home

LIMIT_SECONDS = 400

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "fedtrail.member.client",
        "fedtrail.member.live",
        "fedtrail.chain.subscription",
        "fedtrail.chain.deploy",
        "fedtrail.cli.main",
        "fedtrail.member.doctor",
        "fedtrail.member.setup",
        "fedtrail.member.membership",
        "fedtrail.member.serving",
        "fedtrail.member.status",
        "fedtrail.member.tasks",
        "fedtrail.exchange.publishing",
        "httpcore",
        "torch",
        __name__,
    ]
)


@dataclass(frozen=True)
class Command:
    """A command that has started. Its output is in two files."""

    process: multiprocessing.process.BaseProcess
    log: Path

    @property
    def stdout(self):
        return self.log.with_suffix(".out").read_text()

    @property
    def stderr(self):
        return self.log.read_text()

    def json(self):
        return json.loads(self.stdout)

    def finish(self, status=0):
        """Wait for it to end, with this exit status and no traceback."""
        self.process.join(LIMIT_SECONDS)
        if self.process.exitcode != status or "Traceback" in self.stderr:
            raise AssertionError(
                f"{self.log.stem} gave {self.process.exitcode}:\n{self.stdout}{self.stderr}"
            )
        return self

    def says(self, text):
        """Wait until it has logged this."""
        until(lambda: text in self.stderr or not self.process.is_alive())
        if text not in self.stderr:
            raise AssertionError(f"{self.log.stem} ended without {text!r}:\n{self.stderr}")
        return self

    def kill(self):
        self.process.kill()
        self.process.join()


@dataclass
class Homes:
    """Members' homes in one folder, which is also the commands' working folder."""

    folder: Path
    variables: dict = field(default_factory=lambda: defaultdict(dict))  # Set for each home.
    commands: list = field(default_factory=list)

    def __getitem__(self, name):
        return Home(self.folder / name)

    def start(self, name, *arguments, largest_file=None, piped=""):
        """Start `fedtrail ARGUMENTS` in this member's home, with `piped` as its input."""
        log = self.folder / "logs" / f"{len(self.commands)}-{name}-{arguments[0]}.log"
        for path in (log, log.with_suffix(".out")):
            path.touch()
        log.with_suffix(".in").write_text(piped)
        own = {"FEDTRAIL_HOME": str(self[name].folder), "FEDTRAIL_PASSWORD": ""}
        variables = os.environ | own | self.variables[name]
        job = (list(map(str, arguments)), variables, self.folder, log, largest_file)
        self.commands.append(command := Command(_FORKS.Process(target=_main, args=job), log))
        command.process.start()
        return command

    def run(self, name, *arguments, status=0, **options):
        return self.start(name, *arguments, **options).finish(status)

    def run_all(self, commands):
        """Run several at once; each is a home's name and the arguments."""
        return [started.finish() for started in [self.start(*command) for command in commands]]

    def lend_node(self, name, node):
        """Have a home use this Kubo node in place of one of its own."""
        self.variables[name] |= {"FEDTRAIL_IPFS": node.url, "FEDTRAIL_IPFS_TOKEN": node.token}

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return name


@contextmanager
def homes_in(folder):
    """Yield `Homes`, and afterwards end every command and service that was started in them."""
    (folder / "logs").mkdir(parents=True)
    homes = Homes(folder)
    try:
        yield homes
    finally:
        for command in homes.commands:
            if command.process.pid:
                command.kill()
        with ExitStack() as stack:
            for services in folder.glob("*/services"):
                stack.callback(persistent.stop, services)


def until(probe):
    """The probe's first true result."""
    give_up = time.monotonic() + LIMIT_SECONDS
    while not (result := probe()):
        if time.monotonic() > give_up:
            raise TimeoutError(f"Nothing came of {probe} in {LIMIT_SECONDS} s.")
        time.sleep(0.02)
    return result


def _main(arguments, variables, folder, log, largest_file):
    import torch

    from fedtrail.cli.main import main

    torch.set_num_threads(1)
    gc.freeze()  # A collection would copy every page that is shared with the server.
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's `&` has it ignored.
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(folder)
    for number, path in enumerate((log.with_suffix(".out"), log), 1):
        os.dup2(os.open(path, os.O_WRONLY), number)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file or limits[0], limits[1]))
    sys.stdin = log.with_suffix(".in").open()
    sys.argv = ["fedtrail", *arguments]
    try:
        main()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)  # Coverage still has a file to write.
