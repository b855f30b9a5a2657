"""Opening the current content of a NetCDF file lazily."""

from pathlib import Path
from typing import Any

import xarray as xr
from xarray.backends import NetCDF4DataStore, StoreBackendEntrypoint


class _StoreBackend(StoreBackendEntrypoint):
    """Passed as a class: given a name or nothing, xarray imports every installed backend."""

    # The decoders that `decode_cf=False` turns off.
    open_dataset_parameters = (
        "mask_and_scale",
        "decode_times",
        "decode_timedelta",
        "concat_characters",
        "decode_coords",
    )


def open_netcdf(path: Path, **options: Any) -> xr.Dataset:
    """Open a file as `xr.open_dataset(path, **options)` does, even if it was just replaced.

    xarray shares one handle among the Datasets of a path, so while one is open, the others read
    a replaced file's previous content.
    """
    status = path.stat()
    # `clobber` has no effect on reading, but is part of the shared handle's key.
    store = NetCDF4DataStore.open(path, clobber=(status.st_ino, status.st_mtime_ns, status.st_size))
    return xr.open_dataset(store, engine=_StoreBackend, **options)
