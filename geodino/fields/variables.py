"""The layout of a Dataset of fields."""

from collections.abc import Sequence

import xarray as xr

from geodino.errors import GeoDinoError


def get_field_names(dataset: xr.Dataset) -> list[str]:
    """Return the variables that have `time` and at least two other dimensions."""
    return [str(name) for name, v in dataset.data_vars.items() if "time" in v.dims and v.ndim > 2]


def select_fields(dataset: xr.Dataset, variables: Sequence[str]) -> xr.Dataset:
    """Select and validate fields, without loading them.

    Args:
        dataset: Fields on time, two spatial dimensions and optionally trajectory, in any order.
        variables: The fields to select.

    Returns:
        The fields on (trajectory, time, y, x), where y and x keep their own names.
    """
    available = get_field_names(dataset)
    if not variables or set(variables) - set(available):
        raise GeoDinoError(
            f"The fields needed are {', '.join(variables) or 'any on (time, y, x)'}, and the data "
            f"has {', '.join(available) or 'none'}; rename them, or choose other data."
        )
    fields, dims = dataset[list(variables)], dataset[variables[0]].dims
    spatial_dims = [str(dim) for dim in dims if dim not in ("trajectory", "time")]
    if len(spatial_dims) != 2 or any(set(field.dims) != set(dims) for field in fields.values()):
        raise GeoDinoError(
            f"The fields are on {', '.join(map(str, fields.dims))}; select one plane, "
            "so that all are on time and the same two other dimensions."
        )
    if fields.time.dtype.kind not in "iuf":
        raise GeoDinoError(f"`time` has dtype {fields.time.dtype}; give it as numbers of seconds.")
    if {"x", "y", "z"} >= set(spatial_dims):
        spatial_dims.sort(reverse=True)
    if "trajectory" not in fields.dims:
        fields = fields.drop_vars("trajectory", errors="ignore").expand_dims("trajectory")
    return fields.transpose("trajectory", "time", *spatial_dims)
