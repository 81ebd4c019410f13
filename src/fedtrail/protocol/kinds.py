"""The kinds of record, and the purposes of a channel."""

from enum import IntEnum, StrEnum


class Kind(StrEnum):
    """What a statement does. Each protocol version has its own codes for these."""

    ADMIT = "admit"
    REVOKE = "revoke"
    ROTATE = "rotate"
    HANDOVER = "handover"
    ANNOUNCE = "announce"
    OPEN = "open"
    JOIN = "join"
    CHANNEL = "channel"
    CANCEL = "cancel"
    FIRST_MODEL = "first model"
    UPDATE = "update"
    GROUP_MEANS = "group means"
    AREA_MODEL = "area model"
    GLOBAL_MODEL = "global model"
    CLUSTERING = "clustering"
    SIGN_OFF = "sign off"
    DISPUTE = "dispute"
    TIMEOUT = "timeout"
    SHARE = "share"
    PUBLISH = "publish"
    RECALL = "recall"

    @property
    def label(self) -> str:
        return self.value

    @property
    def has_task(self) -> bool:
        """Whether the contracts check the statement's task. Elsewhere it is any number."""
        return self not in _OUTSIDE_TASKS

    @property
    def has_round(self) -> bool:
        """Whether the contracts check the statement's round. Elsewhere it is any number."""
        return self.has_task and self not in (Kind.OPEN, Kind.JOIN, Kind.CHANNEL, Kind.CANCEL)


_OF_MEMBERS = (Kind.ADMIT, Kind.REVOKE, Kind.ROTATE, Kind.HANDOVER, Kind.ANNOUNCE)
_OUTSIDE_TASKS = (*_OF_MEMBERS, Kind.SHARE, Kind.PUBLISH, Kind.RECALL)


class Purpose(IntEnum):
    """What a channel carries."""

    UPDATES = 0
    AREA_MODELS = 1
    GLOBAL_MODELS = 2
    ROTATION = 3  # Carries nothing: its private key is the participants' secret.

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")
