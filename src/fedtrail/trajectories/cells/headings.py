"""The names that exports give their columns, in tiers from the surest to the least sure."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

Tiers = Sequence[re.Pattern[str]]


def _tiers(*patterns: str) -> Tiers:
    return [re.compile(pattern, re.VERBOSE) for pattern in patterns]


_ID = "(id|ids|no|nr|num|number|key|uid|uuid|code|name|ref|fid|idx|index)"
_ROAD_USER = """(vehicle|veh|car|taxi|cab|bus|truck|van|bike|scooter|train|tram|ship|vessel|boat
    |aircraft|drone|fahrzeug|vehicule|vehiculo|veiculo)"""
_NOT_A_FIX = "(?!.*(start|end|first|last|origin|dest|pickup|dropoff|stop|home|error|acc|delta))"

LONGITUDE = _tiers(
    "longitude|lon|lng|long|longitud|longitudine|langengrad|laengengrad|经度|経度|경도|долгота",
    _NOT_A_FIX
    + "(.*longitude.*|(gps|gnss|geo|pos|position|location|coords?|raw|wgs84|shapept)(lon|lng|long))"
    "|(lon|lng|long)(wgs84|dd|e7|gps)",
)
LATITUDE = _tiers(
    "latitude|lat|latitud|latitudine|breitengrad|纬度|緯度|위도|широта",
    _NOT_A_FIX + "(.*latitude.*|(gps|gnss|geo|pos|position|location|coords?|raw|wgs84|shapept)lat)"
    "|lat(wgs84|dd|e7|gps)",
)
_PLANE = (
    "local{0}",
    "{0}|{1}",
    "{0}(pos|position|coord|coordinate|center|centre|utm|world)|utm{1}"
    "|(pos|position|coord|center|centre|centroid|carcenter|utm|world|point|location|gps|vehicle){0}",
    "global{0}",
)
X = _tiers(*(pattern.format("x", "(easting|east|rechtswert)") for pattern in _PLANE))
Y = _tiers(*(pattern.format("y", "(northing|north|hochwert)") for pattern in _PLANE))
GEOMETRY = _tiers("polyline|geometry|geom|thegeom|wkt|wktgeom|shape")
CRS = _tiers("crs|srid|epsg(code)?")

TIME = _tiers(
    "(gps|gnss|fix|position|location|device|event)(date)?time(stamp)?.{0,9}|globaltime"
    "|basedatetime|recordedat(time)?",
    """time|timestamp|datetime|dateandtime|t|ts|epoch|utc|unix|datetimestamp|zeit|zeitstempel|uhrzeit
    |zeitpunkt|datumzeit|heure|horodatage|dateheure|hora|fechahora|datahora|tijd|时间|時間|時刻|время
    |(utc|unix|epoch|iso|posix)(date)?time(stamp)?|(date)?time(stamp)?(iso|unix|epoch|gmt)""",
    """local(date)?time(stamp)?|(date)?time(stamp)?local|seconds|secs|millis|milliseconds
    |(seconds|time)elapsed|elapsed(time|seconds)?|(sim|simulation|timestep|rel|relative)time""",
    _NOT_A_FIX + "(?!.*(life|travel|idle|run|wait|total|arriv|depart)).*(timestamp|time)",
)
OF_A_FIX = _tiers(_NOT_A_FIX + "(?!eta$).*")  # Not of a whole trip, as `start_time` is.
DATE = _tiers("(gps|utc|local)?(date|datum|fecha|data|day|日期|дата)")
FRAME = _tiers(
    f"frame{_ID}?|timestep|step", f"(shapept|point)?seq(uence)?{_ID}?|(point|vertex)(index|order)"
)

TRACK = _tiers(
    f"track{_ID}|trackingid",
    f"(trajectory|traj){_ID}?|tid",
    f"(trip|journey|voyage|ride|flight|fahrt){_ID}",
    "trip|journey|voyage|ride|fahrt",
)
VEHICLE = _tiers(
    f"mmsi{_ID}?|icao24",
    f"{_ROAD_USER}(id|uid|uuid)|id{_ROAD_USER}|vehiclevehicleid|vid|vin",
    f"{_ROAD_USER}{_ID}?|(licen[cs]e|number)?plate{_ID}?|registration{_ID}?|kennzeichen|车牌号?",
    f"(object|obj|agent|actor|asset|unit|entity|pedestrian|ped|person|target|individual){_ID}"
    "|individuallocalidentifier",
    f"(device|tracker|terminal){_ID}?|imei|imo{_ID}?|callsign",
    f"(user|driver|rider|courier){_ID}?|uid",
)
# Any of these may just number the rows, or mean something else; the values decide.
MAYBE_TRACK = _tiers(
    "id|ident|identifier|编号",
    "track|name|object|agent|unit|asset",
    "(?!.*(lane|frame|point|row|record|event|message|msg|link|edge|road|segment|section|zone|stop"
    "|cell|class|type|status|leader|follow|preced|alongside|valid|grid|int|node|way|seq|fix)).+id",
)
RECORDING = _tiers(f"(recording|scene|scenario|case|video|clip|session|run|episode){_ID}?")
SITE = _tiers(f"(location|site|camera|dataset){_ID}?")
LABEL = _tiers("label")
SPEED = _tiers(
    """(gps|gnss|ground|vehicle|location|position|vehicleposition|properties)?
    (speed|spd|sog|speedoverground|velocity|geschwindigkeit|vitesse|velocidade?|速度|скорость)
    (in)?(m|km|ft|ms|mps|kmh|kph|kmph|mph|knots|kn|kts?|fts|fps)?"""
)

LENGTH_UNITS = {
    **dict.fromkeys(["m", "meter", "meters", "metre", "metres", "px", "pixel", "pixels"], 1.0),
    **dict.fromkeys(["ft", "feet", "foot"], 0.3048),
    **dict.fromkeys(["km", "kilometres", "kilometers"], 1000.0),
    **dict.fromkeys(["mi", "miles"], 1609.344),
    **{"cm": 0.01, "mm": 0.001, "yd": 0.9144},
}
PIXELS = {"px", "pixel", "pixels"}
DEGREES = {"deg", "degree", "degrees", "°"}
STEPS_PER_SECOND = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e3),
    **dict.fromkeys(["us", "μs", "usec", "micros", "microseconds"], 1e6),
    **dict.fromkeys(["ns", "nsec", "nanos", "nanoseconds"], 1e9),
    **dict.fromkeys(["min", "mins", "minutes"], 1 / 60),
    **dict.fromkeys(["h", "hr", "hours"], 1 / 3600),
}
SPEED_UNITS = {  # In m/s, by how a name ends once its punctuation is gone.
    "kmh|kph|kmph|kmhr": 1 / 3.6,
    "mph": 0.44704,
    "knots|kn|kts?|sog": 1852 / 3600,
    "fts|fps": 0.3048,
    "(?<![ckm])ms|mps|msec": 1.0,
}
UNITS = {*LENGTH_UNITS, *DEGREES, *STEPS_PER_SECOND, "utc", "semicircles", "rad"}


@dataclass(frozen=True)
class Heading:
    """A column's name without case, accents and punctuation, and the unit that it gives."""

    key: str
    unit: str | None


@functools.lru_cache(maxsize=4096)
def heading(name: str) -> Heading:
    """Take a name such as `Local_X (ft)`, `timestampMs` or `# Timestamp` apart."""
    text = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[XY])(?=ft$)", " ", text).casefold()
    bracket = re.search(r"[(\[]([^()\[\]]*)[)\]]", text)
    words = re.findall(r"[^\W_]+", re.sub(r"[(\[][^()\[\]]*[)\]]", " ", text))
    unit = bracket[1].strip() if bracket else None
    if len(words) > 1 and words[-1] in UNITS:
        unit = words.pop()
        if len(words) > 1 and words[-1] == "in":
            words.pop()
    elif len(words) == 1 and words[0] in STEPS_PER_SECOND:
        unit = words[0]
    return Heading("".join(words), unit)


def speed_unit(name: str) -> float | None:
    """The unit, in m/s, that ends a name such as `Speed (km/h)`."""
    letters = re.sub(r"[\W_]", "", name.casefold())
    return next(
        (unit for end, unit in SPEED_UNITS.items() if re.search(f"({end})$", letters)), None
    )


def matches(names: Iterable[str], tiers: Tiers) -> Iterator[list[str]]:
    """The names that fit each tier, for the tiers that any fits."""
    keys = {name: heading(name).key for name in names if len(name) <= 100}
    for tier in tiers:
        if found := [name for name, key in keys.items() if tier.fullmatch(key)]:
            yield found


def best(names: Iterable[str], tiers: Tiers) -> list[str]:
    """The names in the surest tier that any fits."""
    return next(matches(names, tiers), [])


def names_positions(names: Sequence[str]) -> bool:
    """Whether these names include both coordinates, or a geometry."""
    pairs = (LONGITUDE, LATITUDE), (X, Y), (GEOMETRY, GEOMETRY)
    return any(best(names, east) and best(names, north) for east, north in pairs)
