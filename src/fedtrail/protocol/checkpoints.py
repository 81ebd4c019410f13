"""A checkpoint: the short text that an auditor holds a history against."""

import re
from dataclasses import dataclass

from fedtrail.errors import InputError
from fedtrail.protocol.versions import VERSIONS

PREFIX = re.compile(r"fedtrail([0-9]{1,3}):")
_TEXT = re.compile(PREFIX.pattern + r"([0-9a-f]{64}):([0-9]{1,10}):([0-9a-f]{64})")


@dataclass(frozen=True)
class Checkpoint:
    """A short commitment to a deployment's first `count` records."""

    deployment: bytes
    count: int
    head: bytes
    version: int  # Of the deployment's protocol.

    def __str__(self) -> str:
        return f"fedtrail{self.version}:{self.deployment.hex()}:{self.count}:{self.head.hex()}"

    @staticmethod
    def parse(text: str) -> "Checkpoint":
        """Read what `str` gives. Raises InputError for anything else."""
        match = _TEXT.fullmatch(text.strip().lower())
        if not match or int(match[1]) not in VERSIONS:
            raise InputError(
                f"{text.strip()[:40]!r} is not a checkpoint. "
                "One reads fedtrail2:DEPLOYMENT:COUNT:HEAD, as in a run's checkpoint.txt."
            )
        deployment, head = bytes.fromhex(match[2]), bytes.fromhex(match[4])
        return Checkpoint(deployment, int(match[3]), head, int(match[1]))
