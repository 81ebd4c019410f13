"""Version 2 of the protocol, which new deployments have.

`abi`, `layouts` and `wire` are its records' bytes, and `content` those of a stored model. The
files that end in `_rules` mirror the contracts. Where a rule is as in version 1, they call that.
"""
