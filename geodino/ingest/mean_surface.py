"""Make anomalies absolute with a mean dynamic topography (MDT), the mean surface."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.variables import (
    GEOSTROPHIC_ANOMALY,
    HEIGHT_ANOMALY,
    TOTAL,
    VARIABLE_SETS_BY_RANK,
    VariableSet,
)
from geodino.ingest.files import expand_input_paths, open_file
from geodino.ingest.gridded.variable import GriddedVariable
from geodino.ingest.input_dataset import InputDataset
from geodino.ingest.units import get_si_factor

logger = logging.getLogger(__name__)

MeanSurface = str | os.PathLike | xr.Dataset | xr.DataArray

ANOMALY_SETS = [GEOSTROPHIC_ANOMALY, HEIGHT_ANOMALY]
ABSOLUTE_SETS = [each for each in VARIABLE_SETS_BY_RANK if each not in ANOMALY_SETS]
# Marks canonical anomalies, so that normalising them again does not add the default MDT.
ANOMALY_ATTRIBUTES = {"mean_surface": "none"}
MDT_REMEDY = (
    "give a mean dynamic topography as --mdt FILE, or get the default one with "
    "`geodino download --product mdt`, which needs a Copernicus login"
)


def find_mean_surfaces(
    sources: Sequence[InputDataset], mdt: MeanSurface | None, naming: Mapping[str, str]
) -> dict[InputDataset, GriddedVariable]:
    """Choose the MDT of each input of anomalies.

    Args:
        sources: All inputs.
        mdt: The user's MDT. Failing that, an input uses its own, then one that another input
            provides, then the default from Copernicus.
        naming: The user's `variables`. A bare "sla" asks for anomalies, so gets no default.

    Returns:
        The MDT, in m, of each input that has one. Points with their own `mdt` are left out.
    """
    anomalies = [source for source in sources if _has_only_anomalies(source)]
    if mdt is not None:
        return dict.fromkeys(anomalies, _open_mean_surface(mdt))
    surfaces = {
        source: GriddedVariable.from_input(source, "mdt")
        for source in anomalies
        if "mdt" in source.roles and source.is_map
    }
    remaining = [source for source in anomalies if "mdt" not in source.roles]
    if remaining and (
        surface := _find_mean_surface(sources) or _open_default(sources, remaining, naming)
    ):
        surfaces |= dict.fromkeys(remaining, surface)
    return surfaces


def find_common_variable_sets(
    sources: Sequence[InputDataset], surfaces: Mapping[InputDataset, GriddedVariable]
) -> list[VariableSet]:
    """Return the absolute variable sets if every input can give one, else those of anomalies."""
    never_absolute = [s.name for s in sources if not (s in surfaces or _can_be_absolute(s))]
    never_anomalies = [s.name for s in sources if not _can_be_anomalies(s)]
    if never_absolute and never_anomalies:
        raise GeoDinoError(
            f"{never_absolute[0]} has anomalies and {never_anomalies[0]} has absolute values; "
            f"{MDT_REMEDY}."
        )
    return ANOMALY_SETS if never_absolute else ABSOLUTE_SETS


def find_default_mean_surface() -> Path | None:
    """Return the cached Copernicus MDT, downloaded first if there is a login; otherwise None."""
    from geodino.ingest.copernicus import mean_surface  # which imports this package's readers

    return mean_surface.find_default_mean_surface()


def _has_only_anomalies(source: InputDataset) -> bool:
    """Return whether the input has `sla` but no `adt`, or is a map of only velocity anomalies."""
    if "sla" in source.roles:
        return "adt" not in source.roles
    return source.variable_sets == [GEOSTROPHIC_ANOMALY] and source.is_map


def _can_be_absolute(source: InputDataset) -> bool:
    if "sla" in source.roles and {"adt", "mdt"} & set(source.roles):
        return True
    # A map gives one variable set, but points give both their heights and their velocities.
    return (any if source.is_map else all)(each in ABSOLUTE_SETS for each in source.variable_sets)


def _can_be_anomalies(source: InputDataset) -> bool:
    has_anomalies = any(each in ANOMALY_SETS for each in source.variable_sets)
    return has_anomalies and (source.is_map or TOTAL not in source.variable_sets)


def _open_default(
    sources: Sequence[InputDataset], anomalies: Sequence[InputDataset], naming: Mapping[str, str]
) -> GriddedVariable | None:
    """Open the default MDT if `anomalies` need it to join `sources`, or are `sla` by default."""
    is_required = any(s.variable_sets and not _can_be_anomalies(s) for s in sources)
    is_useful = naming.get("sla") != "" and any(
        "sla" in source.roles
        and not _can_be_absolute(source)
        and source.dataset.attrs.get("mean_surface") != ANOMALY_ATTRIBUTES["mean_surface"]
        for source in anomalies
    )
    if not (is_useful or (is_required and not all(map(_can_be_absolute, anomalies)))):
        return None
    try:
        path = find_default_mean_surface()
    except GeoDinoError as error:
        if is_required:
            raise
        logger.warning("Using anomalies, as the mean dynamic topography is unavailable: %s", error)
        return None
    if path is None and not is_required:
        logger.info("The input has only anomalies. For absolute currents, %s.", MDT_REMEDY)
    return _open_mean_surface(path) if path else None


def _open_mean_surface(mdt: MeanSurface) -> GriddedVariable:
    if isinstance(mdt, xr.DataArray):
        mdt = mdt.to_dataset(name="mdt")
    if isinstance(mdt, xr.Dataset):
        source = InputDataset.from_dataset("`mdt`", mdt, {}, None)
    else:
        path = expand_input_paths(mdt)[0]
        source = InputDataset.from_dataset(path.name, open_file(path, {}), {}, None)
    if surface := _find_mean_surface([source]):
        return surface
    raise GeoDinoError(f"{source.name} has no map named mdt; give --mdt a file that has one.")


def _find_mean_surface(sources: Sequence[InputDataset]) -> GriddedVariable | None:
    """Return a map of `mdt` or, failing that, the earliest map's `adt` less its `sla`."""
    maps = [source for source in sources if source.is_map]
    for source in maps:
        if "mdt" in source.roles:
            return GriddedVariable.from_input(source, "mdt")
    complete = [source for source in maps if {"adt", "sla"} <= set(source.roles)]
    if not complete:
        return None
    source = min(complete, key=lambda source: (source.times.values.min(), source.name))
    adt, sla = GriddedVariable.from_input(source, "adt"), GriddedVariable.from_input(source, "sla")
    first = dict.fromkeys(adt.time_dims, int(source.times.values.argmin()))
    absolute, anomaly = (
        each.variable.isel(first) * get_si_factor(each.variable, each.role) for each in (adt, sla)
    )
    mdt = (absolute - anomaly).drop_attrs().assign_attrs(units="m").rename("mdt")
    return replace(adt, variable=mdt, role="mdt")
