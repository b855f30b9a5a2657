import numpy as np
import pandas as pd
import pytest
from pyproj import Geod

from geodino import GeoDinoError
from geodino.ocean.products.route import extract_route, write_route
from geodino.ocean.products.waypoints import read_waypoints

NORTHWARDS = [(31, 153), (34, 153)]
LENGTH = Geod(ellps="WGS84").inv(153, 31, 153, 34)[2]


def test_time_gained_follows_current_triangle(make_uniform_forecast):
    route = extract_route(make_uniform_forecast(0.6, 0.8), NORTHWARDS, speed=3)
    end = route.isel(point=-1)
    seconds = LENGTH / (0.8 + np.sqrt(3**2 - 0.6**2))
    assert (end.time - route.time[0]) / np.timedelta64(1, "s") == pytest.approx(seconds)
    assert end.time_gained_hours == pytest.approx((LENGTH / 3 - seconds) / 3600)
    components = [
        end[name] for name in ("set", "drift", "along_track_current", "cross_track_current")
    ]
    np.testing.assert_allclose(components, [36.87, 1, 0.8, 0.6], atol=1e-2)
    low, median, high = end.time_gained_hours_quantiles.values[::2]
    assert low + 0.5 < median < high - 0.5
    assert median == pytest.approx(end.time_gained_hours.item(), abs=0.1)


def test_current_is_taken_at_time_of_passing(make_forecast):
    forecast = make_forecast(lambda day, y, x: {"uo": 0.2 * day, "vo": 0}, (176, 184, 30, 35))
    waypoints = [(32, 178), (32, 178), (32, -178)]
    route = extract_route(forecast, waypoints, speed="6kn", depart="2026-03-02T09:00+09:00")
    days = (route.time - forecast.time.values[0]) / np.timedelta64(1, "D")
    assert days[0] == 1
    np.testing.assert_allclose(route.drift, 0.2 * days, atol=1e-3)
    assert route.longitude[-1] == pytest.approx(182)


def test_members_give_range_of_time_gained(make_uniform_forecast):
    forecast = make_uniform_forecast(0, 0, offsets=[-0.3, -0.3, 0.3, 0.3])
    gained = extract_route(forecast, NORTHWARDS, speed=5).time_gained_hours_quantiles[[0, -1], -1]
    expected = (LENGTH / 5 - LENGTH / (np.sqrt(25 - 0.09) + np.array([-0.3, 0.3]))) / 3600
    np.testing.assert_allclose(gained, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("waypoints", "speed", "message"),
    [
        ([(26.6, 127.5), (26.6, 129)], 5, "from '1' to '2' crosses land"),
        ([(26.6, 127.5), (26.6, 128.1)], 5, "'2' at 26.60°N 128.10°E is on land"),
        ([(25.5, 127), (25.5, 135)], 5, "outside the forecast"),
        ([(25.5, 129), (25.5, 127)], 0.9, "holding its track"),
        ([(25.5, 129), (25.5, 127)], 1.2, "when the forecast ends"),
        ([(25.5, 129), (25.5, 127)], "14", "no unit"),
        ([(127, 25.5), (129, 25.5)], 5, "latitude within"),
    ],
)
def test_impossible_route_is_refused(make_uniform_forecast, waypoints, speed, message):
    with pytest.raises(GeoDinoError, match=message):
        extract_route(make_uniform_forecast(1, 0, (126, 130, 25, 28)), waypoints, speed=speed)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "\ufeffPassage plan\r\nName;Lat;Lon\r\nA;31,5;-153\r\n\r\nB;34;-153,25\r\n"),
        ("a.csv", "Waypoint,Longitude,Latitude\nA,153°00'W,31°30.0'N\nB,153 15 W,34 00 N\n"),
        (
            "a.GPX",
            '<gpx xmlns="http://www.topografix.com/GPX/1/1"><wpt lat="0" lon="0"/><rte>'
            '<rtept lat="31.5" lon="-153"><name>A</name></rtept>'
            '<rtept lat="34" lon="-153.25"><name>B</name></rtept></rte></gpx>',
        ),
    ],
)
def test_waypoint_files_are_read(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    table = read_waypoints(tmp_path / name)[["name", "latitude", "longitude"]]
    assert table.to_numpy().tolist() == [["A", 31.5, -153], ["B", 34, -153.25]]


def test_waypoint_names_stay_text_in_csv(make_uniform_forecast, tmp_path):
    waypoints = pd.DataFrame({"lat": [31, 32], "lon": 153, "name": ["=1+1", 'Buoy "A", east']})
    route = extract_route(make_uniform_forecast(0, -1852 / 3600), waypoints)
    for _ in range(2):
        write_route(route, tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv")
    assert table.waypoint.dropna().tolist() == ["'=1+1", 'Buoy "A", east']
    np.testing.assert_allclose(table.speed_over_ground_kn, 13)
