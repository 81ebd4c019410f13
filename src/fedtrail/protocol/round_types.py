"""The round types: which records make up a round, and which channels carry them.

Code elsewhere asks a round's type for these facts, and never which type it is. What participants
send, and what a server makes of it, is in the type's own file in `fl/rounds`.
"""

from dataclasses import dataclass

from fedtrail.protocol.kinds import Kind, Purpose


@dataclass(frozen=True, kw_only=True, eq=False)
class RoundType:
    """One way to get from the participants' inputs to a result that the issuer signs off."""

    name: str
    input_kind: Kind  # What each participant sends.
    input_channel: Purpose
    result_kind: Kind  # What the global server sends.
    has_area_models: bool  # Else the inputs go straight to the global server.
    trains: bool  # Its result is a model, which is scored and becomes the next base.
    shared_secret: Purpose | None = None  # A channel whose key the participants need first.
    max_bytes: int | None = None  # Of an input or the result; by default, about the base's size.
    attested: str | None = None  # What each input declares, which nobody else can check.

    def __reduce__(self) -> str:
        return self.name.upper()  # Its name below, so that a copy is the type itself.


FUSION = RoundType(
    name="fusion",
    input_kind=Kind.UPDATE,
    input_channel=Purpose.UPDATES,
    result_kind=Kind.GLOBAL_MODEL,
    has_area_models=True,
    trains=True,
)
CLUSTERING = RoundType(
    name="clustering",
    input_kind=Kind.GROUP_MEANS,
    input_channel=Purpose.AREA_MODELS,
    result_kind=Kind.CLUSTERING,
    has_area_models=False,
    trains=False,
    shared_secret=Purpose.ROTATION,
    max_bytes=64 << 20,
    attested="group sizes",
)
ROUND_TYPES = (FUSION, CLUSTERING)

INPUTS = tuple(round_type.input_kind for round_type in ROUND_TYPES)
RESULTS = tuple(round_type.result_kind for round_type in ROUND_TYPES)
CHANNELS = {
    Kind.FIRST_MODEL: Purpose.GLOBAL_MODELS,
    Kind.AREA_MODEL: Purpose.AREA_MODELS,
    **{round_type.input_kind: round_type.input_channel for round_type in ROUND_TYPES},
    **dict.fromkeys(RESULTS, Purpose.GLOBAL_MODELS),
}
"""The channel that carries each kind of a task's content."""
