"""Checking a history. Nothing here imports torch, or reads a member's home.

`verifier` is the specification, and does no I/O. `bundle` and `evidence` feed it, and `sources` and
`references` find what a user named.
"""

from typing import TYPE_CHECKING

from fedtrail.audit.verifier.findings import Audit, Finding
from fedtrail.support.lazy import lazy_names

if TYPE_CHECKING:
    from fedtrail.member.auditing import audit

__all__ = ["Audit", "Finding", "audit"]

# Users find `audit` here. It is the client's, since it can fall back on their home.
__getattr__ = lazy_names(__name__, {"audit": "fedtrail.member.auditing"})
