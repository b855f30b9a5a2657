"""Each kind of input, read in Python and reconstructed by the command, at two sizes."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from inputs import build_maps, write_daily_files, write_points
from timing import (
    IS_SMOKE_TEST,
    Cost,
    call_in_process,
    print_header,
    print_row,
    time_command,
    time_warm_call,
)

import geodino

VALUE_COUNTS = (1_000,) if IS_SMOKE_TEST else (10_000, 1_000_000)
BOX = (150, 160, 30, 40)
DAY_COUNT = 10
_EAST = {"standard_name": "eastward_sea_water_velocity", "units": "m s-1"}
_NORTH = {"standard_name": "northward_sea_water_velocity", "units": "m s-1"}


def time_readers() -> None:
    writers = {
        "Daily NetCDF maps": lambda count, path: write_daily_files(_build_grid(count), path),
        "ROMS output, staggered and rotated": _write_roms,
        "GRIB2": _write_grib,
        "HF radar totals with flags": _write_radar,
        "Gridded rows in CSV": _write_gridded_table,
        "Points in NetCDF": lambda count, path: write_points(count, path.with_suffix(".nc")),
        "Points in CSV": lambda count, path: write_points(count, path.with_suffix(".csv")),
        "An ADCP of 20 bins": _write_adcp,
        "GPS buoys, positions only": _write_buoys,
    }
    print_header("Input", "Values", "Reconstruct, command", "Read, Python")
    for index, (name, write_input) in enumerate(writers.items()):
        for count in VALUE_COUNTS:
            path = write_input(count, Path(f"input_{index}_{count}"))
            cold = time_command("forecast", "--input", path, "--days", 0, "--no-plot")
            print_row(name, f"{count:,}", cold, call_in_process("readers:time_read", path))


def time_read(path: Path) -> Cost:
    return time_warm_call(lambda: geodino.open_observations(path).load())


def _build_grid(count: int) -> xr.Dataset:
    """Return `uo` and `vo` on (time, latitude, longitude), with about `count` values in each."""
    maps = build_maps(BOX, (BOX[1] - BOX[0]) / round((count / DAY_COUNT) ** 0.5), DAY_COUNT)
    velocities = {"uo": maps.ugos.assign_attrs(_EAST), "vo": maps.vgos.assign_attrs(_NORTH)}
    return xr.Dataset(velocities).reset_coords(drop=True)


def _write_netcdf(dataset: xr.Dataset, path: Path) -> Path:
    dataset.to_netcdf(path.with_suffix(".nc"))
    return path.with_suffix(".nc")


def _write_roms(count: int, path: Path) -> Path:
    maps, angle = _build_grid(count), np.radians(20)
    x, y = np.meshgrid(maps.longitude - maps.longitude.mean(), maps.latitude - maps.latitude.mean())
    position = (x + 1j * y) * np.exp(1j * angle)
    velocity = (maps.uo.values + 1j * maps.vo.values) * np.exp(-1j * angle)
    latitude = float(maps.latitude.mean()) + position.imag
    longitude = float(maps.longitude.mean()) + position.real / np.cos(np.radians(latitude))
    faces = {
        "rho": lambda values: values,
        "u": lambda values: (values[..., 1:] + values[..., :-1]) / 2,
        "v": lambda values: (values[..., 1:, :] + values[..., :-1, :]) / 2,
    }
    roms = xr.Dataset(coords={"ocean_time": ("ocean_time", maps.time.values, {"axis": "T"})})
    for face, average in faces.items():
        dims = f"eta_{face}", f"xi_{face}"
        roms.coords[f"lon_{face}"] = dims, average(longitude), {"units": "degree_east"}
        roms.coords[f"lat_{face}"] = dims, average(latitude), {"units": "degree_north"}
        if face != "rho":
            values = average(velocity.real if face == "u" else velocity.imag)
            roms[face] = ("ocean_time", *dims), values, {"units": "meter second-1"}
    roms["angle"] = roms.lon_rho.dims, np.full(x.shape, angle), {"units": "radians"}
    return _write_netcdf(roms, path)


def _write_grib(count: int, path: Path) -> Path:
    import eccodes

    maps, path = _build_grid(count), path.with_suffix(".grb2")
    latitude, longitude = maps.latitude.values, maps.longitude.values
    grid = {
        "Ni": longitude.size,
        "Nj": latitude.size,
        "jScansPositively": 1,
        "latitudeOfFirstGridPointInDegrees": latitude[0],
        "latitudeOfLastGridPointInDegrees": latitude[-1],
        "longitudeOfFirstGridPointInDegrees": longitude[0],
        "longitudeOfLastGridPointInDegrees": longitude[-1],
        "iDirectionIncrementInDegrees": longitude[1] - longitude[0],
        "jDirectionIncrementInDegrees": latitude[1] - latitude[0],
    }
    with path.open("wb") as file:
        for day in maps.indexes["time"]:
            # WMO table 4.2, discipline 10, category 1: the components of the current.
            for number, name in ((2, "uo"), (3, "vo")):
                message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
                parameter = {"discipline": 10, "parameterCategory": 1, "parameterNumber": number}
                for key, value in (grid | parameter | {"dataDate": int(f"{day:%Y%m%d}")}).items():
                    eccodes.codes_set(message, key, value)
                eccodes.codes_set_values(message, maps[name].sel(time=day).values.ravel())
                eccodes.codes_write(message, file)
                eccodes.codes_release(message)
    return path


def _write_radar(count: int, path: Path) -> Path:
    maps = _build_grid(count).rename(uo="EWCT", vo="NSCT")
    flags = np.where(np.random.default_rng(0).random(maps.EWCT.shape) < 0.1, 4, 1).astype("i1")
    meanings = {"flag_values": np.array([1, 4], "i1"), "flag_meanings": "good_data bad_data"}
    maps["QCflag"] = maps.EWCT.dims, flags, meanings
    for name in ("EWCT", "NSCT"):
        maps[name].attrs["ancillary_variables"] = "QCflag"
    return _write_netcdf(maps, path)


def _write_gridded_table(count: int, path: Path) -> Path:
    table = _build_grid(count).to_dataframe().rename(columns={"uo": "uo (m/s)", "vo": "vo (m/s)"})
    table.to_csv(path.with_suffix(".csv"), float_format="%.5f")
    return path.with_suffix(".csv")


def _write_adcp(count: int, path: Path) -> Path:
    time, depth = (
        pd.date_range(end="2019-02-23", periods=count // 20, freq="h"),
        np.arange(2, 42, 2),
    )
    speed = 0.3 + 0.1 * np.sin(np.arange(time.size) / 50)[:, None] * np.exp(-depth / 30)
    adcp = xr.Dataset(
        {"u": (("time", "depth"), speed, _EAST), "v": (("time", "depth"), speed / 2, _NORTH)},
        {"time": time, "latitude": 35.0, "longitude": 155.0},
        {"featureType": "timeSeriesProfile"},
    )
    adcp.coords["depth"] = "depth", depth, {"units": "m", "positive": "down"}
    return _write_netcdf(adcp, path)


def _write_buoys(count: int, path: Path) -> Path:
    """Each buoy circles an eddy at 0.3 m/s, with an hourly fix for `DAY_COUNT` days."""
    hours, rng = np.arange(24 * DAY_COUNT), np.random.default_rng(0)
    buoy_count = count // hours.size
    start = np.exp(2j * np.pi * rng.random((buoy_count, 1)))
    radius_degrees = rng.uniform(0.5, 4, (buoy_count, 1))
    position = radius_degrees * start * np.exp(0.3j * 3600 * hours / (111e3 * radius_degrees))
    table = {
        "id": np.repeat(np.arange(buoy_count), hours.size),
        "time": np.tile(pd.date_range("2019-02-14", periods=hours.size, freq="h"), buoy_count),
        "latitude": 35 + position.imag.ravel(),
        "longitude": 155 + position.real.ravel(),
    }
    pd.DataFrame(table).to_csv(path.with_suffix(".csv"), index=False, float_format="%.5f")
    return path.with_suffix(".csv")
