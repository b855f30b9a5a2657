import numpy as np
import pandas as pd
import pytest
from scipy.stats import rice

from geodino import GeoDinoError
from geodino.ocean.products.probability import compute_exceedance_probability
from geodino.ocean.products.quantities import parse_speed, parse_time
from geodino.ocean.products.site import extract_site, write_site


@pytest.mark.parametrize(
    ("text", "expected"),
    [("1.5kn", 0.77167), ("1,5 Knots", 0.77167), ("50 cm/s", 0.5), (".5", 0.5), ("2 m s-1", 2)],
)
def test_parse_speed_converts_to_metres_per_second(text, expected):
    assert parse_speed(text) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("value", ["fast", "1.5 mph", "-1kn", "1,500", 0, float("nan")])
def test_parse_speed_refuses_invalid_value(value):
    with pytest.raises(GeoDinoError, match="threshold="):
        parse_speed(value)


@pytest.mark.parametrize(
    "value",
    ["2026-03-01T15:00+09:00", "2026-03-01 06:00 UTC", np.datetime64("2026-03-01T06", "ns")],
)
def test_parse_time_converts_to_utc(value):
    assert parse_time(value, "time") == pd.Timestamp("2026-03-01 06:00")


def test_site_interpolates_linear_field_in_either_longitude_convention(make_forecast):
    forecast = make_forecast(
        lambda day, y, x: {"uo": -0.1 * (x - 180), "vo": 0.1 * day}, (176, 186, -35, -30)
    )
    for longitude in (183, -177):
        site = extract_site(forecast, -32, longitude)
        np.testing.assert_allclose(site.speed[[0, 4]], [0.3, 0.5], rtol=1e-5)
        np.testing.assert_allclose(site.direction[[0, 3]], [270, 315], rtol=1e-5)


def test_site_without_members_follows_rice_distribution(make_uniform_forecast):
    forecast = make_uniform_forecast(0.0, 0.4, std=0.2)
    site = extract_site(forecast, 32, 153, "1kn")
    speed = rice(0.4 / 0.2, scale=0.2)
    daily = speed.sf(1852 / 3600)
    np.testing.assert_allclose(site.exceedance_probability, daily, atol=1e-5)
    np.testing.assert_allclose(compute_exceedance_probability(forecast, "1kn"), daily, atol=1e-5)
    np.testing.assert_allclose(site.speed_quantiles[:, 3], speed.ppf(site["quantile"]), atol=0.01)
    assert daily + 0.1 < site.any_day_probability < 1 - (1 - daily) ** 6 - 0.1
    left, right = site.direction_quantiles.values[[0, -1], 0]
    assert left == pytest.approx(360 - right, abs=3)


def test_site_counts_members(make_uniform_forecast):
    forecast = make_uniform_forecast(0.0, 0.0, offsets=[0.1, 0.2, 0.3, 0.4], std=9)
    forecast.ugos[0, 2] = 1.0
    site = extract_site(forecast, 32, 153, 0.5)
    assert site.exceedance_probability.values.tolist() == [0.25, 0.25, 0.5, 0.25, 0.25, 0.25]
    assert site.any_day_probability == 0.5
    grid = compute_exceedance_probability(forecast, 0.5)
    np.testing.assert_array_equal(grid[:, 3, 3], site.exceedance_probability)


def test_site_interpolates_across_seam_of_global_grid(make_forecast):
    forecast = make_forecast(
        lambda day, y, x: {"uo": 1.0 * (x > 0), "vo": 0}, (-180, 180, 28, 34), spacing=2, days=0
    )
    assert extract_site(forecast, 31, -179.5).speed.item() == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("position", "message"),
    [((26.6, 128.1), "is on land;"), ((25.2, 129.8), "gap"), ((128, 26), "outside the forecast")],
)
def test_site_refuses_position_without_current(make_forecast, position, message):
    forecast = make_forecast(
        lambda day, y, x: {"uo": np.where(x > 129.5, np.nan, 1), "vo": 0}, (126, 130, 25, 28)
    )
    with pytest.raises(GeoDinoError, match=message):
        extract_site(forecast, *position)
    assert extract_site(forecast, 25.2, 129.45).speed[0] == pytest.approx(1)


def test_site_refuses_anomalies(make_forecast):
    with pytest.raises(GeoDinoError, match=r"anomalies.*--mdt"):
        extract_site(make_forecast(lambda *_: {"ugosa": 0.1, "vgosa": 0}), 32, 153)


def test_site_csv_replaces_only_its_own_output(make_uniform_forecast, tmp_path):
    site, path = extract_site(make_uniform_forecast(0.3, -0.4), 32, 153, 0.5), tmp_path / "a.csv"
    write_site(site, path)
    write_site(site, path)
    table = pd.read_csv(path)
    assert table.loc[1, ["time", "latitude", "speed_m_s"]].tolist() == [
        "2026-03-02T00:00:00Z",
        32,
        0.5,
    ]
    table.assign(note="mine").to_csv(path, index=False)
    with pytest.raises(GeoDinoError, match="--overwrite"):
        write_site(site, path)
