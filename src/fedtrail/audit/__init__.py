"""Checking a history. Nothing here imports torch, or reads a member's home.

`verifier` is the specification, and does no I/O. `bundle` and `evidence` feed it, and `sources` and
`references` find what a user named.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedtrail.audit.verifier.findings import Audit, Finding

if TYPE_CHECKING:
    from fedtrail.member.auditing import audit

__all__ = ["Audit", "Finding", "audit"]


def __getattr__(name: str) -> Any:
    if name == "audit":  # Users find it here. It is the client's, since it can use their home.
        return import_module("fedtrail.member.auditing").audit
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
