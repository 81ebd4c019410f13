"""Statements, task terms, envelopes, tensor digests and the rules of the record. No I/O."""
