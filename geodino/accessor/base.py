"""What the methods of `Dataset.geodino` share: the Dataset, and its type."""

from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr

from geodino.runtime import formats

if TYPE_CHECKING:
    from geodino.ingest.times import DateLike
    from geodino.ingest.variable_names import Naming

_FIELD_FORMATS = (formats.SIMULATION, formats.FDS_CASE, formats.FIELD_FORECAST)
_CARTESIAN_DIMS = {"trajectory", "time", "x", "y", "z"}


class BaseAccessor:
    def __init__(self, dataset: xr.Dataset) -> None:
        self._dataset = dataset

    def _has_fields(self) -> bool:
        """Whether it declares a field format or, declaring none, has no latitude and no dates."""
        dataset = self._dataset
        if declared := formats.identify_format(dataset.attrs):
            return declared in _FIELD_FORMATS
        if any(str(name).lower().endswith(("lat", "latitude")) for name in dataset.variables):
            return False
        time = dataset.variables.get("time")
        has_dates = time is None or time.dtype.kind not in "iuf" or " since " in str(time.attrs)
        return "periodic" in dataset.attrs or (
            set(dataset.dims) <= _CARTESIAN_DIMS and not has_dates
        )

    def _normalise_observations(
        self,
        variables: "Naming | None" = None,
        mdt: str | Path | None = None,
        date: "DateLike | None" = None,
    ) -> xr.Dataset:
        from geodino.ingest import normalise

        observations = normalise(self._dataset, variables=variables, mdt=mdt, date=date)
        encoding = self._dataset.encoding
        observations.encoding["input_paths"] = encoding.get("input_paths", [encoding.get("source")])
        return observations
