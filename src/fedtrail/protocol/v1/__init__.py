"""Version 1 of the protocol. It is released, so nothing here may ever read or decide otherwise.

`wire` and `details` are its bytes. `ledger_rules` and `task_rules` mirror its contracts.
"""
