"""Many gridded inputs as one lazy stack of daily maps on one grid."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.variables import ATTRIBUTES, MAX_SURFACE_DEPTH, VariableSet
from geodino.ingest.gridded.coordinates import is_grid_relative
from geodino.ingest.gridded.daily_series import DailySeries, list_map_times
from geodino.ingest.gridded.datums import align_datums
from geodino.ingest.gridded.grids import build_common_axes
from geodino.ingest.gridded.lazy_array import make_lazy_variable
from geodino.ingest.gridded.variable import GriddedVariable, MeanCurrent
from geodino.ingest.input_dataset import InputDataset
from geodino.ingest.schema import MAP_DIMS

log = logging.getLogger(__name__)

Variables = Mapping[InputDataset, GriddedVariable]
_ANOMALY_NAMES = {"adt": "sla", "ugos": "ugosa", "vgos": "vgosa"}
_DayReader = Callable[[pd.Timestamp, np.ndarray, np.ndarray], np.ndarray]


def combine_maps(
    sources: Sequence[InputDataset], variable_sets: Sequence[VariableSet], mean_surfaces: Variables
) -> xr.Dataset:
    """Join gridded inputs without reading their values.

    Args:
        sources: The inputs. Where they overlap, the finer wins, then the shallower, then the later.
        variable_sets: The acceptable sets, best first. The first that covers every day is used.
        mean_surfaces: The mean surface of each input of anomalies that is to be made absolute.

    Returns:
        Canonical maps. Velocities keep the matching height, if it covers every day too.
    """
    sources = _drop_deep_levels(sources)
    days = {source: set(list_map_times(source).dropna().normalize()) for source in sources}
    variable_set = _choose_variable_set(days, variable_sets, mean_surfaces)
    components = [
        _collect_variables(sources, name, mean_surfaces) for name in variable_set.observed
    ]
    grids = [[variable.grid for variable in each.values()] for each in components]
    axes = build_common_axes(grids[0], grids[-1])
    if variable_set.height:
        components = [align_datums(components[0], *axes)]
    series = [DailySeries.from_variables(variables) for variables in components]
    maps = xr.Dataset(coords=dict(zip(MAP_DIMS, (_list_complete_days(series), *axes), strict=True)))
    readers = [series[0].read_day] if variable_set.height else _make_velocity_readers(*series)
    for name, read_day in zip(variable_set.observed, readers, strict=True):
        maps[name] = _stack_days(read_day, maps, ATTRIBUTES[name])
    height = variable_set.matching_height
    if not variable_set.height and _covers_all_days(days, height, mean_surfaces):
        try:
            heights = align_datums(_collect_variables(sources, height, mean_surfaces), *axes)
            read_day = partial(_read_optional_day, DailySeries.from_variables(heights))
            maps[height] = _stack_days(read_day, maps, ATTRIBUTES[height])
        except GeoDinoError as error:
            log.warning("The height is left out: %s", error)
    if ice := _collect_variables(list(components[0]), "ice", {}):
        read_day = DailySeries.from_variables(ice).read_day
        maps.coords["ice"] = _stack_days(read_day, maps, {"long_name": "flagged as ice"})
    if all(variable.land_mask for each in components for variable in each.values()):
        distinct = [list({v.grid.key: v for v in each.values()}.values()) for each in components]
        sizes = {dim: maps.sizes[dim] for dim in MAP_DIMS[1:]}
        maps.coords["sea"] = make_lazy_variable(partial(_read_sea, distinct, *axes), sizes, bool)
    _log_reductions(series[0])
    for source in sources:
        if not any(_provides_variable(source, str(name), mean_surfaces) for name in maps):
            log.warning("%s is not used: it has no %s.", source.name, " or ".join(map(str, maps)))
            break
    return maps


def _drop_deep_levels(sources: Sequence[InputDataset]) -> list[InputDataset]:
    """Remove the roles whose top level is not the surface, and the inputs with no others."""
    problem = None
    for source in sources:
        for role in [role for role in ATTRIBUTES if role in source.roles]:
            if not (level := source.get_level(role)).is_surface:
                problem = (
                    f"The top level of {source.roles.pop(role).name!r} in {source.name} is at "
                    f"{level.description}, below {MAX_SURFACE_DEPTH:g} m"
                )
    if not (remaining := [source for source in sources if source.variable_sets]):
        raise GeoDinoError(f"{problem}; give the surface level.")
    if problem:
        log.warning("%s, and is left out.", problem)
    return remaining


def _provides_variable(source: InputDataset, name: str, mean_surfaces: Variables) -> bool:
    return name in source.roles or (
        source in mean_surfaces and name in _list_absolute_names(source)
    )


def _open_variable(source: InputDataset, name: str, mean_surfaces: Variables) -> GriddedVariable:
    if name in source.roles:
        return GriddedVariable.from_input(source, name)
    surface = mean_surfaces[source]
    mean = surface if name == "adt" else MeanCurrent(surface, is_eastward=name == "ugos")
    return replace(GriddedVariable.from_input(source, _ANOMALY_NAMES[name]), mean_surface=mean)


def _list_absolute_names(source: InputDataset) -> list[str]:
    """List what a mean surface makes of an input: of `sla` only `adt`, which spans the equator."""
    if "sla" in source.roles:
        return ["adt"]
    return [name for name, anomaly in _ANOMALY_NAMES.items() if anomaly in source.roles]


def _collect_variables(
    sources: Sequence[InputDataset], name: str, mean_surfaces: Variables
) -> Variables:
    """Open the variable `name` of each input that provides it, best last."""
    variables = {
        source: _open_variable(source, name, mean_surfaces)
        for source in sources
        if _provides_variable(source, name, mean_surfaces)
    }

    def compute_rank(source: InputDataset) -> tuple:
        fineness = -round(
            math.log2(variables[source].grid.cell_area) * 4
        )  # steps of 9 % in spacing
        return fineness, -source.get_level(variables[source].role).depth, source.production_order

    ranked = sorted(variables, key=compute_rank) if len(variables) > 1 else variables
    return {source: variables[source] for source in ranked}


def _covers_all_days(days: Mapping[InputDataset, set], name: str, mean_surfaces: Variables) -> bool:
    provided = (days[source] for source in days if _provides_variable(source, name, mean_surfaces))
    return set().union(*provided) == set().union(*days.values())


def _choose_variable_set(
    days: Mapping[InputDataset, set], variable_sets: Sequence[VariableSet], mean_surfaces: Variables
) -> VariableSet:
    for variable_set in variable_sets:
        if all(_covers_all_days(days, name, mean_surfaces) for name in variable_set.observed):
            return variable_set
    examples = {source.primary_variable.name: source.name for source in days}
    raise GeoDinoError(
        "The maps hold different quantities on different days "
        f"({', '.join(f'{variable} in {name}' for variable, name in examples.items())}); "
        "give files that share one."
    )


def _list_complete_days(series: Sequence[DailySeries]) -> pd.DatetimeIndex:
    complete = sorted(set.intersection(*(set(each.days) for each in series)))
    incomplete = sorted(frozenset().union(*(each.incomplete_days for each in series)))
    listed = ", ".join(f"{day:%Y-%m-%d}" for day in incomplete[-3:])
    if not complete:
        raise GeoDinoError(
            f"The maps cover only part of {listed}, so their mean would keep the tide; "
            "give at least 21 hours of one UTC day, or a daily mean."
        )
    if incomplete:
        log.warning("Left out %s: the maps cover too few hours to average the tide.", listed)
    return pd.DatetimeIndex(complete).as_unit("ns")


def _make_velocity_readers(x_series: DailySeries, y_series: DailySeries) -> list[_DayReader]:
    """Make the readers of east and north, which rotate components that follow a grid's lines."""
    pair = x_series, y_series
    shared = {v.grid for v in x_series.variables.values()} & {
        v.grid for v in y_series.variables.values()
    }
    relative = [
        frozenset(
            source
            for source, v in each.variables.items()
            if v.direction is None and is_grid_relative(v.variable, v.grid not in shared)
        )
        for each in pair
    ]
    if not any(relative):
        return [x_series.read_day, y_series.read_day]
    rotated = [replace(s, grid_relative=r) for s, r in zip(pair, relative, strict=True)]
    return [partial(_read_rotated_day, rotated, take) for take in (np.real, np.imag)]


def _read_rotated_day(
    components: Sequence[DailySeries],
    take_part: Callable[[np.ndarray], np.ndarray],
    day: pd.Timestamp,
    latitude: np.ndarray,
    longitude: np.ndarray,
) -> np.ndarray:
    x, y = (each.read_day(day, latitude, longitude, axis) for axis, each in enumerate(components))
    return np.where(np.isfinite(x + y), take_part(x + y), np.nan)


def _read_optional_day(
    series: DailySeries, day: pd.Timestamp, latitude: np.ndarray, longitude: np.ndarray
) -> np.ndarray:
    """Read a height beside velocities: one that is unusable does not stop their forecast."""
    try:
        return series.read_day(day, latitude, longitude)
    except GeoDinoError as error:
        log.warning("The height of %s is left out: %s", f"{day:%Y-%m-%d}", error)
        return np.full((latitude.size, longitude.size), np.nan, np.float32)


def _stack_days(read_day: _DayReader, maps: xr.Dataset, attrs: dict[str, str]) -> xr.Variable:
    axes = maps.indexes["time"], maps.latitude.values, maps.longitude.values
    sizes = {dim: maps.sizes[dim] for dim in MAP_DIMS}
    variable = make_lazy_variable(partial(_read_days, read_day, axes), sizes)
    variable.attrs = attrs
    return variable


def _read_days(
    read_day: _DayReader, axes: tuple, steps: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    days, latitude, longitude = axes
    maps = np.empty((steps.size, rows.size, columns.size), np.float32)
    for index, day in enumerate(days[steps] if maps.size else ()):
        maps[index] = read_day(day, latitude[rows, None], longitude[columns])
    return maps


def _read_sea(
    components: Sequence[Sequence[GriddedVariable]],
    latitude: np.ndarray,
    longitude: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    positions = latitude[rows, None], longitude[columns]
    masks = [[v.interpolate_sea_mask(*positions) for v in variables] for variables in components]
    return np.all([np.any(each, axis=0) for each in masks], axis=0)


def _log_reductions(series: DailySeries) -> None:
    if series.is_sub_daily:
        log.warning("The maps have several times a day; their daily means are used.")
    levels = [source.get_level(variable.role) for source, variable in series.variables.items()]
    top = min(levels, key=lambda level: level.depth)
    if (count := max(top.level_count, len({level.depth for level in levels}))) > 1:
        log.warning("The maps have %d depths; the top level (%s) is used.", count, top.description)
