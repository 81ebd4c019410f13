"""Version 1 of the protocol. It is released, so nothing here may ever read or decide otherwise.

It is only read. `wire` and `details` are its records' bytes, and `content` those of a stored model.
`ledger_rules` and `task_rules` mirror its contracts.
"""
