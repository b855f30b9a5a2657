"""CF discrete sampling geometries and publishers' layouts, on small files written here."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.ingest import normalise, open_observations
from geodino.ingest.points.trajectories import read_trajectories

TIMES = pd.date_range("2024-03-05", periods=4, freq="6h").to_numpy()
LATITUDES, LONGITUDES = np.array([31.0, 33.0]), np.array([151.0, 153.0])
DEPTHS = np.array([5.0, 15.0, 60.0])
# (station, time, depth): the mean above 20 m is 0.2 at one station and 0.4 at the other.
EAST = np.array([0.2, 0.4])[:, None, None] + np.array([-0.1, 0.1] * 2)[:, None] + [0.05, -0.05, 1]
STATION, STEP, LEVEL = np.indices(EAST.shape).reshape(3, -1)


def build_geometry(feature_type, dims, east, **variables):
    dataset = xr.Dataset({"east": (dims, east), "north": (dims, -east), **variables})
    for name in ("east", "north"):
        dataset[name].attrs = {"standard_name": f"{name}ward_sea_water_velocity", "units": "m s-1"}
    dataset["z"].attrs |= {"axis": "Z", "positive": dataset.z.attrs.get("positive", "down")}
    return dataset.assign_attrs(featureType=feature_type)


def build_stations(role="timeseries_id"):
    return {
        "lat": ("station", LATITUDES),
        "lon": ("station", LONGITUDES),
        "label": ("station", np.array([b"M1", b"M2"]), {"cf_role": role}),
    }


SAMPLES = {"time": ("obs", TIMES[STEP]), "z": ("obs", DEPTHS[LEVEL])}
POSITIONS = {"lat": ("obs", LATITUDES[STATION]), "lon": ("obs", LONGITUDES[STATION])}
CONTIGUOUS = {"count": ("station", [12, 12], {"sample_dimension": "obs"})}
INDEXED = {"owner": ("obs", STATION, {"instance_dimension": "station"})}
PROFILES = {
    "time": ("cast", np.tile(TIMES, 2)),
    "z": ("obs", DEPTHS[LEVEL]),
    "count": ("cast", [3] * 8, {"sample_dimension": "obs"}),
}
PROFILE_POSITIONS = {"lat": ("cast", LATITUDES.repeat(4)), "lon": ("cast", LONGITUDES.repeat(4))}
PROFILE_OWNER = {"owner": ("cast", [0] * 4 + [1] * 4, {"instance_dimension": "station"})}
TRAJECTORY_IDS = {"label": build_stations("trajectory_id")["label"]}
GEOMETRIES = {
    "point": ("point", "obs", EAST.ravel(), SAMPLES | POSITIONS),
    "orthogonal timeSeries": (
        "timeSeries",
        ("station", "time"),
        EAST[..., :2].mean(-1),
        build_stations() | {"time": TIMES, "z": ("station", [-3, -8], {"positive": "up"})},
    ),
    "incomplete timeSeries": (
        "timeSeries",
        ("station", "obs"),
        np.pad(EAST[..., :2].mean(-1), [(0, 0), (0, 1)], constant_values=np.nan),
        build_stations()
        | {"time": (("station", "obs"), [[*TIMES, np.datetime64("NaT", "us")]] * 2), "z": 2},
    ),
    "contiguous timeSeries": (
        "timeSeries",
        "obs",
        EAST.ravel(),
        build_stations() | SAMPLES | CONTIGUOUS,
    ),
    "indexed timeSeries": ("timeSeries", "obs", EAST.ravel(), build_stations() | SAMPLES | INDEXED),
    "contiguous trajectory": (
        "trajectory",
        "obs",
        EAST.ravel(),
        TRAJECTORY_IDS | SAMPLES | POSITIONS | CONTIGUOUS,
    ),
    "indexed trajectory": (
        "trajectory",
        "obs",
        EAST.ravel(),
        TRAJECTORY_IDS | SAMPLES | POSITIONS | INDEXED,
    ),
    "orthogonal profile": (
        "profile",
        ("cast", "z"),
        EAST.reshape(8, 3),
        PROFILE_POSITIONS | {"time": PROFILES["time"], "z": DEPTHS},
    ),
    "contiguous profile": ("profile", "obs", EAST.ravel(), PROFILES | PROFILE_POSITIONS),
    "orthogonal timeSeriesProfile": (
        "timeSeriesProfile",
        ("time", "z", "station"),
        EAST.transpose(1, 2, 0),
        build_stations() | {"time": TIMES, "z": DEPTHS},
    ),
    "ragged timeSeriesProfile": (
        "timeSeriesProfile",
        "obs",
        EAST.ravel(),
        build_stations() | PROFILES | PROFILE_OWNER,
    ),
    "incomplete trajectoryProfile": (
        "trajectoryProfile",
        ("station", "cast", "level"),
        EAST,
        TRAJECTORY_IDS
        | {
            "time": (("station", "cast"), [TIMES] * 2),
            "lat": (("station", "cast"), LATITUDES.repeat(4).reshape(2, 4)),
            "lon": (("station", "cast"), LONGITUDES.repeat(4).reshape(2, 4)),
            "z": (("station", "cast", "level"), DEPTHS[LEVEL].reshape(EAST.shape)),
        },
    ),
    "ragged trajectoryProfile": (
        "trajectoryProfile",
        "obs",
        EAST.ravel(),
        TRAJECTORY_IDS | PROFILES | PROFILE_POSITIONS | PROFILE_OWNER,
    ),
}


@pytest.mark.parametrize("name", GEOMETRIES)
def test_sampling_geometry_gives_daily_surface_means(name, save):
    feature_type, dims, east, variables = GEOMETRIES[name]
    points = open_observations(save("a.nc", build_geometry(feature_type, dims, east, **variables)))
    np.testing.assert_allclose([points.obs_uo, -points.obs_vo], [[0.2, 0.4]] * 2, atol=1e-6)
    np.testing.assert_allclose([points.obs_latitude, points.obs_longitude], [LATITUDES, LONGITUDES])


def build_adcp(sensor_depth):
    dims = "TIME", "HEIGHT_ABOVE_SENSOR", "LATITUDE", "LONGITUDE"
    east = np.broadcast_to(np.array([1.0, 0.3, 2.0])[:, None, None], (4, 3, 1, 1))
    depth = np.full((4, 1, 1), sensor_depth)
    return xr.Dataset(
        {
            "UCUR": (dims, east, {"standard_name": "eastward_sea_water_velocity"}),
            "VCUR": (dims, 0 * east, {"standard_name": "northward_sea_water_velocity"}),
            "DEPTH": (("TIME", "LATITUDE", "LONGITUDE"), depth, {"positive": "down"}),
        },
        {
            "TIME": TIMES,
            "HEIGHT_ABOVE_SENSOR": (dims[1], [5, 30, 45], {"axis": "Z", "positive": "up"}),
            "LATITUDE": [-32.0],
            "LONGITUDE": [115.4],
        },
    )


def test_adcp_uses_only_bins_between_surface_and_20_m(save, caplog):
    np.testing.assert_allclose(open_observations(save("a.nc", build_adcp(43.0))).obs_uo, [0.3])
    assert "4 below 20 m, 4 above the surface" in caplog.text
    with pytest.raises(GeoDinoError, match=r"12 below 20 m.*top 20 m"):
        normalise(build_adcp(80.0))


def test_levels_without_depths_are_refused():
    with pytest.raises(GeoDinoError, match="depth=NAME"):
        normalise(
            build_adcp(43.0)
            .drop_vars(["DEPTH", "HEIGHT_ABOVE_SENSOR"])
            .rename_dims(HEIGHT_ABOVE_SENSOR="bin")
        )


def test_ship_adcp_is_not_averaged_over_its_days_track():
    minutes = np.arange(0, 1440, 10)
    latitude = 31 + 3 * minutes / 1440
    columns = {"lat": latitude, "lon": 151.0, "u": (latitude - 31) / 3, "v": 0.0, "id": "ship"}
    fixes = pd.DataFrame({"time": TIMES[0] + minutes.astype("m8[m]"), **columns})
    points = normalise(fixes.to_xarray())
    assert points.sizes["obs"] == 17
    np.testing.assert_allclose(points.obs_uo, (points.obs_latitude - 31) / 3, atol=1e-5)


def test_single_drifter_with_row_size_and_stated_errors(make_drifter, save):
    fixes = make_drifter(days=1).drop(columns="id").rename(columns={"u": "ve", "v": "vn"})
    dataset = xr.Dataset({name: (("traj", "obs"), [fixes[name].to_numpy()]) for name in fixes})
    dataset = dataset.assign(
        ID=("traj", np.array([b"300234060"])),
        rowsize=("traj", [24]),
        drogue_lost_date=("traj", [np.nan], {"units": "seconds since 1970-01-01"}),
        err_ve=(dataset.ve * 0 + 0.16).assign_attrs(units="m/s"),
    )
    path = save("a.nc", dataset)
    points = open_observations(path)
    np.testing.assert_allclose(
        [points.obs_uo, points.obs_velocity_error], [[0.3], [0.2]], atol=1e-6
    )
    assert read_trajectories(path).id.tolist() == ["300234060"] * 24


def build_swath():
    lines, pixels = np.mgrid[:6, :5]
    tilt = 0.75 * (pixels - 2)
    columns = {
        "ssha_karin_2": 0.1 + tilt,
        "height_cor_xover": -tilt,
        "height_cor_xover_qual": 2 * (lines == 0),
        "ssha_karin_2_qual": 2**30 * (lines == 1),
        "latitude": 30 + 0.02 * lines,
        "longitude": 150 + 0.02 * (pixels + lines),
    }
    swath = xr.Dataset({name: (("line", "pixel"), values) for name, values in columns.items()})
    return swath.assign(time=("line", TIMES[0] + np.arange(6).astype("m8[s]")))


def test_swot_level_2_gets_crossover_correction(save):
    points = open_observations(save("a.nc", build_swath()))
    np.testing.assert_allclose(points.obs_sla, [0.1] * 20, atol=1e-6)
    with pytest.raises(GeoDinoError, match="height_cor_xover"):
        normalise(build_swath().drop_vars("height_cor_xover"))


def test_unlinked_quality_flag_is_honoured(make_track, save):
    attrs = {"standard_name": "quality_flag", "flag_values": [0, 1], "flag_meanings": "good bad"}
    track = make_track().rename(sla="ssha")
    track["edit_flag"] = "time", [1] * 10 + [0] * 30, attrs
    track["source_flag"] = ("time", "source"), np.ones((40, 2)), attrs
    track["basin_flag"] = (
        "time",
        [2] * 40,
        {"flag_values": [1, 2], "flag_meanings": "Arctic Tasman"},
    )
    np.testing.assert_allclose(
        open_observations(save("a.nc", track)).obs_sla, track.ssha[10:], atol=1e-6
    )


def test_sentinel_6_groups_are_read(make_track, tmp_path):
    track = make_track().rename_vars(time="time_tai").drop_indexes("time_tai").reset_coords()
    groups = {"data_01": track.drop_vars("sla"), "data_01/ku": track[["sla"]].rename(sla="ssha")}
    xr.DataTree.from_dict(groups).to_netcdf(tmp_path / "a.nc")
    np.testing.assert_allclose(open_observations(tmp_path / "a.nc").obs_sla, track.sla, atol=1e-6)


def test_radar_totals_honour_flags_and_errors(make_maps, save):
    maps = make_maps(days=1).rename(ugos="u", vgos="v")
    meanings = {"flag_values": [1, 2, 4], "flag_meanings": "pass not_evaluated fail"}
    maps["qc305"] = xr.ones_like(maps.u, "int8").drop_attrs().assign_attrs(meanings)
    maps["u_err"] = xr.zeros_like(maps.u).assign_attrs(units="1")
    maps["hdop"] = xr.zeros_like(maps.u).drop_attrs()
    maps.qc305[0, 0], maps.qc305[0, 5], maps.u_err[0, 1], maps.hdop[0, 2] = 4, 2, 0.7, 1.5
    for name, direction in (("u", "east"), ("v", "north")):
        maps[name].attrs["standard_name"] = f"surface_{direction}ward_sea_water_velocity"
        maps[name].attrs["ancillary_variables"] = "qc305"
    east = open_observations(save("a.nc", maps)).uo
    assert east[0, :3].isnull().all()
    np.testing.assert_allclose(east[0, 3:], maps.u[0, 3:], atol=1e-6)


@pytest.fixture
def positions(make_drifter):
    """Two drifters, one across the dateline, whose fixes span a whole inertial period each day."""
    fixes = pd.concat([make_drifter("A", 3, longitude=179.8), make_drifter("B", 3, latitude=33)])
    return fixes.drop(columns=["u", "v"]).reset_index(drop=True)


@pytest.mark.parametrize("layout", ["table", "shuffled table", "padded"])
def test_velocities_are_derived_from_positions(layout, positions, save):
    if layout == "padded":
        index = [positions.id, positions.groupby("id").cumcount().rename("obs")]
        path = save(
            "a.nc", positions.drop(columns="id").set_index(index).to_xarray().drop_vars("id")
        )
    else:
        path = save(
            "a.csv", positions.sample(frac=1, random_state=0) if "shuf" in layout else positions
        )
    points = open_observations(path).isel(obs=slice(2, None))
    np.testing.assert_allclose([points.obs_uo, points.obs_vo], [[0.3] * 4, [0.1] * 4], atol=2e-3)
    assert read_trajectories(path).groupby("id").size().tolist() == [72, 72]


def test_derived_velocities_use_no_later_fix(positions):
    first_days = normalise(positions[positions.time < "2024-03-15"].to_xarray())
    xr.testing.assert_equal(normalise(positions.to_xarray()).isel(obs=slice(4)), first_days)


def test_stranded_drifter_is_rejected(positions, caplog):
    positions.loc[positions.id == "B", ["latitude", "longitude"]] = 33.0, 151.0
    assert normalise(positions.to_xarray()).sizes["obs"] == 3
    assert "71 stranded" in caplog.text


def test_positions_that_do_not_drift_are_refused(positions, make_track):
    with pytest.raises(GeoDinoError, match="id=NAME"):
        normalise(positions.drop(columns="id").to_xarray())
    with pytest.raises(GeoDinoError, match="sla=NAME"):
        normalise(make_track().rename(sla="h"))


def test_trajectories_keep_every_fix_and_drogue_state(make_drifter, make_maps):
    fixes = make_drifter(longitude=200).assign(drogue_status=[True] * 30 + [False] * 18)
    trajectories = read_trajectories(fixes)
    np.testing.assert_allclose(trajectories.longitude, fixes.longitude - 360)
    assert trajectories.drogued.tolist() == fixes.drogue_status.tolist()
    assert read_trajectories(make_maps()).empty


@pytest.mark.parametrize(
    ("name", "variable", "count", "max_magnitude"),
    [
        ("S6_alt_ref_at_v1_1_20250101.nc", "obs_sla", (5090, 5106), 0.61),
        ("S6A_orbit_swap_subset.nc", "obs_sla", (100, 108), 0.6),
        ("swot_l2.nc", "obs_sla", (3000, 3100), 0.35),
        ("hfr_rtv_midatl_6km_oi_maracoos_2022_02_21_1200.nc", "uo", (3213, 3213), 2.0),
        ("gdp_single_drifter.nc", "obs_uo", (1, 2), 0.101),
        ("barents.nc", "obs_uo", (50, 96), 1.0),
        ("IMOS_NRSROT_velocity_hourly.nc", "obs_uo", (5, 30), 0.32),
    ],
)
def test_publishers_file(name, variable, count, max_magnitude, reference_data):
    values = open_observations(reference_data / "formats" / name)[variable]
    assert count[0] <= values.count() <= count[1]
    assert abs(values).max() <= max_magnitude


@pytest.mark.parametrize("name", ["griddap.csv", "ncss.csv"])
def test_publishers_gridded_table(name, reference_data):
    maps = open_observations(reference_data / "formats" / name)
    assert maps.uo.sel(time="2024-03-05", latitude=32, longitude=153) == pytest.approx(
        0.411, abs=1e-3
    )
