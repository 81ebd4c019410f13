"""Which rule takes which kind of statement.

Every rule checks before it changes anything, in the contracts' order, so that both sides refuse a
statement under the same name.
"""

from typing import TYPE_CHECKING

from fedtrail.protocol.records import Record
from fedtrail.protocol.v2 import member_rules, release_rules, succession_rules, task_rules

if TYPE_CHECKING:
    from fedtrail.protocol.ledger import Ledger

_RULES = member_rules.RULES | succession_rules.RULES | release_rules.RULES


def apply(ledger: "Ledger", record: Record) -> None:
    """Take one more record, whose signature has been checked, or raise its `Violation`."""
    succession_rules.require_turn(ledger, record)
    _RULES.get(record.kind, task_rules.apply)(ledger, record)
