import netCDF4
import numpy as np
import pytest

from geodino.errors import GeoDinoError
from geodino.ingest import normalise, open_observations, open_sample


def test_missing_file_is_refused(tmp_path):
    with pytest.raises(GeoDinoError, match=r"no input file at .*absent.nc"):
        open_observations(tmp_path / "absent.nc")


@pytest.mark.parametrize("kept_fraction", [0, 0.05, 0.5, 0.999])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"format": "NETCDF3_CLASSIC"},
        {"format": "NETCDF3_64BIT", "unlimited_dims": ["time"]},
        {"format": "NETCDF3_64BIT_DATA", "engine": "netcdf4"},
    ],
)
def test_truncated_file_is_refused(options, kept_fraction, make_maps, save):
    path = save("maps.nc", make_maps(), **options)
    assert open_observations(path).ugos.notnull().all()
    content = path.read_bytes()
    path.with_name("cut.nc").write_bytes(content[: int(kept_fraction * len(content))])
    with pytest.raises(GeoDinoError, match=r"cut.nc cannot be read.*truncated"):
        open_observations(path.with_name("cut.nc"))


def test_damaged_chunk_is_refused(make_maps, save):
    store = save("maps.zarr", make_maps())
    next(path for path in (store / "ugos" / "c").rglob("*") if path.is_file()).write_bytes(b"?")
    with pytest.raises(GeoDinoError, match=r"maps.zarr cannot be read"):
        open_observations(store).load()


@pytest.mark.parametrize(
    ("sizes", "message"),
    [({"time": 1, "lat": 90_000, "lon": 180_000}, "cells"), ({"time": 2 * 10**9}, "points")],
)
def test_an_oversized_file_is_refused_unread(sizes, message, tmp_path):
    with netCDF4.Dataset(tmp_path / "huge.nc", "w") as file:
        for name, size in sizes.items():
            file.createDimension(name, size)
        for name in ("time", "lat", "lon"):
            file.createVariable(name, "f8", name if name in sizes else "time", zlib=True)
        file["time"].units, file["time"][0] = "days since 2024-01-01", 0
        file.createVariable("sla", "f4", tuple(sizes), zlib=True)
    with pytest.raises(GeoDinoError, match=f"{message} and the limit is"):
        open_observations(tmp_path / "huge.nc")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda maps: maps.rename(ugos="wind"), {}, "no pair of velocities.*wind"),
        (lambda maps: maps.drop_vars("time").isel(time=0), {}, "--date"),
        (lambda maps: maps.drop_vars("time"), {"date": "2024-03-01"}, "dimension 'time'"),
        (lambda maps: maps.assign_coords(time=[1, 2, 3]), {}, "not a date"),
        (lambda maps: maps.expand_dims(run=2), {}, "dimension 'run'"),
        (lambda maps: maps.isel(latitude=[0]), {}, "one cell wide"),
        (lambda maps: maps.isel(time=[]), {}, "time"),
        (lambda maps: maps.isel(latitude=[]), {}, "one cell wide"),
        (lambda maps: maps.isel(longitude=[]), {}, "one cell wide"),
        (lambda maps: maps.assign_coords(latitude=np.arange(12) * 1e4), {}, "degrees"),
        (lambda maps: (maps * 100).drop_attrs(), {}, "too large"),
        (lambda maps: maps, {"variables": "uo=east"}, "no variable 'east'"),
        (lambda maps: maps, {"variables": "adt"}, "no adt"),
        (lambda maps: maps, {"variables": "wind=ugos"}, "ROLE=NAME"),
        (lambda maps: maps, {"mdt": "absent.nc"}, "no input file"),
    ],
)
def test_unusable_dataset_is_refused_with_cause(change, options, message, make_maps):
    with pytest.raises(GeoDinoError, match=message):
        normalise(change(make_maps()), **options).load()


def test_unknown_sample_is_refused():
    with pytest.raises(GeoDinoError, match="global, mediterranean"):
        open_sample("arctic")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("TOTL.tuv", b"%CTF: 1.00\n%FileType: LLUV tots", "CODAR"),
        ("maps.nc.gz", b"\x1f\x8b\x08\x00", "decompress"),
        ("maps.nc", b"\n<!DOCTYPE html><html>", "HTML"),
        ("fixes.dat", b"time,lat,lon,u,v\n", r"suffix \.csv"),
    ],
)
def test_unsupported_format_is_named(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(GeoDinoError, match=f"unsupported format.*{message}"):
        open_observations(tmp_path / name)
