"""A member's home folder: its keys, its deployment, its services and the heads it has seen.

Nothing in it names its own path, so it can be copied or moved.
"""

import getpass
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from fedtrail.chain.deployment import Deployment
from fedtrail.errors import FedtrailError, InputError
from fedtrail.member.keystore import key_address, load_key, save_key
from fedtrail.protocol.checkpoints import Checkpoint
from fedtrail.protocol.eip712 import Domain, address_text
from fedtrail.protocol.keys import Key
from fedtrail.protocol.versions import NEWEST
from fedtrail.support.files import read_small, write_file

if TYPE_CHECKING:
    from fedtrail.chain.client import Chain
    from fedtrail.chain.succession import Successor
    from fedtrail.ipfs.kubo import KuboNode
    from fedtrail.protocol.ledger import Ledger
    from fedtrail.roles.actor import Actor


log = logging.getLogger(__name__)

Confirm = Callable[[str], None]
"""Given a question before a step that cannot be undone. It raises to refuse."""


class NoNode(FedtrailError):
    """The home has never started a Kubo node, and FEDTRAIL_IPFS names none."""


@dataclass
class Home:
    """The folder that FEDTRAIL_HOME names."""

    folder: Path
    # Opening a key takes most of a second, by design, and a password is typed only once.
    _opened: dict[Path, Key] = field(default_factory=dict, repr=False, compare=False)
    _password: str | None = field(default=None, repr=False, compare=False)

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
        """The newest key's address, which needs no password. None if the home has no key."""
        return next(self.addresses(), None)

    def member_id(self, ledger: "Ledger") -> int | None:
        """This home's member, which needs no password. None if it is not one."""
        members = (ledger.members.by_address.get(address) for address in self.addresses())
        return next((member.id for member in members if member), None)

    def addresses(self) -> Iterator[bytes]:
        """The addresses of the home's keys, newest first."""
        return (key_address(f) or self.load_key(f).public.address for f in self.key_files())

    def keys(self) -> list[Key]:
        if not (files := self.key_files()):
            raise InputError(f"{self.folder} holds no key. Make one with `fedtrail key new`.")
        return list(map(self.load_key, files))

    def load_key(self, path: Path) -> Key:
        def password() -> str:
            if self._password is None:
                self._password = ask_password(f"Password for {path}")
            return self._password

        if path not in self._opened:
            self._opened[path] = load_key(path, password)
        return self._opened[path]

    def require_no_key(self) -> None:
        if owner := self.address():
            raise InputError(
                f"{self.folder} already holds the key of {address_text(owner)}, and a key is never "
                "overwritten. Use `fedtrail key rotate`, or another FEDTRAIL_HOME."
            )

    def add_key(self, key: Key, *, first: bool) -> Path:
        """Store a key: the home's `first`, or the next one of a rotation."""
        if first:
            self.require_no_key()
        number = 1 if first else int(self.key_files()[0].stem) + 1
        path = self.folder / "keys" / f"{number:04}.key"
        if self._password is None:
            self._password = ask_password("Choose a password for this home's key", twice=True)
        self.create()
        save_key(path, key, self._password)
        self._opened[path] = key
        return path

    def create(self) -> None:
        """Make the folder, for its owner's eyes only."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def deployment(self) -> Deployment:
        if not self.joined:
            raise InputError(
                f"{self.folder} has joined no deployment. Start one with `fedtrail up`, "
                "or join one with `fedtrail up --join deployment.json`."
            )
        return Deployment.load(self.deployment_file)

    def saved_checkpoint(self, domain: Domain) -> Checkpoint | None:
        """The last checkpoint that this home's auditor saved."""
        return _read_checkpoint(self._checkpoint_file("checkpoints", domain))

    def seen_checkpoint(self, domain: Domain) -> Checkpoint | None:
        """The last head that any command of this home saw."""
        return _read_checkpoint(self._checkpoint_file("seen", domain))

    def log_cache(self, domain: Domain) -> Path:
        """Where `chain` keeps the logs that it has read."""
        from fedtrail.chain.logs import cache_beside

        return cache_beside(self._checkpoint_file("seen", domain))

    def save_checkpoint(self, domain: Domain, checkpoint: Checkpoint) -> None:
        write_file(self._checkpoint_file("checkpoints", domain), f"{checkpoint}\n".encode())

    def node(self) -> "KuboNode":
        """The Kubo node that FEDTRAIL_IPFS names, or else this home's own."""
        from fedtrail.devnet.persistent import known_kubo
        from fedtrail.ipfs.kubo import KuboNode

        if url := os.environ.get("FEDTRAIL_IPFS"):
            return KuboNode(url, os.environ.get("FEDTRAIL_IPFS_TOKEN", "none"), pid=0)
        if node := known_kubo(self.services):
            return node
        raise NoNode(f"{self.folder} has no Kubo node. `fedtrail up` starts one.")

    def chain(self, *, sync: bool = True) -> AbstractContextManager["Chain"]:
        """The deployment, checked against the last head that this home saw."""
        return self._chain_of(self.deployment(), sync=sync)

    @contextmanager
    def newest_chain(self) -> Iterator["Chain"]:
        """`chain`, for reading. A home that has yet to follow an upgrade gets the successor's.

        Else it would not learn of a later recall.
        """
        with self.chain() as chain:
            if chain.deployment.format == NEWEST or not (successor := self.successor(chain)):
                yield chain
                return
        log.info("The operator has upgraded. Follow with `fedtrail upgrade`.")
        with self._chain_of(successor.deployment, sync=True) as chain:
            yield chain

    def successor(self, chain: "Chain") -> "Successor | None":
        """What continues this home's `chain`. The auditor's checkpoint is saved for that too."""
        from fedtrail.chain.succession import find_successor

        if (found := find_successor(chain)) and (old := self.saved_checkpoint(chain.ledger.domain)):
            # The chain was held against the whole of it, so its start can be trusted as well.
            shared = chain.ledger.checkpoint_at(min(old.count, found.records))
            saved = self.saved_checkpoint(found.deployment.domain)
            if saved is None or saved.count < shared.count:
                self.save_checkpoint(found.deployment.domain, shared)
        return found

    def ledger(self) -> "Ledger":
        """The state of `newest_chain`, as of now."""
        with self.newest_chain() as chain:
            return chain.ledger

    @contextmanager
    def actor(self, *, sync: bool = True, only_reads: bool = False) -> Iterator["Actor"]:
        """This home's member, ready to act. Version 1 is refused unless it `only_reads`."""
        from fedtrail.protocol.ledger import require_writable
        from fedtrail.roles.actor import Actor

        if not only_reads:
            require_writable(self.deployment().domain)
        opened = self.newest_chain() if only_reads else self.chain(sync=sync)
        with opened as chain, ExitStack() as stack:
            yield Actor(chain, lambda: stack.enter_context(self.node().client()), self.keys())

    @contextmanager
    def _chain_of(self, deployment: Deployment, *, sync: bool) -> Iterator["Chain"]:
        from fedtrail.chain.client import Chain

        memory = self._checkpoint_file("seen", deployment.domain)
        websocket = os.environ.get("FEDTRAIL_WEBSOCKET")
        with closing(Chain(deployment, memory, websocket)) as chain:
            chain.require_history(self.saved_checkpoint(deployment.domain))
            if sync:
                chain.sync()
            yield chain

    def _checkpoint_file(self, folder: str, domain: Domain) -> Path:
        return self.folder / folder / f"{domain.id.hex()}.txt"


@dataclass(frozen=True)
class HomeClient:
    """What each part of the client has: the home that it acts for."""

    home: Home = field(default_factory=Home.default)


def agreed(question: str) -> None:
    """The default `confirm`: in a program, the call itself is the consent."""


def _read_checkpoint(path: Path) -> Checkpoint | None:
    return Checkpoint.parse(read_small(path)) if path.exists() else None


def ask_password(prompt: str, *, twice: bool = False) -> str:
    """FEDTRAIL_PASSWORD, or else what the user types."""
    if (password := os.environ.get("FEDTRAIL_PASSWORD")) is not None:
        return password
    if not sys.stdin.isatty():
        raise InputError(
            "The key needs a password, and there is no terminal. Set FEDTRAIL_PASSWORD."
        )
    password = getpass.getpass(f"{prompt}: ")
    if twice and getpass.getpass("The same again: ") != password:
        raise InputError("The two passwords differ. Try again.")
    return password
