import json

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr

from geodino import GeoDinoError
from geodino.geo.earth import METRES_PER_DEGREE
from geodino.ocean.products.areas import compute_areas, summarise_drift, write_drift
from geodino.ocean.products.drift import simulate_drift

DEGREES_PER_DAY = 86_400 / METRES_PER_DEGREE  # at 1 m/s


def test_particles_follow_analytic_accelerating_vortex(make_forecast):
    def compute_maps(day, y, x):
        rate = (0.5 + 0.2 * day) / DEGREES_PER_DAY  # radians a day, in the (x, y) plane
        return {"uo": -rate * (y + 33) * np.cos(np.radians(y)), "vo": rate * (x - 180)}

    forecast = make_forecast(compute_maps, (177, 183, -36, -30), spacing=0.125)
    radius = np.array([0.5, 1.0])
    drift = simulate_drift(forecast, -33, radius - 180, samples=0)
    angle = 0.5 * 5 + 0.1 * 5**2
    assert drift.latitude.dims == ("trajectory", "time")
    np.testing.assert_allclose(drift.longitude[:, -1], 180 + radius * np.cos(angle), atol=1e-3)
    np.testing.assert_allclose(drift.latitude[:, -1], -33 + radius * np.sin(angle), atol=1e-3)

    end = drift.isel(time=-1)
    origin = simulate_drift(forecast, end.latitude, end.longitude, backward=True, samples=0)
    assert origin.time[-1] == forecast.time[0]
    np.testing.assert_allclose(origin.longitude[:, -1], 180 + radius, atol=1e-3)


def test_each_member_has_its_own_trajectory(make_uniform_forecast):
    forecast = make_uniform_forecast(0, 0, offsets=[0.1, -0.2])
    drift = simulate_drift(forecast, 32, 153, time="2026-03-02T09:30+09:00", days=0.6)
    assert drift.latitude.dims == ("member", "trajectory", "time")
    assert drift.indexes["time"][-1] == pd.Timestamp("2026-03-02 14:54")
    expected = 32 + np.array([0.1, -0.2]) * 0.6 * DEGREES_PER_DAY
    np.testing.assert_allclose(drift.latitude[:, 0, -1], expected, atol=1e-4)


def test_particles_strand_or_leave(make_forecast):
    def compute_maps(day, y, x):
        return {"uo": np.where((x > 129) & (y < 25.5), np.nan, 1), "vo": 0}

    forecast = make_forecast(compute_maps, (126, 130, 25, 28), days=2)
    start = [25.2, 26.5, 27.2, 40], [128.5, 127.5, 129.5, 128]
    end = simulate_drift(forecast, *start, samples=0, skip_invalid=True).isel(time=-1)
    assert end.status.values.tolist() == [1, 1, 2, 2]
    # The first meets the grid's land, and the second Okinawa, which the grid lacks.
    np.testing.assert_allclose(end.longitude, [129, 127.88, np.nan, np.nan], atol=0.06)


def test_areas_hold_their_fraction_of_independent_samples(make_uniform_forecast):
    forecast = make_uniform_forecast(0.2, 0, std=0.15)
    first, second = (
        simulate_drift(forecast, 32.5, 153, days=1, seed=seed).isel(time=-1) for seed in (0, 1)
    )
    for area in compute_areas(first):
        is_inside = shapely.contains_xy(
            area.outline, second.sample_longitude.values, second.sample_latitude.values
        )
        assert is_inside.mean() == pytest.approx(area.probability, abs=0.06)
    alone = simulate_drift(forecast, 32.5, 153, days=0.25, unresolved_speed=0)
    assert alone.sample_latitude[..., -1].std() == pytest.approx(
        0.15 / 4 * DEGREES_PER_DAY, rel=0.1
    )


def test_area_is_omitted_once_samples_leave(make_uniform_forecast):
    table = summarise_drift(simulate_drift(make_uniform_forecast(1, 0), 32, 154.3, days=3))
    assert table[0.9].notna().tolist() == [True, False, False]
    assert table.outside.iloc[-1] > 0.9


def test_drift_is_written_as_netcdf_and_geojson(make_uniform_forecast, tmp_path):
    forecast = make_uniform_forecast(0.5, 0, (177, 183, 30, 35), offsets=[0, 0.1])
    drift = simulate_drift(forecast, 32, 179.6, days=1.5)
    for name in ("a.nc", "a.geojson") * 2:
        write_drift(drift, tmp_path / name)
    with xr.open_dataset(tmp_path / "a.nc") as stored:
        xr.testing.assert_allclose(stored, drift)
        assert stored.attrs["featureType"] == "trajectory"
    collection = json.loads((tmp_path / "a.geojson").read_text())
    assert "Left out: wind on the object, wind-driven currents, tides" in collection["comment"]
    features = collection["features"]
    assert features[0]["geometry"]["type"] == "MultiLineString"
    assert [f["properties"].get("probability") for f in features] == [None, None, *[0.5, 0.9] * 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"days": 6}, "has 5 days after"),
        ({"time": "2026-02-28"}, "outside the forecast"),
        ({"time": "01/03/2026"}, "write it as"),
        ({"windage": 0.03}, "needs a wind"),
        ({"wind": "wind.nc", "windage": 3}, "fraction"),
        ({"samples": 10**8}, "fewer objects"),
    ],
)
def test_invalid_option_is_refused(make_uniform_forecast, options, message):
    with pytest.raises(GeoDinoError, match=message):
        simulate_drift(make_uniform_forecast(0, 0), 32, 153, **options)


def build_wind(names, time="time", latitude="latitude", longitude="longitude"):
    """A global wind from north to south and from 0°E: northwards, 10 m/s at 30°N 0°E."""
    coords = {
        time: pd.date_range("2026-02-28", periods=13, freq="6h"),
        latitude: np.arange(90, -91, -5.0),
        longitude: np.arange(0, 360, 5.0),
    }
    zero = xr.DataArray(np.zeros((13, 37, 72)), coords)
    north = zero + 10 + (zero[longitude] + 180) % 360 / 18 - 10
    return xr.Dataset({names[0]: zero, names[1]: north}).map(
        lambda v: v.assign_attrs(units="m s**-1")
    )


def write_era5(directory):
    wind = build_wind(("u10", "v10"), time="valid_time").assign_coords(number=0)
    wind.to_netcdf(directory / "a.nc")


def write_ncep(directory):
    wind = build_wind(("uwnd", "vwnd"), "time", "lat", "lon").expand_dims(level=[10.0], axis=1)
    for name in wind:
        wind[[name]].to_netcdf(directory / f"{name}.nc")


def write_thredds_gfs(directory):
    names = [f"{each}-component_of_wind_height_above_ground" for each in "uv"]
    wind = build_wind(names, "time1", "lat", "lon") * 3600 / 1852
    levels = xr.concat([2 * wind, wind], pd.Index([100.0, 10.0], name="height_above_ground2"))
    for name in names:
        levels[name].attrs["units"] = "knots"
    levels.to_netcdf(directory / "a.nc")


def write_grib_gfs(directory):
    import eccodes

    wind = build_wind(("10u", "10v")).isel(time=[4, 8])
    message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
    grid = {"Ni": 72, "Nj": 37, "iDirectionIncrement": 5_000_000, "jDirectionIncrement": 5_000_000}
    grid |= {"latitudeOfFirstGridPoint": 90_000_000, "latitudeOfLastGridPoint": -90_000_000}
    grid |= {"longitudeOfLastGridPoint": 355_000_000, "dataDate": 20260301, "dataTime": 0}
    eccodes.codes_set_key_vals(message, grid)
    for day in range(2):
        with (directory / f"gfs.f{24 * day:03d}.grib2").open("wb") as file:
            for name, variable in (dict(wind.data_vars) | {"2t": wind["10u"] + 280}).items():
                eccodes.codes_set_key_vals(message, {"shortName": name, "forecastTime": 24 * day})
                eccodes.codes_set_values(message, variable.values[day].ravel())
                eccodes.codes_write(message, file)


@pytest.mark.parametrize("write_wind", [write_era5, write_ncep, write_thredds_gfs, write_grib_gfs])
def test_wind_layouts_add_windage(make_uniform_forecast, tmp_path, write_wind):
    write_wind(tmp_path)
    paths = sorted(tmp_path.iterdir())
    forecast = make_uniform_forecast(0, 0.1, (-4, 2, -45, -40))
    drift = simulate_drift(forecast, -43, -1.8, days=1, wind=paths, samples=0)
    expected = -43 + (0.1 + 0.03 * 9.9) * DEGREES_PER_DAY
    assert drift.latitude[0, -1] == pytest.approx(expected, abs=1e-4)
    assert sorted(tmp_path.iterdir()) == paths


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda wind: wind.isel(time=slice(7)), "does not cover 2026-03-01"),
        (lambda wind: wind.isel(time=[0, 12]), "at least daily"),
        (lambda wind: wind.sel(longitude=slice(10, 50)), "no wind in"),
        (lambda wind: wind[["u10"]], "lacks a component"),
    ],
)
def test_insufficient_wind_is_refused(make_uniform_forecast, transform, message):
    wind = transform(build_wind(("u10", "v10")))
    with pytest.raises(GeoDinoError, match=message):
        simulate_drift(make_uniform_forecast(0, 0), 32, 153, days=1, wind=wind)
