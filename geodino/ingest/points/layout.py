"""CF discrete sampling geometries, and their informal relatives, as flat columns."""

import re
from collections.abc import Hashable
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import wrap_longitude
from geodino.ingest.csv_table import parse_coordinate
from geodino.ingest.input_dataset import InputDataset
from geodino.ingest.quality_flags import find_quality_flags, match_words, parse_flag_codes
from geodino.ingest.times import decode_times
from geodino.ingest.units import convert_to_metres, get_units, parse_numbers, to_text
from geodino.ingest.variable_names import find_variables

_MAX_SWAPPED_FRACTION = 0.2
_UNDROGUED_WORDS = r"^(0(\.0*)?|f|false|no?|off)$|lost|undrogued|not |no drogue|detached|absent"
_BIN_OFFSET_NAMES = r"height|dist|range"


class PointLayout:
    """Reads any variable of a source at each of its measurements, as an array of shape (point,).

    Orthogonal and incomplete arrays are broadcast. Contiguous and indexed ragged arrays, nested
    ones included, are expanded from their instance dimension.
    """

    def __init__(self, source: InputDataset) -> None:
        self.source, self.dataset, self.roles = source, source.dataset, source.roles
        self.sizes = dict(source.primary_variable.sizes)

    @property
    def level_dims(self) -> list[Hashable]:
        """The dimensions along which neither the time nor the position varies."""
        spanned = {*self.roles["latitude"].dims, *self.source.times.dims}
        return [dim for dim, size in self.sizes.items() if size > 1 and dim not in spanned]

    def flatten(self, variable: xr.Variable) -> np.ndarray:
        """Return the variable's value at each measurement."""
        variable = self._expand_ragged(variable)
        variable = variable.squeeze([dim for dim, size in variable.sizes.items() if size == 1])
        if variable.ndim == 1 and variable.dims[0] not in self.sizes:
            # OceanSITES gives each coordinate a dimension of its own, all equally long.
            equals = [dim for dim, size in self.sizes.items() if size == variable.size]
            variable = xr.Variable(equals[:1] or variable.dims, variable.values)
        if not set(variable.dims) <= set(self.sizes):
            raise GeoDinoError(
                f"{self.source.name} has {self.source.primary_variable.name!r} on "
                f"{tuple(self.sizes)} but "
                f"its coordinates on {variable.dims}; give every point its own time, latitude and "
                "longitude, or declare `sample_dimension` or `instance_dimension`."
            )
        return variable.set_dims(self.sizes).values.ravel()

    def read_numbers(self, variable: xr.DataArray) -> np.ndarray:
        numbers = parse_numbers(variable.variable, variable.name)
        return self.flatten(xr.Variable(variable.dims, numbers))

    def read_positions(self) -> pd.DataFrame:
        """Read `time`, `latitude` and `longitude` in -180..180; NaN where they are invalid."""
        latitude, longitude = (
            self.flatten(xr.Variable(self.roles[role].dims, parse_coordinate(self.roles[role])))
            for role in ("latitude", "longitude")
        )
        beyond = latitude[(abs(latitude) > 90) & (abs(latitude) <= 360)]
        beyond = beyond[~np.isin(abs(beyond), (99, 99.9, 99.99, 99.999))]  # fill values
        if beyond.size > _MAX_SWAPPED_FRACTION * np.isfinite(latitude).sum():
            raise GeoDinoError(
                f"{self.roles['latitude'].name!r} in {self.source.name} has values such as "
                f"{beyond[0]:g}, beyond ±90; check that latitude and longitude are degrees and "
                "are not swapped."
            )
        is_valid = (abs(latitude) <= 90) & (abs(longitude) <= 720)
        return pd.DataFrame(
            {
                "time": self.flatten(self.source.times),
                "latitude": np.where(is_valid, latitude, np.nan),
                "longitude": wrap_longitude(np.where(is_valid, longitude, np.nan)),
            }
        )

    def find_flagged(self, variables: list[xr.DataArray]) -> np.ndarray:
        """Find the points that a flag of `variables`, or of the position or time, rejects."""
        axes = [
            self.roles[role] for role in ("time", "latitude", "longitude") if role in self.roles
        ]
        flags = {
            flag.variable.name: flag
            for variable in (*axes, *variables)
            for flag in find_quality_flags(self.dataset, variable)
        }
        return self._combine_masks(
            [xr.Variable(f.variable.dims, f.find_bad(f.variable.values)) for f in flags.values()]
        )

    def find_undrogued(self) -> np.ndarray:
        """Find the fixes of drifters that have lost their drogue, and so slip with the wind."""
        masks = []
        if (drogue := self.roles.get("drogue")) is not None:
            is_lost = match_words(drogue.values, _UNDROGUED_WORDS)
            meanings = np.array(str(drogue.attrs.get("flag_meanings", "")).split(), object)
            codes = parse_flag_codes(drogue, "flag_values")
            if codes.size == meanings.size and match_words(meanings, _UNDROGUED_WORDS).any():
                is_lost = np.isin(drogue.values, codes[match_words(meanings, _UNDROGUED_WORDS)])
            masks.append(xr.Variable(drogue.dims, is_lost))
        for name in find_variables(self.dataset, ["current_test"]):
            # Copernicus gives a digit for each of three tests; 0 means "probably missing".
            digits = parse_numbers(self.dataset[name].variable, name)
            failed = [digits // power % 10 == 0 for power in (1, 10, 100)]
            masks.append(xr.Variable(self.dataset[name].dims, np.any(failed, axis=0)))
        is_undrogued = self._combine_masks(masks)
        if "drogue_lost" in self.roles:
            loss_time = self.flatten(decode_times(self.roles["drogue_lost"]))
            is_undrogued |= loss_time <= self.flatten(self.source.times)
        return is_undrogued

    def read_platforms(self) -> np.ndarray:
        """Read each point's identifier; failing that its instance's index; failing that ""."""
        cf_roles = self.dataset.cf.cf_roles
        names = [*cf_roles.get("trajectory_id", []), *cf_roles.get("timeseries_id", [])]
        for variable in (self.roles.get("id"), *(self.dataset[name] for name in names)):
            if variable is not None and set(variable.dims) <= {*self.sizes, *self._ragged_indices}:
                codes, distinct = pd.factorize(variable.values.ravel(), use_na_sentinel=False)
                text = to_text(np.asarray(distinct)).fillna("").str.removesuffix(".0")
                indices = self.flatten(xr.Variable(variable.dims, codes.reshape(variable.shape)))
                return text.to_numpy(object)[indices]
        position = self.roles["latitude"]
        samples = {index.dims[0] for index in self._ragged_indices.values()}
        instances = [dim for dim in self._ragged_indices if dim not in samples]
        is_profile = str(self.dataset.attrs.get("featureType")).lower() == "profile"
        if (instances or position.ndim == 2) and not is_profile:
            time_dim = self.source.times.dims[-1:]
            dim = (instances or [dim for dim in position.dims if dim not in time_dim])[0]
            labels = [f"{self.source.name}:{index}" for index in range(self.dataset.sizes[dim])]
            return self.flatten(xr.Variable([dim], np.array(labels, object)))
        return np.full(self.source.primary_variable.size, "", object)

    def read_depths(self) -> np.ndarray | None:
        """Read each point's depth in m, positive down, from an ADCP's sensor and bins too."""
        dataset = self.dataset
        names = [*dataset.cf.axes.get("Z", []), *find_variables(dataset, ["z"])]
        names += [n for n in find_variables(dataset, ["pres"]) if "bar" in get_units(dataset[n])]
        names += [d for d in self.level_dims if d in dataset.coords and _is_bin_offset(dataset[d])]
        verticals = [self.roles["depth"]] if "depth" in self.roles else []
        verticals += [dataset[name] for name in names]
        offset = next(filter(_is_bin_offset, verticals), None)
        depths = [variable for variable in verticals if not _is_bin_offset(variable)]
        if offset is None:
            # A nominal depth of the instrument yields to one for each bin.
            return self._read_depth(max(depths, key=lambda v: v.ndim > 0)) if depths else None
        if depths and set(offset.dims) <= set(depths[0].dims):
            return self._read_depth(depths[0])
        if "positive" not in offset.attrs:
            raise GeoDinoError(
                f"{offset.name!r} in {self.source.name} has no `positive` attribute, so the bins "
                "could be above or below the sensor; set it to 'up' or 'down'."
            )
        return self._read_depth(offset) + (self._read_depth(depths[0]) if depths else 0)

    def _read_depth(self, variable: xr.DataArray) -> np.ndarray:
        metres = convert_to_metres(self.read_numbers(variable).astype(float), variable)
        direction = str(variable.attrs.get("positive", "")).lower()
        if direction == "down" and (metres > 0).any():
            return metres
        return -metres if direction == "up" else abs(metres)

    def _combine_masks(self, masks: list[xr.Variable]) -> np.ndarray:
        none = np.zeros(self.source.primary_variable.size, bool)
        return np.any([none, *map(self.flatten, masks)], axis=0)

    def _expand_ragged(self, variable: xr.Variable) -> xr.Variable:
        for _ in self._ragged_indices:  # from stations to profiles, and from those to levels
            indexers = {d: index for d, index in self._ragged_indices.items() if d in variable.dims}
            variable = variable.to_base_variable().isel(indexers)
        return variable

    @cached_property
    def _ragged_indices(self) -> dict[Hashable, xr.Variable]:
        """For each instance dimension, the instance of each element of its sample dimension."""
        indices = {}
        for name, variable in self.dataset.variables.items():
            is_count = "sample_dimension" in variable.attrs or name == "rowsize"
            if variable.ndim != 1 or not (is_count or "instance_dimension" in variable.attrs):
                continue
            values = np.nan_to_num(variable.values).astype(int).clip(0)
            if is_count:
                instance = variable.dims[0]
                sample = variable.attrs.get("sample_dimension", next(iter(self.sizes)))
                # Samples that no instance counts are unused space.
                positions = np.arange(self.dataset.sizes.get(sample, 0))
                values = np.searchsorted(values.cumsum(), positions, side="right")
            else:
                instance, sample = variable.attrs["instance_dimension"], variable.dims[0]
            if instance in self.dataset.sizes and instance not in self.sizes and values.size:
                last = self.dataset.sizes[instance] - 1
                indices[instance] = xr.Variable(sample, values.clip(max=last))
        return indices


def _is_bin_offset(variable: xr.DataArray) -> bool:
    """Whether a coordinate is the distance of an ADCP's bins from its sensor."""
    return variable.ndim == 1 and bool(re.search(_BIN_OFFSET_NAMES, str(variable.name).lower()))
