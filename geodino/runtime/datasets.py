"""Writing a Dataset as NetCDF or Zarr under the output rule, and opening one of a known format."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

import netCDF4
import xarray as xr
from xarray.backends import NetCDF4DataStore, ZarrBackendEntrypoint

from geodino.errors import GeoDinoError
from geodino.runtime.formats import Format
from geodino.runtime.netcdf import open_netcdf
from geodino.runtime.outputs import write_output

CHUNK_CELLS = 256  # along each of a variable's last two dimensions
_ENSEMBLE_CHUNK_CELLS = 32

_TIME_ENCODING = {"units": "days since 1950-01-01", "calendar": "standard", "dtype": "float64"}


def check_dataset_suffix(path: Path) -> None:
    """Raise GeoDinoError unless `path` ends in .nc or .zarr."""
    if path.suffix.lower() not in (".nc", ".zarr"):
        raise GeoDinoError(f"Cannot tell a format from {path}; end the name in .nc or .zarr.")


def write_dataset(
    dataset: xr.Dataset,
    path: str | Path,
    file_format: Format,
    *,
    inputs: Iterable[str | Path | None] = (),
    overwrite: bool = False,
) -> None:
    """Write NetCDF-4 or Zarr version 2 atomically, by the suffix of `path`.

    Args:
        dataset: Its variables may be dask arrays, which are written one chunk at a time.
        path: Ends in .nc or .zarr.
        file_format: The format that `dataset.attrs` declares.
        inputs: See `outputs.check_output`.
        overwrite: See `outputs.check_output`.
    """
    check_dataset_suffix(path := Path(path))
    dataset = dataset.drop_encoding()
    encoding: dict = {name: _build_coordinate_encoding(dataset[name]) for name in dataset.coords}
    chunks = {name: _get_chunk_shape(maps) for name, maps in dataset.items() if maps.ndim > 1}
    write = _write_zarr if path.suffix.lower() == ".zarr" else _write_netcdf
    with write_output(path, file_format, inputs=inputs, overwrite=overwrite) as staged:
        try:
            write(dataset, staged, encoding, chunks)
        except (OSError, RuntimeError) as error:  # netCDF4 reports a full disk as a RuntimeError
            raise GeoDinoError(f"Cannot write {path} ({error}); check the free space.") from error


def open_dataset(path: str | Path) -> xr.Dataset:
    """Open a NetCDF file or Zarr store lazily, with durations decoded."""
    path = Path(path).expanduser()
    if not path.exists():
        raise GeoDinoError(f"{path} does not exist; check the path.")
    try:
        if not path.is_dir():
            return open_netcdf(path, decode_timedelta=True)
        dataset = xr.open_dataset(path, engine=ZarrBackendEntrypoint, decode_timedelta=True)
    except (OSError, ValueError) as error:
        raise GeoDinoError(f"{path} is damaged, or is not NetCDF or Zarr; check it.") from error
    for variable in dataset.variables.values():
        variable.encoding = {}  # `to_zarr` defaults to version 3, which refuses version 2's codecs
    return dataset


def _write_netcdf(dataset: xr.Dataset, path: Path, encoding: dict, chunks: dict) -> None:
    encoding |= {name: _build_netcdf_encoding(dataset[name], chunks[name]) for name in chunks}
    if any(variable.chunks for variable in dataset.variables.values()):
        with _compute_serially():
            dataset.to_netcdf(path, engine="netcdf4", encoding=encoding)
        return
    # `to_netcdf` imports dask and distributed, which takes as long as a regional forecast.
    with NetCDF4DataStore(netCDF4.Dataset(path, "w"), mode="w") as store:
        dataset.dump_to_store(store, encoding=encoding)


def _write_zarr(dataset: xr.Dataset, path: Path, encoding: dict, chunks: dict) -> None:
    from geodino.runtime.zarr_store import SerialStore

    encoding |= {name: {"chunks": shape} for name, shape in chunks.items()}
    # Version 2 is the one that every reader supports, and whose consolidated metadata is standard.
    with _compute_serially():
        dataset.to_zarr(SerialStore(path), encoding=encoding, zarr_format=2, align_chunks=True)


def _compute_serially() -> AbstractContextManager:
    """Compute one chunk at a time: memory stays small, and the HDF5 lock is never contended."""
    import dask

    return dask.config.set(scheduler="synchronous")


def _build_netcdf_encoding(maps: xr.DataArray, chunk_shape: tuple[int, ...]) -> dict:
    if "member" not in maps.dims or maps.chunks:
        return {"chunksizes": chunk_shape, "zlib": True, "complevel": 1}
    # An ensemble barely compresses, and is mostly read for all members at a few positions.
    sizes = zip(maps.sizes.items(), chunk_shape, strict=True)
    return {
        "chunksizes": [
            size if dim == "member" else min(chunk, _ENSEMBLE_CHUNK_CELLS)
            for (dim, size), chunk in sizes
        ]
    }


def _build_coordinate_encoding(coordinate: xr.DataArray) -> dict:
    by_kind: dict[str, dict] = {"M": _TIME_ENCODING, "m": {"units": "days", "dtype": "int32"}}
    return {"_FillValue": None} | by_kind.get(coordinate.dtype.kind, {})


def _get_chunk_shape(maps: xr.DataArray) -> tuple[int, ...]:
    """Return one map's tile, whatever the order of geographic dimensions."""
    map_dims = {"latitude", "longitude"} & set(maps.dims) or maps.dims[-2:]
    return tuple(
        min(size, CHUNK_CELLS) if dim in map_dims else 1 for dim, size in maps.sizes.items()
    )
