"""Files as their publishers wrote them."""

import numpy as np
import pytest
import xarray as xr

from geodino.geo.variables import detect_variable_set
from geodino.ingest import intersect_with_coverage, open_observations, resolve_start_date, select


@pytest.mark.parametrize(
    ("pattern", "name", "in_file", "last_day"),
    [
        ("2025-04-19.nc", "ugos", "ugos", "2025-04-19"),
        ("dt_med_allsat_*.nc", "ugos", "ugos", "2018-06-01"),
        ("cmems_muroto_*.nc", "uo", "uo", "2022-07-30"),
        ("*GLOBCURRENT*.nc", "uo", "eastward_eulerian_current_velocity", "2002-01-01"),
        ("nrt_blacksea_al_*.nc", "obs_sla", "sla_filtered", "2019-01-01"),
    ],
)
def test_values_are_the_files_own(pattern, name, in_file, last_day, reference_data):
    (path,) = (reference_data / "formats").glob(pattern)
    observations = open_observations(path)
    window = select(
        observations, intersect_with_coverage(observations, None), resolve_start_date(observations)
    )
    assert f"{resolve_start_date(observations):%Y-%m-%d}" == last_day
    expected = xr.load_dataset(path)[in_file].squeeze()
    np.testing.assert_allclose(window[name].squeeze(), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("pattern", "east", "last_day", "points"),
    [
        ("l3_c2_subset.nc", "ugos", "2017-01-26", (905, 905)),
        ("SWOT_*.nc", "ugosa", "2023-03-29", (17_800, 17_900)),
        ("aoml_v2019.nc", "uo", "2010-07-31", (17_711 / 4, 17_711 / 3)),
        ("drifting-buoys-2100931.csv", "uo", "2016-03-28", (7, 7)),
        ("drifting-buoys-53907.csv", "uo", "2011-11-22", (4, 4)),
    ],
)
def test_points_have_expected_count(pattern, east, last_day, points, reference_data):
    observations = open_observations(reference_data / "formats" / pattern, date="2023-03-29")
    assert detect_variable_set(observations).east == east
    assert f"{resolve_start_date(observations):%Y-%m-%d}" == last_day
    assert points[0] <= observations.sizes["obs"] <= points[1]


def test_overlapping_downloads_keep_the_later(reference_data):
    earlier, later = sorted((reference_data / "formats").glob("2025-04-*.nc"))
    maps = open_observations([later, earlier])
    assert maps.sizes["time"] == 9
    np.testing.assert_allclose(maps.ugos[1:], xr.load_dataset(later).ugos, atol=1e-6)


def test_nemo_components_are_rotated_and_land_is_nan(reference_data):
    maps = open_observations(reference_data / "formats" / "ORCA025-*.nc").isel(time=0)
    norway = maps.sel(latitude=68.273, longitude=10.857, method="nearest")
    # The components interpolated to this cell are 0.21 and 0.72, and x points 24° south of east.
    expected = (0.21 + 0.72j) * np.exp(-1j * np.radians(24))
    assert abs(norway.uo + 1j * norway.vo - expected) < 0.02
    assert maps.uo.sel(latitude=52.48, longitude=-1.9, method="nearest").isnull()
    assert maps.latitude[0] == pytest.approx(43.9, abs=0.2)


def test_radar_totals_keep_cells_that_passed(reference_data):
    maps = open_observations(reference_data / "formats" / "hfr_rtv_midatl_*.nc")
    assert maps.uo.count() == maps.vo.count() == 3213


@pytest.mark.parametrize("name", ["rtofs.nc", "griddap.csv", "ncss.csv"])
def test_served_maps_give_expected_value(name, reference_data):
    maps = open_observations(reference_data / "formats" / name)
    assert maps.uo.sel(time="2024-03-05", latitude=32, longitude=153) == pytest.approx(
        0.411, abs=1e-3
    )


def test_roms_currents_match_rotation_by_files_own_angle(reference_data):
    path = reference_data / "formats" / "Nordic_subset_day1.nc"
    maps = open_observations(path)
    assert f"{resolve_start_date(maps):%Y-%m-%d}" == "2016-02-02"
    assert list(maps) == ["uo", "vo", "adt"]
    with xr.open_dataset(path) as file:
        u, v = (file[name][0, -1].where(file[f"mask_{name}"] > 0.5).values for name in "uv")
        flow = (u[1:, 1:] + u[1:, :-1] + 1j * (v[1:, 1:] + v[:-1, 1:])) / 2
        expected = flow * np.exp(1j * file.angle.values[1:, 1:])
        centres = {
            "latitude": file.lat_rho.variable[1:, 1:],
            "longitude": file.lon_rho.variable[1:, 1:],
        }
        found = (maps.uo + 1j * maps.vo)[0].interp(centres).values
    assert np.isfinite(found - expected).sum() > 200
    assert np.nanmean(abs(found - expected)) < 0.2 * np.nanmean(abs(expected))
