"""Find the programs that fedtrail runs: in its cache, on PATH, or by installing them once."""

import json
import os
import re
import shlex
import shutil
import ssl
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from fedtrail.devnet.cache import cache_folder, install_once, run_installer
from fedtrail.errors import FedtrailError
from fedtrail.support.files import write_file


@dataclass(frozen=True)
class Program:
    """A pinned package, and the versions on PATH that may stand in for it."""

    name: str
    package: str
    version: str
    entry: str  # A glob, within the installed folder.
    command: str | None = None  # Its name on PATH.
    oldest: tuple[int, ...] = ()
    too_new: tuple[int, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def folder(self) -> Path:
        return cache_folder() / f"{self.name.lower()}-{self.version}"


# Kubo's range is narrow: a newer one may migrate the repository, or contact new outside services.
KUBO = Program("Kubo", "kubo", "0.40.1", "bin/ipfs", "ipfs", (0, 40), (0, 41))
NODE = Program("Node", "nodejs", "22", "bin/node", "node", (18,), (25,))
ANVIL = Program(
    "Anvil",
    "@foundry-rs/anvil",
    "1.7.1",
    "node_modules/@foundry-rs/anvil-*/bin/anvil",
    "anvil",
    (1, 7),
    (2,),
)
CAST = Program(
    "cast",
    "@foundry-rs/cast",
    "1.7.1",
    "node_modules/@foundry-rs/cast-*/bin/cast",
    "cast",
    (1, 7),
    (2,),
)
GANACHE = Program(
    "Ganache", "ganache", "7.9.2", "node_modules/ganache/dist/node/cli.js", "ganache", (7, 9), (8,)
)
SOLC = Program("solc", "solc", "0.8.39", "node_modules/solc")
OPENZEPPELIN = Program(
    "OpenZeppelin", "@openzeppelin/contracts", "5.4.0", "node_modules/@openzeppelin/contracts"
)


def kubo() -> Path:
    """Kubo's `ipfs` program."""
    return locate(KUBO) or from_conda(KUBO)


def node() -> Path:
    """The `node` program."""
    return locate(NODE) or from_conda(NODE)


def anvil() -> Path:
    """Anvil's native binary."""
    return locate(ANVIL) or _from_npm(ANVIL)


def cast() -> Path:
    """Foundry's `cast`, with which the docs read the chain without fedtrail."""
    return locate(CAST) or _from_npm(CAST)


def ganache() -> Path:
    """Ganache's command-line script, to be run by `node()`."""
    return locate(GANACHE) or _from_npm(GANACHE)


def openzeppelin() -> Path:
    """The folder that Solidity imports as `@openzeppelin/contracts`."""
    return locate(OPENZEPPELIN) or _from_npm(OPENZEPPELIN)


def solc() -> Path:
    """A program that answers `--version` and `--standard-json` as the native solc does."""
    package = locate(SOLC) or _from_npm(SOLC)
    shim = Path(__file__).with_name("solc.js").read_bytes()
    command = shlex.join(map(str, [node(), SOLC.folder / "shim.js", package]))
    launcher = f'#!/bin/sh\nexec {command} "$@"\n'.encode()
    for name, content in {"shim.js": shim, "solc": launcher}.items():
        path = SOLC.folder / name
        if not path.exists() or path.read_bytes() != content:
            write_file(path, content, mode=0o777)
    return SOLC.folder / "solc"


def locate(program: Program) -> Path | None:
    """The cached copy of `program`, else one on PATH whose version fits. Installs nothing."""
    if cached := next(program.folder.glob(program.entry), None):
        return cached
    found = program.command and shutil.which(program.command)
    if not found:
        return None
    path = Path(found).absolute()
    if program is GANACHE:
        path = path.resolve()
    return path if program.oldest <= _version(program, path) < program.too_new else None


def _version(program: Program, path: Path) -> tuple[int, ...]:
    """The version of the program at `path`; empty if it is unusable."""
    try:
        if program is GANACHE:  # Asking it would take most of a second.
            text = json.loads((path.parents[2] / "package.json").read_bytes())["version"]
        elif program is ANVIL and path.resolve().suffix == ".mjs":
            return ()  # npm's wrapper would stand between us and the process that we must stop.
        else:
            text = subprocess.check_output(
                [path, "--version"], stderr=subprocess.DEVNULL, text=True, timeout=30
            )
    except (OSError, ValueError, LookupError, subprocess.SubprocessError):
        return ()
    match = re.search(r"(\d+)\.(\d+)\.(\d+)", text)
    return tuple(map(int, match.groups())) if match else ()


def from_conda(program: Program) -> Path:
    """Install a program from conda-forge, unless the cache has it."""

    def install(draft: Path, downloads: Path) -> None:
        script = Path(__file__).with_name("conda.py")
        spec = f"{program.package}={program.version}"
        run_installer(
            [sys.executable, "-P", script, spec, draft, program.folder, downloads],
            program.label,
            "conda-forge",
        )

    install_once(program.folder, program.label, install)
    return _installed(program)


def _from_npm(program: Program) -> Path:
    runtime = node()
    if not runtime.with_name("npm").exists():  # Some systems package npm apart from Node.
        runtime = from_conda(NODE)

    def install(draft: Path, downloads: Path) -> None:
        spec = f"{program.package}@{program.version}"
        run_installer(
            [runtime.with_name("npm"), "install", "--prefix", draft, "--cache", downloads, spec],
            program.label,
            "npm",
            env={
                "PATH": f"{runtime.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
                # Node ignores the system's CA store, which a company's proxy depends on.
                "NODE_EXTRA_CA_CERTS": os.environ.get("NODE_EXTRA_CA_CERTS")
                or ssl.get_default_verify_paths().cafile
                or "",
                "npm_config_fetch_retry_mintimeout": "500",  # By default, offline costs 70 s.
                "npm_config_fetch_retry_maxtimeout": "2000",
                "npm_config_global": "false",
                "npm_config_include": "optional",  # Anvil's binary is an optional dependency.
                "npm_config_ignore_scripts": "true",
                "npm_config_audit": "false",
                "npm_config_fund": "false",
                "npm_config_update_notifier": "false",
                "npm_config_loglevel": "error",
            },
        )
        # npm reports success when an optional dependency fails to download.
        if not any(draft.glob(program.entry)):
            raise FedtrailError(
                f"npm delivered no build of {program.label} for this machine. Check the "
                "connection and try again, or put the program on PATH."
            )

    install_once(program.folder, program.label, install)
    return _installed(program)


def _installed(program: Program) -> Path:
    if entry := next(program.folder.glob(program.entry), None):
        return entry
    raise FedtrailError(
        f"{program.folder} lacks {program.entry}. Delete that folder to install {program.label} "
        "again."
    )
