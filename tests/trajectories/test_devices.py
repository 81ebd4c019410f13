"""What GPS receivers, watches and globes write: NMEA, TCX and KML."""

import functools
import operator

import pytest

from fedtrail.errors import InputError
from tests.trajectories.test_formats import assert_buses, zipped

MIDNIGHT = 1714521600  # 1 May 2024
CLOCKS = ["235958", "235959", "000000", "000001"]


def sentence(body):
    return f"${body}*{functools.reduce(operator.xor, body.encode()):02X}\r\n"


def gga(second, quality=1):
    place = f"3330.{second:02}00,S,07015.0000,W"  # A hundredth of a minute is 18.5 m.
    return sentence(f"GNGGA,{CLOCKS[second]}.00,{place},{quality},08,1.0,400.0,M,47.0,M,,")


def rmc(second):
    place, day = f"3330.{second:02}00,S,07015.0000,W", "300424" if second < 2 else "010524"
    return sentence(f"GNRMC,{CLOCKS[second]},A,{place},36.0,180.0,{day},,,A,V")


def kml(body):
    return f'<kml xmlns="urn:k" xmlns:gx="urn:g"><Document>{body}</Document></kml>'


def test_nmea_sentences_of_one_time_are_one_point(look):
    other = sentence("GPGSV,1,1,00")
    found = look("".join(gga(second) + other + rmc(second) for second in range(4)))
    assert (found.rows, found.length_m) == (4, pytest.approx(55.5, abs=0.1))
    assert found.tracks.origin == (-70, -34)
    assert found.tracks.speed == pytest.approx([18.52] * 4)


@pytest.mark.parametrize("dated", range(4))
def test_nmea_date_reaches_across_midnight(look, dated):
    text = "".join(gga(second) + rmc(second) * (second == dated) for second in range(4))
    assert (look(text).tracks.time - MIDNIGHT).tolist() == [-2, -1, 0, 1]


def test_nmea_without_a_fix_or_with_damage_gives_no_point(look):
    noise = b"\xb5b\x01\x07" * 40 + b"\n"  # A receiver's binary messages.
    text = gga(0, quality=0) + gga(1) + gga(2).replace("07015", "07915") + gga(3) + rmc(3)[:38]
    found = look(noise + text.encode())
    assert (found.points, found.dropped) == (2, {"no position": 1})
    assert found.warnings == ("2 sentences are damaged, and are not read.",)


def test_table_with_a_column_of_nmea_is_still_a_table(look, buses):
    assert_buses(look(buses.write_csv().replace("\n", ',"' + gga(0).strip() + '"\n')))


def test_tcx_activities_stay_apart_and_laps_join(look, buses):
    def lap(rows):
        points = "".join(
            f"<Trackpoint><Time>{at:%FT%TZ}</Time><Position><LatitudeDegrees>{lat}</LatitudeDegrees>"
            f"<LongitudeDegrees>{lon}</LongitudeDegrees></Position><Extensions><ns3:TPX>"
            "<ns3:Speed>1.1</ns3:Speed></ns3:TPX></Extensions></Trackpoint>"
            for _, at, lat, lon in rows.rows()
        )
        return f"<Lap><Track>{points}</Track></Lap>"

    rides = "".join(
        f"<Activity>{lap(rows[:9])}{lap(rows[9:])}</Activity>" for rows in buses.iter_slices(20)
    )
    found = look(
        f"  <TrainingCenterDatabase><Activities>{rides}</Activities></TrainingCenterDatabase>"
    )
    assert (found.tracks.ids, found.points, found.duration_s) == (("1", "2"), 40, 380)
    assert found.tracks.speed.tolist() == [1.1] * 40


def test_kml_tracks_come_before_lines_and_pins(look, buses):
    def track(rows):
        times = "".join(f"<when>{at:%FT%TZ}</when>" for at in rows["timestamp"])
        places = "".join(f"<gx:coord>{x} {y} 5</gx:coord>" for x, y in rows["lon", "lat"].rows())
        return f"<gx:Track>{times}{places}</gx:Track>"

    def line(rows):
        places = "\n".join(f"{x}, {y},5" for x, y in rows["lon", "lat"].rows())
        return f"<LineString><coordinates>{places}</coordinates></LineString>"

    def marks(shape):
        parts = buses.iter_slices(20)
        return "".join(f"<Placemark><name>{p[0, 0]}</name>{shape(p)}</Placemark>" for p in parts)

    start = "<Placemark><Point><coordinates>1,1</coordinates></Point></Placemark>"
    tracks = marks(
        lambda rows: f"<gx:MultiTrack>{track(rows[:7])}{track(rows[7:])}</gx:MultiTrack>"
    )
    assert_buses(look(zipped(**{"doc.kml": kml(start + marks(line) + tracks), "icon.png": "x"})))
    found = look(kml(start + marks(line)))
    assert (found.tracks.ids, found.points, found.duration_s) == (("12", "34"), 40, None)
    with pytest.raises(InputError, match="20 points but 21 times"):
        look(kml(tracks.replace("<when>", "<when/><when>", 1)))


def test_kml_pins_are_told_apart_by_their_data_their_names_or_their_folders(look, buses):
    def pins(rows, own):
        return "".join(
            f"<Placemark>{own.format(bus=bus, lat=lat)}<TimeStamp><when>{at:%FT%TZ}</when>"
            f"</TimeStamp><Point><coordinates>{lon},{lat}</coordinates></Point></Placemark>"
            for bus, at, lat, lon in rows.rows()
        )

    data = '<ExtendedData><Data name="vehicle"><value>{bus}</value></Data></ExtendedData>'
    assert_buses(look(kml(pins(buses, data))))
    assert_buses(look(kml(pins(buses, "<name>{bus}</name>"))))
    folders = (
        f"<Folder>{pins(p, '<name>{bus}-{lat}</name>')}</Folder>" for p in buses.iter_slices(20)
    )
    found = look(kml("".join(folders)))
    assert (found.tracks.ids, found.points, found.duration_s) == (("1", "2"), 40, 380)


def test_kml_link_is_not_followed(look, tmp_path):
    pin = "<Placemark><Point><coordinates>1,1</coordinates></Point></Placemark>"
    (tmp_path / "other.kml").write_text(kml(pin))
    with pytest.raises(InputError, match="no rows"):
        look(kml(f"<NetworkLink><Link><href>{tmp_path}/other.kml</href></Link></NetworkLink>"))
