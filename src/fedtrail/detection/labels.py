"""The six classes, in the order of a detector's outputs."""

from enum import IntEnum


class Label(IntEnum):
    """What a vehicle is doing. Files hold the name in lower case."""

    NORMAL = 0
    SUDDEN_ACCELERATION = 1
    LONG_STOP = 2
    FREQUENT_SHIFTING = 3
    SWERVING = 4
    REVERSE_DRIVING = 5


NAMES = tuple(label.name.lower() for label in Label)
ANOMALIES = tuple(Label)[1:]
