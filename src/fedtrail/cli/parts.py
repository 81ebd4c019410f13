"""The parts of the client. A command loads only the one it calls, so that it starts quickly."""

from typing import TYPE_CHECKING

from fedtrail.support.lazy import lazy_names

if TYPE_CHECKING:
    from fedtrail.member.auditing import Auditing
    from fedtrail.member.identity import Identity
    from fedtrail.member.membership import Membership
    from fedtrail.member.queries import Queries
    from fedtrail.member.releases import Releases
    from fedtrail.member.setup import Setup
    from fedtrail.member.tasks import Tasks

__all__ = ["Auditing", "Identity", "Membership", "Queries", "Releases", "Setup", "Tasks"]
__getattr__ = lazy_names(__name__, {name: f"fedtrail.member.{name.lower()}" for name in __all__})
