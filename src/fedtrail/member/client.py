"""The library client. The command line is a thin layer over it."""

import os
from pathlib import Path

from fedtrail.member.auditing import Auditing
from fedtrail.member.home import Home
from fedtrail.member.identity import Identity
from fedtrail.member.membership import Membership
from fedtrail.member.queries import Queries
from fedtrail.member.releases import Releases
from fedtrail.member.setup import Setup
from fedtrail.member.tasks import Tasks


class Client(Identity, Queries, Setup, Membership, Tasks, Releases, Auditing):
    """All that one member can do. Each call reads the chain afresh, and leaves nothing open.

    Its parts are classes of their own, so that a command loads only the one that it needs.
    A mistake in the input raises `InputError`, and any other failure `FedtrailError`.
    """


def connect(home: str | os.PathLike[str] | None = None) -> Client:
    """The client of a member's home.

    Args:
        home: The member's folder; by default, the one that `FEDTRAIL_HOME` names.
    """
    return Client() if home is None else Client(Home(Path(home).expanduser()))
