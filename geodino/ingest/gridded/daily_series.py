"""One quantity from many inputs, as daily means in which the best input is uppermost."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geodino.errors import GeoDinoError
from geodino.ingest.gridded.variable import GriddedVariable
from geodino.ingest.input_dataset import InputDataset

_Layer = dict[pd.Timestamp, tuple[InputDataset, int]]
"""Snapshots on one grid by their times, each as an input and an index along its time."""

_DAY = pd.Timedelta(days=1)
# Over 21 hours the semidiurnal tide averages to under a sixth of its amplitude.
_MIN_DAY_COVERAGE = 21 / 24
_MIN_CELL_COVERAGE = 0.75  # of a complete day's snapshots


@dataclass(frozen=True, eq=False)
class DailySeries:
    """The inputs of one quantity, and the layers that they give for each day.

    Attributes:
        variables: The variable of each input.
        days: Each complete day's layers, best last.
        incomplete_days: The days of sub-daily input that cover too little to average the tide.
        grid_relative: The inputs whose velocity component follows their grid's lines.
    """

    variables: Mapping[InputDataset, GriddedVariable]
    days: Mapping[pd.Timestamp, list[_Layer]]
    incomplete_days: frozenset[pd.Timestamp]
    grid_relative: frozenset[InputDataset] = frozenset()

    @classmethod
    def from_variables(cls, variables: Mapping[InputDataset, GriddedVariable]) -> "DailySeries":
        """Stack inputs that come best last. On one grid, a later snapshot replaces an earlier."""
        by_grid: dict[tuple, _Layer] = defaultdict(dict)
        daily_times = set()
        for source, variable in variables.items():
            snapshots = by_grid[variable.grid.key]
            times = list_map_times(source)
            gaps = np.diff(np.unique(times.dropna()))
            if gaps.size and gaps.min() >= _DAY:  # so stamps at midnight and at noon coincide
                times = times.normalize()
                daily_times |= {(variable.grid.key, time) for time in times}
            for step, time in enumerate(times):
                if time in snapshots:
                    _check_replacement(variables, snapshots[time][0], source)
                if pd.notna(time):
                    snapshots[time] = source, step
        days: dict[pd.Timestamp, list[_Layer]] = defaultdict(list)
        incomplete = set()
        for key, snapshots in by_grid.items():
            for day, layer, is_complete in _split_into_days(snapshots):
                if is_complete or (key, day) in daily_times:
                    days[day].append(layer if is_complete else {day: layer[day]})
                else:
                    incomplete.add(day)
        rank = {source: index for index, source in enumerate(variables)}
        for layers in days.values():
            layers.sort(key=lambda layer: max(rank[source] for source, _ in layer.values()))
        return cls(variables, dict(days), frozenset(incomplete - set(days)))

    @property
    def is_sub_daily(self) -> bool:
        """Whether any day is a mean of several snapshots."""
        return any(len(layer) > 1 for layers in self.days.values() for layer in layers)

    def read_day(
        self,
        day: pd.Timestamp,
        latitude: np.ndarray,
        longitude: np.ndarray,
        axis: int | None = None,
    ) -> np.ndarray:
        """Read one day's mean on a regular grid.

        Args:
            day: A midnight.
            latitude: Degrees north, shape (row, 1).
            longitude: Degrees east, shape (column,).
            axis: For a velocity component, 0 if it is along x or east and 1 if along y or north.
                It is then returned as a vector, east + 1j * north.

        Returns:
            m or m/s, shape (row, column).
        """
        result = np.full((latitude.size, longitude.size), np.nan, np.float32)
        for index, layer in enumerate(self.days.get(day, ())):
            snapshots = (
                self._read_snapshot(*each, latitude, longitude, axis) for each in layer.values()
            )
            mean = next(snapshots)
            if len(layer) > 1:
                total, count = np.nan_to_num(mean), np.isfinite(mean).astype(np.float32)
                for values in snapshots:
                    total += np.nan_to_num(values)
                    count += np.isfinite(values)
                with np.errstate(invalid="ignore"):
                    mean = total / np.where(count >= _MIN_CELL_COVERAGE * len(layer), count, np.nan)
            result = np.where(np.isfinite(mean), mean, result) if index else mean
        return result

    def _read_snapshot(
        self,
        source: InputDataset,
        step: int,
        latitude: np.ndarray,
        longitude: np.ndarray,
        axis: int | None,
    ) -> np.ndarray:
        variable = self.variables[source]
        values = variable.interpolate_at(latitude, longitude, step)
        if axis is None:
            return values
        footprint = source in self.grid_relative and variable.grid.get_footprint(
            latitude, longitude
        )
        return (values * (footprint.directions[axis] if footprint else 1j**axis)).astype(
            np.complex64
        )


def list_map_times(source: InputDataset) -> pd.DatetimeIndex:
    """List the time of each step of a map. NaT marks one with no real date, such as 30 February."""
    times = pd.DatetimeIndex(source.times.values.ravel())
    if source.times.ndim > 1 or times.isna().all():
        raise GeoDinoError(
            f"{source.name}: the time of a map must be 1-D with at least one date; got shape "
            f"{source.times.shape} with {times.isna().sum()} missing values."
        )
    return times.round("min")


def _split_into_days(snapshots: _Layer) -> list[tuple[pd.Timestamp, _Layer, bool]]:
    """Group snapshots by day, and tell whether each day is complete."""
    times = pd.DatetimeIndex(sorted(snapshots))
    gaps = np.diff((times - times[0]) / _DAY)
    interval = np.median(gaps[gaps < 1]) if (gaps < 1).any() else 1
    # A lone snapshot with no other within half a day is a daily map.
    padded = np.r_[np.inf, gaps, np.inf]
    is_isolated = dict(zip(times, np.minimum(padded[1:], padded[:-1]) >= 0.5, strict=True))
    days: dict[pd.Timestamp, _Layer] = defaultdict(dict)
    for time, day in zip(times, times.normalize(), strict=True):
        days[day][time] = snapshots[time]
    return [
        (
            day,
            layer,
            len(layer) * interval > _MIN_DAY_COVERAGE - 1e-6 or all(map(is_isolated.get, layer)),
        )
        for day, layer in days.items()
    ]


def _check_replacement(
    variables: Mapping[InputDataset, GriddedVariable], old: InputDataset, new: InputDataset
) -> None:
    """Refuse different maps that coincide only because they were given the same date."""
    if old is new or (old.is_dated and new.is_dated):
        return
    first, second = variables[old], variables[new]
    is_same_level = old.get_level(first.role).depth == new.get_level(second.role).depth
    if is_same_level and not first.variable.variable.equals(second.variable.variable):
        raise GeoDinoError(
            f"{old.name} and {new.name} are different maps of the same cells, and `date` puts "
            "them on the same day; give one of them, or give each its own time coordinate."
        )
