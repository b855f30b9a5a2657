"""The quantities that Geo-DINO reads and writes, and the sets in which they are forecast."""

from dataclasses import dataclass

import xarray as xr

HISTORY_DAYS = 14  # the start day included
MARGIN_DEGREES = 5.0  # read and forecast around a region, so that upstream flow enters it
MAX_SURFACE_DEPTH = 20.0  # m; the deepest velocity that counts as a surface current

_EAST = "surface_geostrophic_eastward_sea_water_velocity"
_NORTH = "surface_geostrophic_northward_sea_water_velocity"
_ANOMALY = "_assuming_sea_level_for_geoid"

ATTRIBUTES = {
    name: {"standard_name": standard_name, "long_name": long_name, "units": units}
    for name, standard_name, long_name, units in (
        ("ugos", _EAST, "eastward geostrophic velocity", "m s-1"),
        ("vgos", _NORTH, "northward geostrophic velocity", "m s-1"),
        ("uo", "eastward_sea_water_velocity", "eastward velocity", "m s-1"),
        ("vo", "northward_sea_water_velocity", "northward velocity", "m s-1"),
        ("ugosa", _EAST + _ANOMALY, "eastward geostrophic velocity anomaly", "m s-1"),
        ("vgosa", _NORTH + _ANOMALY, "northward geostrophic velocity anomaly", "m s-1"),
        ("adt", "sea_surface_height_above_geoid", "absolute dynamic topography", "m"),
        ("sla", "sea_surface_height_above_sea_level", "sea level anomaly", "m"),
    )
}


@dataclass(frozen=True)
class VariableSet:
    """The names of a forecast's variables. `height` is None for a forecast from velocities."""

    east: str
    north: str
    height: str | None = None

    @property
    def observed(self) -> tuple[str, ...]:
        """The variables that a map of this set gives."""
        return (self.height,) if self.height else (self.east, self.north)

    @property
    def forecast(self) -> tuple[str, ...]:
        """The variables that a forecast of this set holds."""
        return (self.east, self.north, *filter(None, [self.height]))

    @property
    def matching_height(self) -> str:
        """The height with the same reference as the velocities: absolute, or an anomaly."""
        return "sla" if self.east == "ugosa" else "adt"


GEOSTROPHIC = VariableSet("ugos", "vgos")
TOTAL = VariableSet("uo", "vo")
ABSOLUTE_HEIGHT = VariableSet("ugos", "vgos", "adt")
GEOSTROPHIC_ANOMALY = VariableSet("ugosa", "vgosa")
HEIGHT_ANOMALY = VariableSet("ugosa", "vgosa", "sla")

VARIABLE_SETS_BY_RANK = (GEOSTROPHIC, TOTAL, ABSOLUTE_HEIGHT, GEOSTROPHIC_ANOMALY, HEIGHT_ANOMALY)


def detect_variable_set(observations: xr.Dataset) -> VariableSet:
    """Return the variable set of canonical observations: that of the maps, else of the points."""
    for variable_set in VARIABLE_SETS_BY_RANK:
        if all(name in observations for name in variable_set.observed):
            return variable_set
    for variable_set in (ABSOLUTE_HEIGHT, HEIGHT_ANOMALY):
        if f"obs_{variable_set.height}" in observations:
            return variable_set
    east = observations.get("obs_uo")
    return GEOSTROPHIC if east is not None and east.attrs.get("standard_name") == _EAST else TOTAL


def get_auxiliary_height(observations: xr.Dataset) -> str | None:
    """Return the name of the height that maps of velocity carry beside them, if they do."""
    variable_set = detect_variable_set(observations)
    name = variable_set.matching_height
    return name if variable_set.height is None and name in observations else None
