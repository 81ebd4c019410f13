"""The protocol versions.

A deployment file or a bundle names its version, and each record knows its deployment. What differs
is looked up here and, for stored models, in `model_formats`. No other code asks which version
it has.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final

from fedtrail.protocol.eip712 import Domain
from fedtrail.protocol.records import Record, Statement
from fedtrail.protocol.v1 import ledger_rules as rules_1
from fedtrail.protocol.v1 import wire as wire_1
from fedtrail.protocol.v2 import ledger_rules as rules_2
from fedtrail.protocol.v2 import wire as wire_2

if TYPE_CHECKING:
    from fedtrail.protocol.ledger import Ledger


@dataclass(frozen=True)
class Version:
    """All that a version decides about reading records.

    Attributes:
        parse: Reads a record's bytes, body included, given its index and its deployment.
        apply: Changes a ledger as the contracts would, or raises the `Violation` that they would.
        binding: Gives the bytes that tie an envelope to its statement.
    """

    parse: Callable[[bytes, int, Domain], Record]
    apply: Callable[["Ledger", Record], None]
    binding: Callable[[Domain, Statement], bytes]


VERSIONS = {
    1: Version(wire_1.parse_record, rules_1.apply, wire_1.binding),
    2: Version(wire_2.parse_record, rules_2.apply, wire_2.binding),
}
NEWEST: Final = 2  # New deployments have this version, and only it can be written to.


def binding(domain: Domain, statement: Statement) -> bytes:
    """`Version.binding`, of this deployment's version."""
    return VERSIONS[domain.version].binding(domain, statement)
