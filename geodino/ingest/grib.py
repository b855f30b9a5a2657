"""Reading currents and sea level from GRIB files, through the optional cfgrib."""

from pathlib import Path

import xarray as xr

from geodino.errors import GeoDinoError

# Short names differ between centres, so parameters are found by their WMO codes. Each role has its
# units, its GRIB2 category and number in the oceanographic discipline, and its GRIB1 indicator.
_OCEANOGRAPHIC_DISCIPLINE = 10
_PARAMETERS = {
    "direction": ("degree", 1, 0, 47),
    "speed": ("m s-1", 1, 1, 48),
    "uo": ("m s-1", 1, 2, 49),
    "vo": ("m s-1", 1, 3, 50),
    "adt": ("m", 3, 1, 82),
}


def open_grib(path: Path, edition: bytes) -> xr.Dataset:
    """Open the currents and the sea level of a GRIB file lazily, under their canonical names.

    Args:
        path: The file. No index is written beside it.
        edition: The eighth byte of its first message.
    """
    try:
        import eccodes
        from cfgrib.xarray_plugin import CfGribBackend
    except (ImportError, RuntimeError) as error:  # eccodes raises the latter without its library
        raise GeoDinoError(
            f"{path.name} is GRIB; run `pip install '.[grib]'` in Geo-DINO's directory."
        ) from error
    parts = []
    for role, (units, category, number, indicator) in _PARAMETERS.items():
        keys = {
            "discipline": _OCEANOGRAPHIC_DISCIPLINE,
            "parameterCategory": category,
            "parameterNumber": number,
        }
        try:
            part = xr.open_dataset(
                path,
                engine=CfGribBackend,
                cache=False,
                filter_by_keys={"indicatorOfParameter": indicator} if edition == b"\x01" else keys,
                time_dims=("valid_time",),
                indexpath="",
                errors="raise",
            )
        except eccodes.CodesInternalError as error:
            raise OSError(str(error)) from error
        parts += [part[name].assign_attrs(units=units).rename(role) for name in list(part)[:1]]
    if not parts:
        raise GeoDinoError(
            f"{path.name} is a GRIB file with no ocean current and no sea level; "
            "give one with parameters 1.2 and 1.3 of discipline 10."
        )
    return xr.merge(parts, compat="override", join="outer", combine_attrs="override").drop_attrs(
        deep=False
    )
