"""The protocol versions.

A deployment file or a bundle names its version, and a `Ledger` looks it up here, once. No other
code asks which version it has.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedtrail.protocol.eip712 import Domain
from fedtrail.protocol.keys import Key
from fedtrail.protocol.records import Record, Statement
from fedtrail.protocol.v1 import ledger_rules, wire

if TYPE_CHECKING:
    from fedtrail.protocol.ledger import Ledger


@dataclass(frozen=True)
class Version:
    """All that a version decides about records.

    Attributes:
        parse: Reads a record's bytes, body included. It is also given the record's index.
        sign: Gives the bytes that a contract takes for a statement.
        apply: Changes a ledger as the contracts would, or raises the `Violation` that they would.
    """

    parse: Callable[[bytes, int], Record]
    sign: Callable[[Statement, Domain, Key], bytes]
    apply: Callable[["Ledger", Record], None]


VERSIONS = {1: Version(wire.parse_record, wire.sign_statement, ledger_rules.apply)}
