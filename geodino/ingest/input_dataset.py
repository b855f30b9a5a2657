"""One file or Dataset, with its variables recognised."""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.variables import ATTRIBUTES, VARIABLE_SETS_BY_RANK, VariableSet
from geodino.ingest.gridded.coordinates import (
    add_geographic_coordinates,
    build_grid,
    find_coordinates,
)
from geodino.ingest.gridded.grids import Grid
from geodino.ingest.gridded.levels import Level, find_top_level
from geodino.ingest.points.velocities import add_derived_velocities
from geodino.ingest.times import DateLike, decode_times, parse_day
from geodino.ingest.units import get_units
from geodino.ingest.variable_names import recognise_variables

_PRODUCTION_ATTRIBUTES = ("date_created", "creation_date", "date_issued", "date_modified")
_LISTED_NAME_COUNT = 12


@dataclass(eq=False)
class InputDataset:
    """A file or Dataset and the roles of its variables.

    Attributes:
        name: Identifies it in messages.
        dataset: Its variables under their own names.
        roles: Its variables under canonical names.
        date: The day of data that has no time.
        is_canonical: Whether it holds canonical points, which were screened and averaged before.
        naming: The user's variable name for some roles.
        modified_ns: When it was last written, which orders otherwise equal productions.
    """

    name: str
    dataset: xr.Dataset
    roles: dict[str, xr.DataArray]
    date: DateLike | None = None
    is_canonical: bool = False
    naming: Mapping[str, str] = field(default_factory=dict)
    modified_ns: int = 0
    _grids: dict[tuple, Grid] = field(default_factory=dict)
    _levels: dict[str, Level] = field(default_factory=dict)

    @classmethod
    def from_dataset(
        cls, name: str, dataset: xr.Dataset, naming: Mapping[str, str], date: DateLike | None
    ) -> "InputDataset":
        """Recognise the variables of `dataset`; refuse it without observations or positions."""
        dataset = add_geographic_coordinates(dataset)
        roles = recognise_variables(dataset, naming)
        source = cls(name, dataset, dict(roles), date, naming=naming)
        if {"speed", "direction"} <= set(roles) and not {"uo", "vo"} <= set(roles):
            source.roles |= dict.fromkeys(("uo", "vo"), roles["speed"])  # resolved on reading
        has_positions = {"latitude", "longitude"} <= set(roles)
        has_values = bool(source.variable_sets) or "mdt" in roles
        if has_positions and has_values:
            source.roles |= source._find_coordinates(source.primary_role)
        if has_positions and not (has_values and source.is_map):
            source = cls(name, dataset, add_derived_velocities(dataset, roles), date, naming=naming)
        if not source.variable_sets and "mdt" not in roles:
            raise source.make_missing_observations_error()
        for role in {"latitude", "longitude"} - set(roles):
            raise source._make_missing_error(
                role, f"{role}=NAME", ", or merge in the model's grid file if that has it"
            )
        return source

    @classmethod
    def from_canonical_points(cls, name: str, dataset: xr.Dataset) -> "InputDataset":
        """Wrap the `obs_` variables of a canonical Dataset."""
        names = [str(key) for key in dataset.variables if str(key).startswith("obs_")]
        roles = {key.removeprefix("obs_"): dataset[key] for key in names}
        return cls(name, dataset, roles, is_canonical=True)

    def make_missing_observations_error(self) -> GeoDinoError:
        """Make the error for input that has no complete variable set."""
        return self._make_missing_error(
            "pair of velocities and no sea surface height",
            "uo=NAME,vo=NAME",
            ", or add the other component's file" if self.variable_sets else "",
        )

    @property
    def variable_sets(self) -> list[VariableSet]:
        """The complete variable sets, best first; failing any, those of which it has a part."""
        roles = set(self.roles)
        complete = [each for each in VARIABLE_SETS_BY_RANK if set(each.observed) <= roles]
        return complete or [each for each in VARIABLE_SETS_BY_RANK if set(each.observed) & roles]

    @property
    def primary_role(self) -> str:
        """The role of `primary_variable`."""
        roles = self.variable_sets[0].observed if self.variable_sets else ["mdt"]
        return next(role for role in roles if role in self.roles)

    @property
    def primary_variable(self) -> xr.DataArray:
        """The best observed variable, whose dimensions tell the layout."""
        return self.roles[self.primary_role]

    @cached_property
    def times(self) -> xr.Variable:
        """The times as datetime64[ns] in UTC; noon of `date` if there are none."""
        if "time" in self.roles:
            return decode_times(self.roles["time"], self.date)
        if self.date is None:
            raise GeoDinoError(
                f"{self.name} has no time; give its day with --date, "
                "or name its time with --variables time=NAME."
            )
        return xr.Variable((), (parse_day(self.date) + pd.Timedelta(hours=12)).as_unit("ns").asm8)

    @property
    def is_dated(self) -> bool:
        """Whether `times` come from the data, and not from `date`."""
        time = self.roles.get("time")
        if time is None or self.date is None:
            return time is not None
        return time.dtype.kind not in "iufm" or "since" in get_units(time)

    @cached_property
    def is_map(self) -> bool:
        """Whether the values lie on a fixed grid, unlike those of tracks, swaths and moorings."""
        latitude, longitude = self.roles["latitude"], self.roles["longitude"]
        dims = {*latitude.dims, *longitude.dims}
        time_dims = set(self.roles["time"].dims) if "time" in self.roles else set()
        if len(dims) != 2 or not dims <= set(self.primary_variable.dims) or dims & time_dims:
            return False
        if latitude.size == longitude.size == 1:
            return False
        has_only_heights = bool(self.variable_sets) and all(s.height for s in self.variable_sets)
        return latitude.ndim == 1 or bool(time_dims) or not has_only_heights

    @cached_property
    def production_order(self) -> tuple[pd.Timestamp, pd.Timestamp, int]:
        """Sorts earlier productions first: by stated date, last time, then modification time."""
        last_time = pd.DatetimeIndex(self.times.values.ravel()).max()
        last_time = pd.Timestamp.min if pd.isna(last_time) else last_time
        stated = [
            *re.findall(r"_\d{8}_(\d{8})\.\w+$", self.name),
            *(
                str(self.dataset.attrs[key])
                for key in _PRODUCTION_ATTRIBUTES
                if key in self.dataset.attrs
            ),
        ]
        with warnings.catch_warnings(action="ignore"):  # pandas warns of day-first dates
            dates = [pd.to_datetime(text, utc=True, errors="coerce") for text in stated]
        produced = next((date.tz_localize(None) for date in dates if pd.notna(date)), last_time)
        return produced, last_time, self.modified_ns

    def get_grid(self, role: str) -> Grid:
        """Return the grid of a map's variable. Staggered components each have their own."""
        variable = self.roles[role]
        key = variable.dims, variable.encoding.get("coordinates")
        if key not in self._grids:
            coordinates = self._find_coordinates(role)
            if not coordinates:
                raise GeoDinoError(
                    f"{variable.name!r} in {self.name} has no latitude and longitude on its "
                    f"dimensions {variable.dims}; add them, or merge in the model's grid file."
                )
            self._grids[key] = build_grid(self.dataset, **coordinates)
        return self._grids[key]

    def get_level(self, role: str) -> Level:
        """Return the top level of a map's variable."""
        if role not in self._levels:
            self._levels[role] = find_top_level(self.dataset, self.roles, role)
        return self._levels[role]

    def load_map_coordinates(self) -> None:
        """Read a map's coordinates now: xarray keeps only the last 128 files open."""
        for role in set(self.roles) & set(ATTRIBUTES) if self.is_map else ():
            with suppress(GeoDinoError):  # raised again if the variable is used
                _ = self.get_grid(role), self.get_level(role), self.times

    def _find_coordinates(self, role: str) -> dict[str, xr.DataArray]:
        return find_coordinates(self.dataset, self.roles, role, "latitude" in self.naming)

    def _make_missing_error(self, description: str, example: str, remedy: str) -> GeoDinoError:
        names = list(self.dataset.variables)[:_LISTED_NAME_COUNT]
        return GeoDinoError(
            f"{self.name} has no {description} that can be recognised "
            f"(it has {', '.join(map(str, names)) or 'no variables'}); "
            f"name yours with --variables {example}{remedy}."
        )
