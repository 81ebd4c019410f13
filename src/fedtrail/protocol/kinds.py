"""The kinds of record, and the purposes of a channel."""

from enum import IntEnum, StrEnum


class Kind(StrEnum):
    """What a statement does. Each protocol version has its own codes for these."""

    ADMIT = "admit"
    REVOKE = "revoke"
    ROTATE = "rotate"
    HANDOVER = "handover"
    ANNOUNCE = "announce"
    INVITE = "invite"
    UNINVITE = "uninvite"
    ACCEPT = "accept"
    STEWARDS = "stewards"
    ENDORSE = "endorse"
    NOTE = "note"
    SUCCEED = "succeed"
    CARRY_MEMBERS = "carry members"
    CARRY_MODELS = "carry models"
    OPEN = "open"
    JOIN = "join"
    ADD = "add"
    LEAVE = "leave"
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
    PUBLISHER = "publisher"
    STAGE = "stage"
    APPROVE = "approve"
    RECALL = "recall"

    @property
    def label(self) -> str:
        return self.value

    @property
    def has_task(self) -> bool:
        """Whether the contracts check the statement's task. Elsewhere it is any number."""
        return self in _IN_ROUNDS or self in _OF_TASKS

    @property
    def has_round(self) -> bool:
        """Whether the contracts check the statement's round. Elsewhere it is any number."""
        return self in _IN_ROUNDS


_OF_TASKS = {Kind.OPEN, Kind.JOIN, Kind.ADD, Kind.LEAVE, Kind.CHANNEL, Kind.CANCEL}
_IN_ROUNDS = {
    *(Kind.FIRST_MODEL, Kind.UPDATE, Kind.GROUP_MEANS),
    *(Kind.AREA_MODEL, Kind.GLOBAL_MODEL, Kind.CLUSTERING),
    *(Kind.SIGN_OFF, Kind.DISPUTE, Kind.TIMEOUT),
}


class Purpose(IntEnum):
    """What a channel carries."""

    UPDATES = 0
    AREA_MODELS = 1
    GLOBAL_MODELS = 2
    ROTATION = 3  # Carries nothing: its private key is the participants' secret.

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")
