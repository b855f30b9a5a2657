"""Finding and opening input files, and naming the cause when one cannot be read."""

import csv
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import scipy
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.variables import ATTRIBUTES
from geodino.ingest.csv_table import read_table
from geodino.ingest.variable_names import recognise_variables
from geodino.runtime.netcdf import open_netcdf
from geodino.runtime.paths import Paths, expand_paths

log = logging.getLogger(__name__)

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt"}
_GRIB_SUFFIXES = {".grib", ".grib2", ".grb", ".grb2"}
_DIRECTORY_SUFFIXES = {".nc", ".nc3", ".nc4", ".netcdf", ".cdf", ".csv", ".tsv", *_GRIB_SUFFIXES}
# In a directory these may be observations or anything else, so they are reported, not read.
_REPORTED_SUFFIXES = {".txt", ".dat", ".gz", ".bz2", ".zip", ".h5", ".hdf", ".mat", ".tuv", ".xlsx"}
_LAZY_OPTIONS: dict[str, Any] = {
    "decode_times": False,
    "cache": False,
    "create_default_indexes": False,
}

_HEADER_BYTES = 128  # a GRIB message may follow a bulletin's header
_NETCDF_SIGNATURES = (b"CDF", b"\x89HDF")
_UNSUPPORTED_SIGNATURES = {
    (b"%CTF",): "a CODAR table; convert it to NetCDF, for example with hfradarpy",
    (b"\x1f\x8b", b"BZh", b"\xfd7zXZ"): "compressed; decompress it",
    (b"PK\x03\x04",): "a ZIP archive or a spreadsheet; extract it, or save it as CSV",
    (b"II*\x00", b"MM\x00*"): "a TIFF image; convert it to NetCDF, for example with GDAL",
    (b"\x0e\x03\x13\x01",): "an HDF4 file; convert it to NetCDF",
    (b"MATLAB",): "a MATLAB file; save it as NetCDF or CSV",
    (b"PAR1",): "a Parquet table; save it as CSV, or pass it as a DataFrame",
    (b"<",): "an HTML or XML page, perhaps a login form; download the data again",
}


def expand_input_paths(paths: Paths) -> list[Path]:
    """List the distinct files and Zarr stores of paths, globs and directories, at any depth."""
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    found = expand_paths(given, _DIRECTORY_SUFFIXES)
    if directories := [path for path in given if Path(path).expanduser().is_dir()]:
        candidates = expand_paths(directories, _DIRECTORY_SUFFIXES | _REPORTED_SUFFIXES)
        if skipped := sorted(set(candidates) - set(found)):
            log.warning(
                "Left out %d files with other suffixes, such as %s; name them to read them.",
                len(skipped),
                skipped[-1],
            )
    return found


def open_file(path: Path, naming: Mapping[str, str]) -> xr.Dataset:
    """Open a NetCDF, Zarr, GRIB or CSV file, lazily where the format allows.

    Args:
        path: The file or store.
        naming: The user's variable name for each role, as `parse_naming` returns it.

    Returns:
        Its variables, with times undecoded. Groups are flattened.
    """
    with translate_read_errors(path.name):
        if path.is_dir():
            from geodino.ingest.zarr_store import open_zarr_store

            return open_zarr_store(path, **_LAZY_OPTIONS)
        if path.suffix.lower() in _TABLE_SUFFIXES:
            return read_table(path, naming)
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
        if not header.startswith(_NETCDF_SIGNATURES) and b"GRIB" in header:
            from geodino.ingest.grib import open_grib

            return open_grib(path, edition=header.partition(b"GRIB")[2][3:4])
        _check_signature(path, header)
        _check_classic_length(path, header)
        dataset = open_netcdf(path, **_LAZY_OPTIONS)
        # A root group with any data is rarely beside others, and listing groups opens each one.
        is_flat = header.startswith(b"CDF") or _has_measurements(dataset, naming)
        return dataset if is_flat else _flatten_groups(dataset, path, naming)


@contextmanager
def translate_read_errors(name: str) -> Iterator[None]:
    """Convert the readers' errors for the damaged file `name` to `GeoDinoError`."""
    try:
        yield
    except PermissionError as error:
        raise GeoDinoError(
            f"{name} cannot be read ({error.strerror}); check its permissions."
        ) from error
    except (OSError, RuntimeError, ValueError, EOFError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise GeoDinoError(
            f"{name} cannot be read ({cause}); if it is truncated or damaged, fetch it again. "
            "Inputs are NetCDF, Zarr, GRIB or CSV."
        ) from error


def _check_signature(path: Path, header: bytes) -> None:
    for signatures, description in _UNSUPPORTED_SIGNATURES.items():
        if header.lstrip().startswith(signatures):
            raise GeoDinoError(f"{path.name} has an unsupported format: it is {description}.")
    if len(header) > 4 and all(32 <= byte < 127 or byte in b"\t\r\n" for byte in header):
        raise GeoDinoError(
            f"{path.name} has an unsupported format: it is text; if it is a table, "
            "give it the suffix .csv."
        )


def _check_classic_length(path: Path, header: bytes) -> None:
    """Refuse a truncated NetCDF-3 file, whose missing end the NetCDF library reads as zeros."""
    try:
        if header.startswith((b"CDF\x01", b"CDF\x02")):
            scipy.io.netcdf_file(path, mmap=True).close()  # maps every variable and reads none
        elif header.startswith(b"CDF\x05"):  # SciPy lacks it; in memory the library sees the end
            with netCDF4.Dataset(path.name, memory=np.memmap(path, mode="r")) as mapped:
                for variable in filter(lambda variable: variable.size, mapped.variables.values()):
                    variable[(-1,) * variable.ndim]
    except (OSError, ValueError, TypeError, IndexError, RuntimeError) as error:
        raise OSError("it is shorter than its header says") from error


def _has_measurements(dataset: xr.Dataset, naming: Mapping[str, str]) -> bool:
    if any(name in dataset.variables for name in ATTRIBUTES):
        return True
    return not {*ATTRIBUTES, "speed"}.isdisjoint(recognise_variables(dataset, naming))


def _flatten_groups(root: xr.Dataset, path: Path, naming: Mapping[str, str]) -> xr.Dataset:
    """Merge the first group that has measurements with the groups that fit its dimensions.

    A group that `naming` gives, as in "sla=data_01/ku/ssha", comes first.
    """
    groups = xr.open_groups(path, engine=xr.backends.NetCDF4BackendEntrypoint, **_LAZY_OPTIONS)
    named = {"/" + name.rpartition("/")[0].strip("/") for name in naming.values() if "/" in name}
    # Of an altimeter's groups, 1 Hz sorts before 20 Hz, and the Ku band is the primary one.
    ranked = sorted(groups, key=lambda name: (name not in named, name.endswith("/c"), name))
    primary = next((name for name in ranked if _has_measurements(groups[name], naming)), "/")
    merged = xr.Dataset(attrs=root.attrs | groups[primary].attrs)
    ancestors = [name for name in groups if f"{primary}/".startswith(f"{name.rstrip('/')}/")]
    for name in [*sorted(ancestors, reverse=True), *ranked]:
        group = groups[name]
        if all(merged.sizes.get(dim, size) == size for dim, size in group.sizes.items()):
            merged.update({k: v for k, v in group.variables.items() if k not in merged.variables})
    merged = merged.set_coords([name for name in groups[primary].coords if name in merged])
    merged.set_close(DatasetCloser([root, *groups.values()]))
    return merged


class DatasetCloser(list[xr.Dataset]):
    """A callback for `Dataset.set_close` that closes several Datasets and can be pickled."""

    def __call__(self) -> None:
        for dataset in self:
            dataset.close()
