"""What a map shows: the options of `plot`, and the fields that they select."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap

from geodino.errors import GeoDinoError
from geodino.geo.earth import METRES_PER_DEGREE
from geodino.geo.variables import detect_variable_set
from geodino.ocean.evaluation import DEFAULT_THRESHOLD
from geodino.ocean.plotting.colours import SPEED_COLORMAP, build_scale
from geodino.ocean.plotting.isobaths import DEFAULT_DEPTHS, DEPTHS
from geodino.ocean.products.ensemble import compute_ensemble_mean
from geodino.ocean.products.probability import compute_exceedance_probability
from geodino.ocean.products.quantities import SPEED_UNITS, parse_speed, split_speed

# The colour bar's label and the default colormap.
FIELDS: dict[str, tuple[str, str | Colormap]] = {
    "speed": ("Current speed ({units})", SPEED_COLORMAP),
    "height": ("Sea surface height (m)", "viridis"),
    "vorticity": ("Relative vorticity (10⁻⁵ s⁻¹)", "RdBu_r"),
    "uncertainty": ("Expected vector error ({units})", "RdPu"),
    "probability": ("Probability of more than {threshold:.3g} {units}", "BuPu"),
}
VORTICITY_UNIT = 1e-5  # 1/s

Marker = tuple[float, float] | tuple[float, float, str]


@dataclass(frozen=True, kw_only=True)
class MapStyle:
    """The content of a map. Invalid values raise GeoDinoError on construction.

    Attributes:
        field: The coloured quantity, a key of `FIELDS`.
        units: The unit of every speed that is shown, a key of `SPEED_UNITS`.
        threshold: For "probability", the speed to exceed: in m/s, or as text with a unit.
        contours: Draw contours of sea surface height.
        isobaths: Depths in metres, from `isobaths.DEPTHS`; True for `DEFAULT_DEPTHS`.
        markers: (latitude, longitude) or (latitude, longitude, label) of each marked position.
        vmax: The upper limit of the colour scale, in the unit of the colour bar.
        cmap: A matplotlib colormap or its name.
    """

    field: str = "speed"
    units: str = "m/s"
    threshold: float | str = DEFAULT_THRESHOLD
    contours: bool = False
    isobaths: bool | Sequence[int] = False
    markers: Sequence[Marker] = ()
    vmax: float | None = None
    cmap: str | Colormap | None = None

    def __post_init__(self) -> None:
        with suppress(GeoDinoError):  # "knots" becomes "kn"; an unknown unit is refused below
            object.__setattr__(self, "units", split_speed(f"1 {self.units}")[1])
        _check_choice("field", self.field, list(FIELDS))
        _check_choice("units", self.units, list(SPEED_UNITS))
        for depth in self.depths:
            _check_choice("isobaths", depth, DEPTHS)
        object.__setattr__(self, "threshold", parse_speed(self.threshold))
        if isinstance(self.cmap, str) and self.cmap not in matplotlib.colormaps:
            raise GeoDinoError(f"Unknown cmap={self.cmap!r}; give a matplotlib name, as viridis.")
        minimum = -math.inf if self.field == "height" else 0
        if self.vmax is not None and not minimum < self.vmax < math.inf:
            raise GeoDinoError(f"Cannot use vmax={self.vmax!r}; give a number above {minimum}.")
        if any(np.shape(marker) not in ((2,), (3,)) for marker in self.markers):
            raise GeoDinoError(
                f"Cannot use markers={self.markers!r}; give a list of (latitude, longitude) or "
                "(latitude, longitude, label)."
            )

    @property
    def depths(self) -> Sequence[int]:
        """The depths of the isobaths, in metres."""
        if isinstance(self.isobaths, bool):
            return DEFAULT_DEPTHS if self.isobaths else ()
        return sorted(set(np.ravel(self.isobaths).tolist()))

    @property
    def speed_unit(self) -> float:
        """The value of `units` in m/s."""
        return SPEED_UNITS[self.units]

    @property
    def label(self) -> str:
        """The colour bar's label."""
        threshold = parse_speed(self.threshold) / self.speed_unit
        return FIELDS[self.field][0].format(units=self.units, threshold=threshold)

    def compute_field(self, forecast: xr.Dataset) -> xr.DataArray:
        """Return `field` in the unit of `label`, on the forecast's dimensions except `member`."""
        match self.field:
            case "speed":
                return compute_speed(extract_mean_flow(forecast)) / self.speed_unit
            case "height":
                return extract_mean_height(forecast)
            case "vorticity":
                return compute_vorticity(extract_mean_flow(forecast)) / VORTICITY_UNIT
            case "uncertainty":
                return compute_speed(_extract_std(forecast)) / self.speed_unit
            case _:
                return compute_exceedance_probability(forecast, self.threshold)

    def build_scale(self, values: xr.DataArray) -> ScalarMappable:
        """Return the colour scale for `values`, a result of `compute_field`."""
        vmax = self.vmax or 1 if self.field == "probability" else self.vmax
        centre = 0.0 if self.field == "vorticity" else None
        if self.field == "height" and values.count():  # the level of a sea surface is arbitrary
            centre = float(values.quantile([0.01, 0.99]).mean())
        return build_scale(values, self.cmap or FIELDS[self.field][1], vmax, centre)


def extract_mean_flow(forecast: xr.Dataset) -> xr.Dataset:
    """Return a forecast's two velocity components, in m/s; of an ensemble, their mean."""
    variables = detect_variable_set(forecast)
    names = [variables.east, variables.north]
    return compute_ensemble_mean(forecast[names])[names]


def extract_mean_height(forecast: xr.Dataset) -> xr.DataArray:
    """Return the mean sea surface height in metres; if there is none, that of the velocities."""
    if name := next((name for name in ("adt", "sla") if name in forecast), None):
        return compute_ensemble_mean(forecast[[name]])[name]
    from geodino.ocean.products.height import compute_height

    height = compute_height(forecast)
    return height if "time" in forecast.dims else height.isel(time=0)


def compute_speed(flow: xr.Dataset) -> xr.DataArray:
    """Return the magnitude of a Dataset of two components."""
    east, north = flow.data_vars.values()
    return (east**2 + north**2) ** 0.5


def compute_vorticity(flow: xr.Dataset) -> xr.DataArray:
    """Return (∂v/∂λ - ∂(u cos φ)/∂φ) / (R cos φ) in 1/s, from two components in m/s."""
    east, north = flow.data_vars.values()
    if min(flow.latitude.size, flow.longitude.size) < 2:
        return xr.full_like(east, np.nan)
    cosine = np.cos(np.radians(flow.latitude))
    curl = north.differentiate("longitude") - (east * cosine).differentiate("latitude")
    return curl / (METRES_PER_DEGREE * cosine)


def _extract_std(forecast: xr.Dataset) -> xr.Dataset:
    names = list(detect_variable_set(forecast).forecast[:2])
    if f"{names[0]}_std" in forecast:
        return forecast[[f"{name}_std" for name in names]]
    if forecast.sizes.get("member", 0) < 2:
        raise GeoDinoError(f"field='uncertainty' needs {names[0]}_std or members; there are none.")
    return forecast[names].std("member", ddof=1, skipna=False)


def _check_choice(name: str, value: object, choices: Sequence) -> None:
    if value not in choices:
        raise GeoDinoError(f"Unknown {name}={value!r}; choose from {', '.join(map(str, choices))}.")
