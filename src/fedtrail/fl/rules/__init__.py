"""The rules: pure functions that a task's terms name, with a version.

Servers, the issuer and the audit run the same rule, and must get the same bits. So a released rule
never changes: a change is a new version, in a file of its own. `stages` says what a rule is given
and must return, and `registry` finds a rule by name.
"""
