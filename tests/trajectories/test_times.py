from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.errors import InputError
from fedtrail.trajectories import ReadOptions, read
from fedtrail.trajectories.export import times_as_read

MOMENT = datetime(2024, 3, 15, 13, 5, 9, tzinfo=UTC).timestamp()


def timed(*times, name="time", **options):
    points = [5.0 * index for index in range(len(times))]
    frame = pl.DataFrame({"track_id": "a", name: times, "x": points, "y": 0})
    return read(frame, ReadOptions(**options))


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-15T13:05:09Z",
        "2024-03-15 14:05:09+01",
        "2024-03-15T18:35:09.000+0530",
        "2024-03-15 13:05:09 UTC",
        "2024/3/15 13:05:09",
        "15.03.2024 14:05:09 CET",
        "15/03/2024 13:05:09",
        "3/15/2024 1:05:09 PM",
        "15-Mar-24 13:05:09",
        "Fri, March 15, 2024 13:05:09 GMT",
        "2024年3月15日 13:05:09",
        "20240315130509",
        "1710507909",
        "1710507909000",
        "1,710,507,909,000,000",
        "1710507909000000000",
    ],
)
def test_spellings_of_one_moment(cell):
    assert timed(cell).time.tolist() == [MOMENT]


@given(
    st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["%Y-%m-%d %H:%M:%S.%f", "%d.%m.%Y %H:%M:%S,%f", "%b %d %Y %I:%M:%S.%f %p"]),
)
def test_calendar_times_survive_reading_and_writing(moments, pattern):
    moments = sorted(set(moments))
    tracks = timed(*(moment.strftime(pattern) for moment in moments))
    assert list(map(datetime.fromisoformat, times_as_read(tracks, tracks.time))) == moments


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        ((0.1, 0.7), {}),
        ((1118846985200, 1118846985300), {}),
        ((3, 4), {"frame_rate": 29.97}),
        (("2024-03-15T13:05:09.100Z", "2024-03-15T13:05:10Z"), {}),
        (("2024-03-15T13:05:09-03:30", "2024-03-15T13:05:10-03:30"), {}),
        (("01/02/2024 10:00:00", "01/02/2024 10:00:01"), {}),
    ],
)
def test_times_are_written_back_as_they_were(cells, options):
    tracks = timed(*cells, **options)
    assert tuple(times_as_read(tracks, tracks.time)) == cells


@pytest.mark.parametrize(
    ("cells", "options", "seconds"),
    [
        (("01/02/2024 10:00", "02/02/2024 10:00"), {"date_order": "dmy"}, 86_400),
        ((0, 200, 400), {"time_unit": "ms"}, 0.4),
        (("10:00", "10:01"), {"time_format": "%M:%S"}, 1),
        (("57:02.0", "57:03.5"), {"time_format": "%M:%S.%f"}, 1.5),
        ([95900 + s for s in range(60)] + [100000], {"time_format": "%H%M%S"}, 60),
        (("2024-03-15 10:00:00", "2024-03-15T09:00:05Z"), {"time_zone": "Europe/Berlin"}, 5),
    ],
)
def test_unclear_times_are_refused_and_the_named_option_settles_them(cells, options, seconds):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        timed(*cells)
    time = timed(*cells, **options).time
    assert time[-1] - time[0] == seconds


def test_unit_in_the_name_spreadsheet_days_and_midnight():
    assert timed(100, 200, name="timestamp_ms").time.tolist() == [0.1, 0.2]
    assert timed(45366.5452430556, 45366.5452546296).time.tolist() == [MOMENT, MOMENT + 1]
    assert timed(45366.1, 45366.2).time.tolist() == [45366.1, 45366.2]
    cells = [f"23:59:5{second}" for second in range(4, 10)]
    assert timed(*cells, "00:00:00").time.tolist() == list(range(86_394, 86_401))
    assert timed("0 days 23:59:59", "1 days 00:00:00.5").time.tolist() == [86_399, 86_400.5]


def test_daylight_saving_changes():
    autumn = [f"2024-10-27 {t}:00" for t in ("01:50", "02:10", "02:50", "02:10", "02:30", "03:10")]
    with pytest.raises(InputError, match=r"daylight saving.*--time-zone"):
        timed(*autumn)
    tracks = timed(*autumn, time_zone="Europe/Berlin")
    assert ((tracks.time - tracks.time[0]) / 60).tolist() == [0, 20, 60, 80, 100, 140]
    assert times_as_read(tracks, tracks.time)[3] == "2024-10-27T02:10:00+01:00"
    assert timed(*autumn[::-1], time_zone="Europe/Berlin").time.tolist() == tracks.time.tolist()
    late = timed(*autumn[4:], time_zone="Europe/Berlin").time
    assert late.tolist() == tracks.time[4:].tolist()
    spring = timed("2024-03-31 01:59:59", "2024-03-31 03:00:00", time_zone="Europe/Berlin").time
    assert spring[1] - spring[0] == 1


def test_times_rounded_by_a_spreadsheet(cars):
    rounded = cars.with_columns(time=pl.lit("1.11885E+12"))
    with pytest.raises(InputError, match=r"spreadsheet has rounded.*1\.11885E\+12"):
        read(rounded)
    assert read(rounded.with_columns(seconds=cars["time"])).time.tolist() == list(cars["time"])
    rounded.columns = ["Vehicle_ID", "Global_Time", "Local_X", "Local_Y"]
    assert read(rounded.with_columns(Frame_ID=cars["time"])).time[:3].tolist() == [0, 0.1, 0.2]


def test_missing_time_is_refused_where_it_is_needed(cars):
    with pytest.raises(InputError, match=r"no time column \(found: track_id, x, y\)"):
        read(cars.drop("time"), need_time=True)
