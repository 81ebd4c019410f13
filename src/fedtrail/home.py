"""A member's home folder: its keys, its deployment, its services and the heads it has seen.

Nothing in it names its own path, so it can be copied or moved.
"""

import getpass
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from fedtrail.chain.deployment import Deployment
from fedtrail.errors import FedtrailError, InputError
from fedtrail.files import read_small, write_file
from fedtrail.keystore import key_address, load_key, save_key
from fedtrail.protocol.eip712 import Domain, address_text
from fedtrail.protocol.keys import Key
from fedtrail.protocol.records import Checkpoint

if TYPE_CHECKING:
    from fedtrail.chain.client import Chain
    from fedtrail.ipfs.kubo import Kubo
    from fedtrail.roles.actor import Actor
    from fedtrail.services.kubo import KuboNode


class NoNode(FedtrailError):
    """The home has never started a Kubo node, and FEDTRAIL_IPFS names none."""


@dataclass(frozen=True)
class Home:
    """The folder that FEDTRAIL_HOME names."""

    folder: Path

    @staticmethod
    def default() -> "Home":
        named = os.environ.get("FEDTRAIL_HOME")
        return Home(Path(named).expanduser() if named else platformdirs.user_data_path("fedtrail"))

    @property
    def deployment_file(self) -> Path:
        return self.folder / "deployment.json"

    @property
    def services(self) -> Path:
        return self.folder / "services"

    @property
    def joined(self) -> bool:
        return self.deployment_file.exists()

    def key_files(self) -> list[Path]:
        """Newest first. A rotation adds a file: old content opens only with an old key."""
        return sorted((self.folder / "keys").glob("[0-9][0-9][0-9][0-9].key"), reverse=True)

    def address(self) -> bytes | None:
        """The newest key's address, read without its password."""
        return next(map(key_address, self.key_files()), None)

    def keys(self) -> list[Key]:
        if not (files := self.key_files()):
            raise InputError(f"{self.folder} holds no key. Make one with `fedtrail key new`.")
        return list(map(self.load_key, files))

    def load_key(self, path: Path) -> Key:
        if path not in self._opened:
            self._opened[path] = load_key(path, lambda: self._password)
        return self._opened[path]

    def add_key(self, key: Key, *, first: bool) -> Path:
        """Store a key: the home's `first`, or the next one of a rotation."""
        files = self.key_files()
        if first and files:
            owner = address_text(self.address() or bytes(20))
            raise InputError(
                f"{self.folder} already holds the key of {owner}, and a key is never overwritten. "
                "Use `fedtrail key rotate`, or another FEDTRAIL_HOME."
            )
        path = self.folder / "keys" / f"{int(files[0].stem) + 1 if files else 1:04}.key"
        # A password that has not opened a key yet is typed twice.
        proven = not first and "_password" in self.__dict__
        password = self._password if proven else _ask_password(confirm=True)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        save_key(path, key, password)
        self.__dict__["_password"], self._opened[path] = password, key
        return path

    def deployment(self) -> Deployment:
        if not self.joined:
            raise InputError(
                f"{self.folder} has joined no deployment. Start one with `fedtrail up`, "
                "or join one with `fedtrail up --join deployment.json`."
            )
        return Deployment.load(self.deployment_file)

    def saved_checkpoint(self, domain: Domain) -> Checkpoint | None:
        """The last checkpoint that this home's auditor saved."""
        path = self._checkpoint_file(domain)
        return Checkpoint.parse(read_small(path)) if path.exists() else None

    def save_checkpoint(self, domain: Domain, checkpoint: Checkpoint) -> None:
        write_file(self._checkpoint_file(domain), f"{checkpoint}\n".encode())

    def node(self) -> "KuboNode":
        """The Kubo node that FEDTRAIL_IPFS names, or else this home's own."""
        from fedtrail.services.durable import known_kubo
        from fedtrail.services.kubo import KuboNode

        if url := os.environ.get("FEDTRAIL_IPFS"):
            return KuboNode(url, os.environ.get("FEDTRAIL_IPFS_TOKEN", "none"), pid=0)
        if node := known_kubo(self.services):
            return node
        raise NoNode(f"{self.folder} has no Kubo node. `fedtrail up` starts one.")

    def kubo(self) -> "Kubo":
        from fedtrail.ipfs.kubo import Kubo

        node = self.node()
        return Kubo(node.url, node.token)

    @contextmanager
    def chain(self, *, sync: bool = True) -> Iterator["Chain"]:
        """The deployment, checked against the last head that this home saw."""
        from fedtrail.chain.client import Chain

        deployment = self.deployment()
        memory = self.folder / "seen" / f"{deployment.domain.id.hex()}.txt"
        with closing(Chain(deployment, memory)) as chain:
            chain.require_history(self.saved_checkpoint(deployment.domain))
            if sync:
                chain.sync()
            yield chain

    @contextmanager
    def actor(self, *, sync: bool = True) -> Iterator["Actor"]:
        """This home's member, ready to act."""
        from fedtrail.roles.actor import Actor

        with self.chain(sync=sync) as chain, ExitStack() as stack:
            yield Actor(chain, lambda: stack.enter_context(closing(self.kubo())), self.keys())

    @cached_property
    def _opened(self) -> dict[Path, Key]:
        return {}  # Opening a key takes most of a second, by design.

    @cached_property
    def _password(self) -> str:
        return _ask_password(confirm=False)

    def _checkpoint_file(self, domain: Domain) -> Path:
        return self.folder / "checkpoints" / f"{domain.id.hex()}.txt"


def _ask_password(*, confirm: bool) -> str:
    if (password := os.environ.get("FEDTRAIL_PASSWORD")) is not None:
        return password
    if not sys.stdin.isatty():
        raise InputError(
            "The key needs a password, and there is no terminal. Set FEDTRAIL_PASSWORD."
        )
    password = getpass.getpass("Password for the key: ")
    if confirm and getpass.getpass("The same again: ") != password:
        raise InputError("The two passwords differ. Try again.")
    return password
