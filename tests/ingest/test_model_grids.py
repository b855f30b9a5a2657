"""Model output: staggered, rotated and projected grids, masks, levels, groups and GRIB."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.ingest import normalise, open_observations

DAY = pd.Timestamp("2024-03-05")
SHAPE = (24, 28)


def compute_flow(latitude, longitude):
    """Return east + 1j * north, with wavelengths of 6° or more."""
    phase = np.radians(40 * longitude)
    return 0.4 + 0.2 * np.sin(phase + 0.5 * latitude) + 0.2j * (1 + np.cos(latitude - phase))


class RotatedGrid:
    """A rotated stereographic grid of 10 km cells, whose directions come from geodesics."""

    def __init__(self, latitude, longitude, angle):
        self.projection = pyproj.Proj(proj="sterea", lat_0=latitude, lon_0=longitude, R=6371e3)
        self.rotation = np.exp(1j * angle)

    def locate(self, x_offset=0.0, y_offset=0.0):
        y, x = np.mgrid[: SHAPE[0], : SHAPE[1]]
        position = 1e4 * (x - 14 + x_offset + 1j * (y - 12 + y_offset)) * self.rotation
        return self.projection(position.real, position.imag, inverse=True)

    def sample_component(self, axis, offset=0.5):
        """Return the longitude, latitude and grid-relative velocity on the faces of `axis`."""
        step = np.eye(2)[axis]
        longitude, latitude = self.locate(*offset * step)
        ahead = self.locate(*(offset + 0.01) * step)
        azimuth = np.radians(pyproj.Geod(a=6371e3, f=0).inv(longitude, latitude, *ahead)[0])
        flow = compute_flow(latitude, longitude)
        return longitude, latitude, flow.real * np.sin(azimuth) + flow.imag * np.cos(azimuth)


def make_nemo_files(grid):
    files = []
    for axis, (letter, direction) in enumerate(("ux", "vy")):
        longitude, latitude, values = grid.sample_component(axis)
        dims, attrs = ("y", "x"), {"long_name": f"sea_water_{direction}_velocity", "units": "m/s"}
        levels = ("time_counter", f"depth{letter}", *dims), np.stack([values, 0 * values])[None]
        coords = {
            "nav_lat": (dims, latitude),
            "nav_lon": (dims, longitude),
            "time_counter": [DAY],
            f"depth{letter}": (f"depth{letter}", [0.5, 100], {"axis": "Z", "units": "m"}),
        }
        files.append(xr.Dataset({f"{letter}o": (*levels, attrs)}, coords))
    return files


def make_roms_file(grid, has_face_coordinates=True):
    centres = ("eta_rho", "xi_rho")
    longitude, latitude = grid.locate()
    file = xr.Dataset(
        {
            "zeta": (("ocean_time", *centres), 0.01 * latitude[None], {"units": "meter"}),
            "mask_rho": (centres, np.ones(SHAPE), {"option_0": "land", "option_1": "water"}),
        },
        {
            "lat_rho": (centres, latitude, {"units": "degree_north"}),
            "lon_rho": (centres, longitude, {"units": "degree_east"}),
            "ocean_time": [DAY],
            "s_rho": ("s_rho", [-0.75, -0.25], {"positive": "up"}),
        },
    )
    for axis, (name, faces) in enumerate((("u", np.s_[:, :-1]), ("v", np.s_[:-1]))):
        longitude, latitude, values = (array[faces] for array in grid.sample_component(axis))
        dims = f"eta_{name}", f"xi_{name}"
        attrs = {"long_name": f"{name}-momentum component", "units": "meter second-1"}
        file[name] = ("ocean_time", "s_rho", *dims), np.stack([0 * values, values])[None], attrs
        file.coords[f"lat_{name}"] = dims, latitude * has_face_coordinates
        file.coords[f"lon_{name}"] = dims, longitude * has_face_coordinates
    return file


def assert_is_flow(maps, min_cell_count=300):
    found = (maps.uo + 1j * maps.vo).isel(time=0)
    expected = compute_flow(maps.latitude, maps.longitude)
    assert found.count() > min_cell_count
    assert (abs(found - expected) / abs(expected)).max() < 0.02


@pytest.mark.parametrize("seed", range(12))
def test_flow_on_random_rotated_staggered_grid_is_read_within_two_percent(seed, save):
    rng = np.random.default_rng(seed)
    longitude = 180 if seed < 3 else rng.uniform(-180, 180)
    grid = RotatedGrid(rng.uniform(-65, 65), longitude, rng.uniform(0, 2 * np.pi))
    files = [make_roms_file(grid, seed % 3 == 1)] if seed % 3 else make_nemo_files(grid)
    files = [file.transpose() for file in files] if seed in (3, 4) else files
    assert_is_flow(open_observations([save(f"{n}.nc", file) for n, file in enumerate(files)]))


def test_nemo_zeros_on_land_and_cells_without_position_are_nan():
    files = make_nemo_files(RotatedGrid(53.3, 0.9, 0.3))  # the coast of Lincolnshire
    for file in files:
        (name,) = file
        file[name] = file[name].where(file.nav_lon > 0.3, 0)
        for variable in (file.nav_lat, file.nav_lon):
            variable.values[:4, :4] = 0
    maps = open_observations(files)
    assert maps.latitude[0] > 51
    assert maps.uo.sel(longitude=slice(0.1)).isnull().all()
    assert_is_flow(maps.sel(longitude=slice(0.6, None)), 200)


def test_roms_mask_gives_land_and_height_is_kept(window_of):
    file = make_roms_file(RotatedGrid(30, 160, 0.5))
    file.mask_rho[:, :10] = 0
    file.u[..., :10] = file.v[..., :10] = file.zeta[..., :10] = 0.341
    window = window_of(file)
    assert (window.sea == window.uo.notnull()).all()
    assert 0.55 < window.sea.sum() / window_of(file.drop_vars("mask_rho")).uo.count() < 0.7
    assert abs(window.adt - 0.01 * window.latitude).max() < 1e-3
    assert abs(window.uo - compute_flow(window.latitude, window.longitude).real).max() < 0.03


def test_croco_time_without_origin_takes_date():
    file = make_roms_file(RotatedGrid(-35, 10, 0))
    file["ocean_time"] = "ocean_time", [259200.0], {"units": "second", "axis": "T"}
    with pytest.raises(GeoDinoError, match=r"no origin.*--date"):
        normalise(file)
    maps = normalise(file, date=DAY)
    assert maps.time == DAY.asm8
    assert_is_flow(maps)


def test_bottom_sigma_levels_give_way_to_height(caplog):
    file = make_roms_file(RotatedGrid(-35, 10, 0)).assign_coords(s_rho=[-0.98, -0.95])
    assert list(normalise(file)) == ["adt"]
    assert "s_rho = -0.95" in caplog.text


@pytest.mark.parametrize("y_step", [1, -1])
@pytest.mark.parametrize("mapping", ["polar_stereographic", "rotated_latitude_longitude"])
def test_projected_grid_without_latitudes_is_located_and_rotated(mapping, y_step):
    if mapping == "polar_stereographic":
        attrs = {
            "straight_vertical_longitude_from_pole": 58,
            "latitude_of_projection_origin": 90,
            "standard_parallel": 60,
        }
        names, units, scale = ("projection_x_coordinate", "projection_y_coordinate"), "km", 1e3
        x, y = -2000 + 5.0 * np.arange(28), -1400 + 5.0 * np.arange(24)[::y_step]
    else:
        attrs = {"grid_north_pole_latitude": 30, "grid_north_pole_longitude": 140}
        names, units, scale = ("grid_longitude", "grid_latitude"), "degrees", 1
        x, y = 15 + 0.05 * np.arange(28), 0.05 * np.arange(24)[::y_step]
    attrs |= {"grid_mapping_name": mapping, "earth_radius": 6371e3}
    transformer = pyproj.Transformer.from_crs(pyproj.CRS.from_cf(attrs), 4326, always_xy=True)
    longitude, latitude = transformer.transform(*np.meshgrid(x * scale, y * scale))
    ahead = transformer.transform(*np.meshgrid((x + 0.001) * scale, y * scale))
    azimuth = np.radians(pyproj.Geod(a=6371e3, f=0).inv(longitude, latitude, *ahead)[0])
    flow = compute_flow(latitude, longitude) * np.exp(1j * (azimuth - np.pi / 2))
    file = xr.Dataset({"crs": ((), 0, attrs)})
    for dim, values, name, part in zip("XY", (x, y), names, (flow.real, flow.imag), strict=True):
        file[dim] = dim, values, {"standard_name": name, "units": units}
        file[f"c{dim}"] = ("Y", "X"), part, {"standard_name": f"{dim.lower()}_sea_water_velocity"}
    assert_is_flow(normalise(file, date=DAY))


def make_regular_file(x_offset=0.0, y_offset=0.0):
    axes = xr.Dataset(
        coords={
            "lat": 30 + y_offset + 0.1 * np.arange(24),
            "lon": 150 + x_offset + 0.1 * np.arange(28),
        }
    )
    flow = compute_flow(axes.lat, axes.lon).transpose("lat", "lon").expand_dims(time=[DAY])
    return xr.Dataset({"uo": flow.real, "vo": flow.imag})


def test_regular_staggered_files_are_moved_to_centres():
    maps = open_observations([make_regular_file(0.05)[["uo"]], make_regular_file(0, 0.05)[["vo"]]])
    np.testing.assert_allclose([maps.latitude[0], maps.longitude[0]], [30, 150])
    assert_is_flow(maps)


def test_cf_time_axis_outranks_variable_named_date(save):
    file = make_regular_file().rename(time="MT")
    file["MT"] = "MT", [44990.0], {"units": "days since 1900-12-31 00:00:00", "axis": "T"}
    file.coords["Date"] = "MT", [20240305.0], {"units": "day as %Y%m%d.%f"}
    assert open_observations(save("rtofs.nc", file)).time == DAY.asm8


@pytest.mark.parametrize(("convention", "offset"), [("to", 0), ("from", 180)])
def test_map_of_speed_and_direction_gives_components(convention, offset):
    file = make_regular_file()
    direction = (np.degrees(np.arctan2(file.uo, file.vo)) + offset) % 360
    direction.attrs["standard_name"] = f"sea_water_velocity_{convention}_direction"
    assert_is_flow(normalise(xr.Dataset({"speed": np.hypot(file.uo, file.vo), "a": direction})))


def test_radar_totals_honour_flags_and_errors(save):
    file = make_regular_file().rename(uo="u", vo="v").expand_dims(z=[0.0], axis=1)
    flag_attrs = {"flag_values": [1, 2, 4], "flag_meanings": "pass not_evaluated fail"}
    file["qc_primary_flag"] = xr.ones_like(file.u, "int8").assign_attrs(flag_attrs)
    file["u_err"] = xr.full_like(file.u, 0.1).assign_attrs(units="1")
    file.qc_primary_flag[..., :2, :], file.u_err[..., -1, :] = 4, 0.9
    for name, direction in (("u", "eastward"), ("v", "northward")):
        file[name].attrs = {"standard_name": f"surface_{direction}_sea_water_velocity"}
    maps = open_observations(save("radar.nc", file))
    assert (maps.uo + maps.vo).count() == 21 * 28
    assert_is_flow(maps)


@pytest.mark.parametrize("variables", [None, "sla=data_01/ku/ssha"])
def test_groups_are_merged_with_their_parents(variables, make_track, tmp_path):
    track = make_track().rename(sla="ssha")
    groups = {
        "data_01": track.drop_vars("ssha"),
        "data_01/c": track[["ssha"]] + 1,
        "data_01/ku": track[["ssha"]],
        "data_20": make_track(size=80).rename(sla="ssha") + 1,
    }
    xr.DataTree.from_dict(groups).to_netcdf(tmp_path / "s6.nc")
    points = open_observations(tmp_path / "s6.nc", variables=variables)
    np.testing.assert_allclose(points.obs_sla, track.ssha, atol=1e-6)


def test_grib2_is_read_by_parameter_codes(tmp_path):
    eccodes = pytest.importorskip("eccodes")
    file, path = make_regular_file().isel(time=0), tmp_path / "currents.grb2"
    header = {
        "centre": 7,
        "discipline": 10,
        "parameterCategory": 1,
        "dataDate": 20240304,
        "dataTime": 0,
        "Ni": 28,
        "Nj": 24,
        "jScansPositively": 1,
        "latitudeOfFirstGridPointInDegrees": 30,
        "latitudeOfLastGridPointInDegrees": 32.3,
        "longitudeOfFirstGridPointInDegrees": 150,
        "longitudeOfLastGridPointInDegrees": 152.7,
        "iDirectionIncrementInDegrees": 0.1,
        "jDirectionIncrementInDegrees": 0.1,
        "bitsPerValue": 16,
    }
    with path.open("wb") as output:
        for hours, number, name in ((24, 2, "uo"), (24, 3, "vo"), (48, 2, "vo"), (48, 3, "uo")):
            message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
            for key, value in (header | {"parameterNumber": number, "forecastTime": hours}).items():
                eccodes.codes_set(message, key, value)
            eccodes.codes_set_values(message, file[name].values.ravel())
            eccodes.codes_write(message, output)
            eccodes.codes_release(message)
    maps = open_observations(path)
    assert list(maps.time.dt.day) == [5, 6]
    assert_is_flow(maps)
    assert list(tmp_path.iterdir()) == [path]
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(GeoDinoError, match="truncated"):
        open_observations(path).load()
