import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.ingest import open_observations

CLEAN = """\
time,latitude,longitude,u,v
2026-04-12 06:00,33.5,-70.25,0.5,-0.125
2026-04-13 18:30,35.5,-65.5,-0.25,0.75
"""
SPELLINGS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "upper case": CLEAN.upper(),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "a title": 'Drifters, "spring, 2026\n\n' + CLEAN,
    "two files joined": CLEAN + CLEAN,
    "a row of units": CLEAN.replace("v\n", "v\nUTC,degrees_north,degrees_east,m/s,m s-1\n"),
    "day first": CLEAN.replace("2026-04-12", "12/04/2026").replace("2026-04-13", "13/04/2026"),
    "month first": CLEAN.replace("2026-04-12", "4/12/26").replace("2026-04-13", "4/13/26"),
    "month names": CLEAN.replace("2026-04-12", "12 Apr 2026").replace("2026-04-13", "13-Apr-26"),
    "a time zone": CLEAN.replace("06:00", "15:00+09:00"),
    "date and time apart": CLEAN.replace("time", "date,time").replace(" ", ","),
    "compass letters": CLEAN.replace("33.5,-70.25", "33.5°N,70.25 W"),
    "hemisphere in the header": CLEAN.replace("longitude", "lon (°W)")
    .replace(",-7", ",7")
    .replace(",-6", ",6"),
    "zone in the header": CLEAN.replace("time", "time (UTC+2)")
    .replace("06:", "08:")
    .replace("18:", "20:"),
    "knots in a suffix": CLEAN.replace(",u,", ",u_kt,")
    .replace(",0.5,", ",0.971922,")
    .replace(",-0.25,", ",-0.485961,"),
    "zone in a column": """\
time,lat,lon,u,v,utc_offset
2026-04-12 11:30,33.5,-70.25,0.5,-0.125,5.5
2026-04-14 00:00,35.5,-65.5,-0.25,0.75,5.5
""",
    "local time beside UTC": CLEAN.replace("time", "time_local,time_utc").replace(
        "\n2", "\n2026-01-01,2"
    ),
    "speed and direction": """\
time,lat,lon,speed (cm/s),direction
2026-04-12 06:00,33.5,-70.25,51.53882,104.036243
2026-04-13 18:30,35.5,-65.5,79.05694,341.565051
""",
    "a row for each variable": """\
variable,platform_id,time,longitude,latitude,depth,value,value_qc
EWCT,7,2026-04-12T06:00:00Z,-70.25,33.5,15,0.5,1
NSCT,7,2026-04-12T06:00:00Z,-70.25,33.5,15,-0.125,1
TEMP,7,2026-04-12T06:00:00Z,-70.25,33.5,0,21.5,1
EWCT,7,2026-04-12T07:00:00Z,-70.25,33.5,15,0.9,4
NSCT,7,2026-04-12T07:00:00Z,-70.25,33.5,15,0.9,1
NSCT,8,2026-04-13T18:30:00Z,-65.5,35.5,15,0.75,1
EWCT,8,2026-04-13T18:30:00Z,-65.5,35.5,15,-0.25,1
""",
    "units in the header": """\
Time (hours since 2026-04-12),Lat (deg N),Lon [deg E],U (cm/s),v_cm_s
6,33.5,289.75,50,-12.5
42.5,35.5,294.5,-25,75
""",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_csv_variant_gives_same_points(spelling, save):
    expected = open_observations(save("clean.csv", CLEAN))
    np.testing.assert_array_equal(expected.obs_uo, [0.5, -0.25])
    xr.testing.assert_allclose(open_observations(save("other.csv", SPELLINGS[spelling])), expected)


def test_unknown_columns_can_be_named(save):
    text = CLEAN.replace("time,latitude,longitude,u,v", "when,y,x,east speed (m/s),north speed")
    naming = "time=when, latitude=y longitude=x,u=east speed,v=North Speed"
    found = open_observations(save("odd.csv", text), variables=naming)
    xr.testing.assert_equal(found, open_observations(save("clean.csv", CLEAN)))


def test_header_states_date_order(save):
    text = "date (dd/mm/yyyy),lat,lon,sla\n03/04/2026,30,150,0.1\n"
    assert open_observations(save("a.csv", text)).obs_time.dt.month == 4


@pytest.mark.parametrize("flags", ["01111", "1111"])
def test_qc_digits_apply_to_their_columns(flags, save):
    header, first, second = CLEAN.splitlines()
    text = f"{header},QC\n{first},{flags}\n{second},{flags[:-1]}4\n"
    assert list(open_observations(save("a.csv", text)).obs_uo) == [0.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("day,time,lat,lon,sla\n1,03/04/2026,30,150,0.1", "'time'.*'03/04/2026'.*ambiguous"),
        ("time,lat,lon,sla\n23/04/26,30,150,0.1", "'time'.*ambiguous"),
        ("time,lat,lon,sla\n46124.25,30,150,0.1", "'time'.*not a date"),
        ("time,lat,lon,sla\n06:00,30,150,0.1", "'time'.*not a date"),
        ("time,lat,lon,u,v\n2026-04-03,30,150,48,52", "'u' has values near 48 in no stated unit"),
        ("time,lat,lon,sla (m/s)\n2026-04-03,30,150,0.1", "'sla' is in 'm/s'"),
        ("time,lat,lon,sla\n2026-04-03,30,150,high", "'sla' has 'high'"),
        ("time,lat,lon,sla\n2026-04-03,30,5,150,5,0,1", "do not fit"),
        ("time,lat,lon,sla\n2026-04-03,150,30,0.1", "swapped"),
        ("time,lat,lon,sla,sla_qc\n2026-04-03,30,150,0.1,4", "Every point was rejected"),
        ("time,lat,lon,sla\n", "no point"),
        ("time,lat,lon,sst\n2026-04-03,30,150,20", "--variables"),
        ("time,lat (°S),lon,sla\n2026-04-03,-30,150,0.1", "sign is ambiguous"),
        ("time_jst,lat,lon,sla\n2026-04-03 06:00,30,150,0.1", "time zone 'jst'"),
        ("time,tz,lat,lon,sla\n2026-04-03,1,30,150,0\n2026-04-04,2,30,150,0", "several time zones"),
        ("", "no header"),
    ],
)
def test_invalid_table_error_names_cause(text, message, save):
    with pytest.raises(GeoDinoError, match=message):
        open_observations(save("invalid.csv", text))


@pytest.mark.parametrize("service", ["erddap", "thredds", "without land"])
def test_gridded_rows_are_read_as_maps(service, make_maps, save):
    maps = make_maps(days=2).rename(ugos="u", vgos="v")
    maps = maps.where((maps.latitude > 31) | (maps.longitude > 151))
    rows = xr.concat([maps, maps + 1], pd.Index([0, 50], name="depth")).to_dataframe() * 100
    text = (rows.dropna() if service == "without land" else rows).to_csv(na_rep="NaN")
    header = 'u[unit="cm/s"],v[unit="cm/s"]' if service == "thredds" else "u,v\nm,UTC,,,cm/s,cm/s"
    found = open_observations(save("grid.csv", text.replace("u,v", header)))
    np.testing.assert_allclose(found.uo, maps.u, atol=1e-6)
    np.testing.assert_array_equal(found.time, maps.time)


def test_dataframe_gives_same_points_as_csv(save):
    path = save("clean.csv", CLEAN)
    frame = pd.read_csv(path, index_col="time", parse_dates=True).tz_localize("UTC")
    frame = frame.tz_convert("Asia/Tokyo").assign(u=frame.u.to_numpy() * 100)
    found = open_observations(frame.rename(columns={"u": "u (cm/s)"}))
    xr.testing.assert_allclose(found, open_observations(path))
