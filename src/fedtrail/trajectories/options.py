"""What a user can tell the reader where a file does not say."""

import math
import shlex
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args, get_origin
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from fedtrail.errors import InputError

Units = Literal["degrees", "metres", "feet", "kilometres", "pixels"]
TimeUnit = Literal["s", "ms", "us", "ns", "min", "h", "excel"]
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]
AxisOrder = Literal["lon-lat", "lat-lon"]

# Each set says one thing in different ways.
_RIVALS = [{"units", "crs"}, {"time_unit", "frame_rate", "time_format"}]


def _option(meaning: str) -> Any:
    return field(default=None, metadata={"help": meaning})


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What a source does not say itself. None leaves an option to the reader.

    Each option overrides what the reader would work out, and is an option of the commands too:
    `time_zone` is `--time-zone`. A column is given by its name, or by its position counted from 1.

    Attributes:
        id_column: The column that names the track; several with commas; "none" if each file is
            one track.
        time_column: The time column; a date and a time column with a comma; or "none".
        x_column: The column of x, easting or longitude.
        y_column: The column of y, northing or latitude.
        axis_order: Which coordinate comes first in a cell that holds both.
        speed_column: The column of the sensor's own speeds, or "none".
        units: The unit of the positions. It excludes `crs`.
        crs: The reference system of the positions, such as "EPSG:3857".
        time_unit: The unit of times that are plain numbers. It excludes `frame_rate`.
        frame_rate: Frames a second, where the time column counts frames or is missing.
        line_step: Seconds between the points of a line, where a row holds a line and its start.
        time_zone: The zone of times that carry none, such as "Europe/Berlin".
        time_format: A strftime pattern for times in an unusual form.
        date_order: The order of day, month and year in dates such as 01/02/2024.
        decimal: The decimal mark in numbers such as 1,234.
        encoding: The text encoding, if it is not UTF-8.
        sheet: The sheet of a workbook, or the layer of a GeoPackage.
        max_speed: The speed in m/s above which a detour is a GPS jump. `math.inf` keeps every
            point.

    Raises:
        InputError: A value is not valid, or two options exclude each other.
    """

    id_column: str | None = _option(
        "The column that names the track, by name or position; several with commas, or 'none' "
        "if each file is one track."
    )
    time_column: str | None = _option(
        "The time column; a date and a time column with a comma, or 'none'."
    )
    x_column: str | None = _option("The column of x, easting or longitude.")
    y_column: str | None = _option("The column of y, northing or latitude.")
    axis_order: AxisOrder | None = _option("Which coordinate comes first in a cell with both.")
    speed_column: str | None = _option("The column of the sensor's own speeds, or 'none'.")
    units: Units | None = _option("The unit of the positions.")
    crs: str | None = _option("The reference system of the positions, such as EPSG:3857.")
    time_unit: TimeUnit | None = _option("The unit of times that are plain numbers.")
    frame_rate: float | None = _option(
        "Frames a second, where the time column counts frames or is missing."
    )
    line_step: float | None = _option(
        "Seconds between the points of a line, where a row holds a line and its start time."
    )
    time_zone: str | None = _option("The zone of times that carry none, such as Europe/Berlin.")
    time_format: str | None = _option("A strftime pattern for times in an unusual form.")
    date_order: DateOrder | None = _option(
        "The order of day, month and year in dates such as 01/02/2024."
    )
    decimal: DecimalMark | None = _option("The decimal mark in numbers such as 1,234.")
    encoding: str | None = _option("The text encoding, if it is not UTF-8.")
    sheet: str | None = _option("The sheet of a workbook, or the layer of a GeoPackage.")
    max_speed: float | None = _option(
        "The speed in m/s above which a detour is a GPS jump; 'inf' keeps every point."
    )

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            kind = get_args(ReadOptions.__annotations__[name])[0]
            if get_origin(kind) is Literal and value not in get_args(kind):
                choices = ", ".join(get_args(kind))
                raise InputError(f"{flag(name)} cannot be {value!r}. Use one of {choices}.")
            if kind is float and not value > 0:
                raise InputError(f"{flag(name)} must be above 0, not {value}.")
            if value == math.inf and name != "max_speed":
                raise InputError(f"{flag(name)} must be a finite number.")
        for one, other in ("units", "crs"), ("time_unit", "frame_rate"):
            if getattr(self, one) and getattr(self, other):
                raise InputError(f"{flag(one)} and {flag(other)} exclude each other. Give one.")
        try:
            b"\xff".decode(self.encoding or "utf-8", errors="replace")
        except (LookupError, ValueError):
            raise InputError(
                f"{self.encoding!r} is not a text encoding. Give a name such as cp1252."
            ) from None
        if self.time_zone is not None:
            try:
                ZoneInfo(self.time_zone)
            except (ZoneInfoNotFoundError, ValueError, OSError):
                raise InputError(
                    f"{self.time_zone!r} is not a time zone. Give a name such as Europe/Berlin."
                ) from None

    def given(self) -> dict[str, Any]:
        """The options that are not None, by name."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def over(self, other: "ReadOptions") -> "ReadOptions":
        """These options, and those of `other` that they leave open."""
        given = self.given()
        ruled_out = {name for rivals in _RIVALS if rivals & given.keys() for name in rivals}
        return replace(other, **(dict.fromkeys(ruled_out) | given))


def as_arguments(options: ReadOptions) -> str:
    """The options as a shell takes them."""
    words = [(flag(name), str(value)) for name, value in options.given().items()]
    return shlex.join(word for pair in words for word in pair)


def flag(option: str) -> str:
    """An option's name on the command line."""
    return "--" + option.replace("_", "-")
