"""Maps of observations: the last day's cells, and every day's points."""

from dataclasses import replace

import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box
from geodino.geo.variables import ATTRIBUTES, HISTORY_DAYS
from geodino.ingest import intersect_with_coverage, resolve_start_date, select
from geodino.ingest.times import DateLike
from geodino.ocean.evaluation.truth import split_by_source
from geodino.ocean.plotting.colours import find_upper_limit
from geodino.ocean.plotting.figure_layout import (
    AxesLayout,
    FigureLayout,
    Layout,
    format_date,
    format_region_suffix,
)
from geodino.ocean.plotting.panel import Basemap, Panel
from geodino.ocean.plotting.style import MapStyle, compute_speed

MIN_FULL_MAP_FRACTION = 0.95


def plot_observations(
    observations: xr.Dataset,
    *,
    box: Box | None = None,
    date: DateLike | None = None,
    style: MapStyle | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw what a forecast from `date` would start from.

    Args:
        observations: Normalised observations.
        box: The area; by default all that the observations cover.
        date: The day of the map; by default the last. Points are of `HISTORY_DAYS` up to it.
        style: Its `field` must be the default, since the observed quantity is coloured.
        ax: The axes to draw on; by default a new figure.
    """
    style = style or MapStyle()
    if style.field != MapStyle.field or style.contours:
        raise GeoDinoError(
            "Observations are drawn as they are, with no `field` or `contours`; choose their "
            "quantity with `variables`, or plot a reconstruction."
        )
    box, day = intersect_with_coverage(observations, box), resolve_start_date(observations, date)
    window = select(observations, box, day, HISTORY_DAYS if "obs" in observations.dims else 1)
    layout: Layout = AxesLayout(Basemap(box), ax) if ax else FigureLayout(Basemap(box), 1, 1)
    [panel] = layout.panels
    layout.add_colour_bars(draw_observations(panel, window, style, {}))
    if len(flow := split_by_source(window).get("maps", xr.Dataset())) == 2:
        panel.draw_arrows(flow, find_upper_limit(compute_speed(flow)))
    panel.draw_overlays(style)
    layout.add_arrow_key(style)
    headline = "Observations" + format_region_suffix({"region": box.name})
    layout.add_caption(headline, f"Up to {format_date(day, '%B %Y')}", observations.attrs, style)
    return layout.figure


def draw_observations(
    panel: Panel,
    window: xr.Dataset,
    style: MapStyle,
    bars: dict[str, ScalarMappable],
    used_count: int | None = None,
) -> dict[str, ScalarMappable]:
    """Draw the last day's cells and every day's points of a window.

    Args:
        panel: The panel to fill.
        window: The result of `ingest.select`.
        style: The units. Its `vmax` and `cmap` apply to the first scale, if `bars` is empty.
        bars: The figure's colour scales so far, by label. Speeds share the scale of their label.
        used_count: The forecast's `observation_count`; by default the drawn values are counted.

    Returns:
        `bars`, with any scale that was added.
    """
    bars, count, times = dict(bars), 0, [window.time.values[-1]]
    for observed in split_by_source(window).values():
        own_style = style if not bars else MapStyle(units=style.units)
        own_style = replace(own_style, field="speed" if len(observed) == 2 else "height")
        values, label = own_style.compute_field(observed), own_style.label
        if len(observed) == 1:
            label = f"{ATTRIBUTES[str(values.name)]['long_name'].capitalize()} (m)"
        scale = bars.setdefault(label, own_style.build_scale(values))
        if "obs" in values.dims:
            panel.draw_points(values, scale)
        else:
            panel.draw_field(values, scale, smooth=False)
        count += int(values.count())
        times.append(values.time.values.min())
    dates = " to ".join(dict.fromkeys(map(format_date, pd.DatetimeIndex([min(times), times[0]]))))
    amount = f"{count:,} points" if used_count is None else f"{used_count:,} points used"
    panel.set_title("Observations", f"{dates}; {amount}")
    return bars


def is_full_velocity_map(window: xr.Dataset) -> bool:
    """Whether a window's panel would only repeat the reconstruction: one map, with no gaps."""
    sources = split_by_source(window)
    if list(sources) != ["maps"] or len(sources["maps"]) != 2:
        return False
    return bool(compute_speed(sources["maps"]).count() >= MIN_FULL_MAP_FRACTION * window.sea.sum())
