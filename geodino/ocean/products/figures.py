"""The plume chart of a site, and the maps of a route, a drift and eddies."""

from collections.abc import Sequence

import numpy as np
import shapely
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from shapely.plotting import patch_from_polygon

from geodino.geo.regions import Box, get_grid_box
from geodino.ocean.plotting.colours import build_speed_scale
from geodino.ocean.plotting.figure_layout import FigureLayout, add_caption
from geodino.ocean.plotting.panel import Basemap, Panel
from geodino.ocean.products.advection import STRANDED
from geodino.ocean.products.areas import compute_areas
from geodino.ocean.products.ensemble import compute_ensemble_mean, get_variable_set
from geodino.ocean.products.quantities import KNOT, SPEED_UNITS, format_position
from geodino.runtime.figures import (
    REFERENCE_LINE_STYLE,
    SERIES_COLOURS,
    TEXT_COLOUR,
    NotebookFigure,
)

_ORANGE, _BLUE = SERIES_COLOURS[:2]
_MAP_MARGIN_DEGREES = 0.6
_MAP_ASPECT = 1.7
_MAX_LABELS = 20
_OVERLAY = 3  # the z-order above the land


def plot_site(site: xr.Dataset, unit: str = "m/s") -> Figure:
    """Draw the result of `extract_site`, with speeds in `unit`, a key of `SPEED_UNITS`."""
    threshold, time = site.attrs.get("threshold"), site.time.values
    figure = NotebookFigure(9, 7.5 if threshold else 6)
    ratios = [2, 1, 1] if threshold else [2, 1]
    margins = {"left": 0.1, "right": 0.97, "top": 0.85, "bottom": 0.11, "hspace": 0.12}
    rows = figure.subplots(len(ratios), sharex=True, height_ratios=ratios, gridspec_kw=margins)
    factor = SPEED_UNITS[unit]
    _draw_plume(rows[0], time, site.speed.values / factor, site.speed_quantiles.values / factor)
    direction = np.unwrap(np.nan_to_num(site.direction.values), period=360)
    deviation = (site.direction_quantiles.values - direction + 180) % 360 - 180
    _draw_plume(rows[1], time, direction, direction + deviation)
    rows[1].yaxis.set_major_formatter(lambda degrees, _: f"{degrees % 360:03.0f}°")
    rows[1].set_ylabel("Towards (true)")
    detail = f"{site.attrs['current'].capitalize()} current, without tides"
    if threshold:
        rows[0].axhline(threshold / factor, label="Threshold", **REFERENCE_LINE_STYLE)
        rows[2].bar(time, site.exceedance_probability, 0.6, color=_BLUE, label="On the day")
        rows[2].plot(
            time, site.cumulative_exceedance_probability, ".-", color=_ORANGE, label="By then"
        )
        rows[2].set(
            ylim=(0, 1.4), yticks=(0, 0.5, 1), ylabel=f"Above {threshold / factor:.3g} {unit}"
        )
        rows[2].yaxis.set_major_formatter(PercentFormatter(1))
        rows[2].legend(ncols=2, fontsize=9, loc="upper left")
        detail += f"; {site.any_day_probability.item():.0%} chance above the threshold on some day"
    rows[0].set(ylabel=f"Speed ({unit})", ylim=(0, None))
    rows[0].legend(ncols=4, fontsize=9)
    rows[-1].xaxis.set_major_formatter(DateFormatter("%d %b"))
    position = format_position(site.latitude.item(), site.longitude.item())
    add_caption(figure, f"Surface current at {position}", detail, site.attrs)
    return figure


def plot_route(route: xr.Dataset, forecast: xr.Dataset) -> Figure:
    """Draw the result of `extract_route` over the currents of the middle of the passage."""
    longitude, latitude = route.longitude.values, route.latitude.values
    box = _frame_positions(longitude, latitude, forecast)
    layout, panel = _draw_currents(forecast, box, route.time.values[longitude.size // 2], "kn")
    x = longitude - panel.basemap.central_longitude
    steps = np.stack([np.c_[x, latitude][:-1], np.c_[x, latitude][1:]], axis=1)
    along = route.along_track_current.values[:-1] / KNOT
    limit = max(np.nanmax(abs(along)), 0.1)
    track = LineCollection(
        list(steps), array=along, cmap="RdBu", clim=(-limit, limit), lw=5, zorder=_OVERLAY + 1
    )
    panel.axes.plot(x, latitude, color=TEXT_COLOUR, lw=7, zorder=_OVERLAY)
    panel.axes.add_collection(track, autolim=False)
    is_waypoint = route.waypoint.values != ""
    _mark_positions(
        panel, longitude[is_waypoint], latitude[is_waypoint], route.waypoint.values[is_waypoint]
    )
    layout.add_colour_bars(
        {
            "Current speed (kn)": panel.axes.images[0],
            "Current along the track, when passing (kn)": track,
        }
    )
    gained = route.time_gained_hours.values[-1]
    low, high = route.time_gained_hours_quantiles.values[[0, -1], -1]
    detail = (
        f"Time gained at {route.attrs['speed'] / KNOT:.3g} kn, against still water: "
        f"{gained:+z.1f} h (5-95%: {low:+z.1f} to {high:+z.1f} h)"
    )
    add_caption(layout.figure, "Current along the route", detail, route.attrs)
    return layout.figure


def plot_drift(drift: xr.Dataset, forecast: xr.Dataset) -> Figure:
    """Draw the result of `simulate_drift` and its last areas, over the currents of its end."""
    areas = compute_areas(drift.isel(time=[-1]))
    longitude, latitude, status = (
        drift[name].values.reshape(-1, drift.sizes["time"])
        for name in ("longitude", "latitude", "status")
    )
    outlines = shapely.get_coordinates([area.outline for area in areas])
    box = _frame_positions(
        np.append(longitude, outlines[:, 0]), np.append(latitude, outlines[:, 1]), forecast
    )
    layout, panel = _draw_currents(forecast, box, drift.time.values[-1], "m/s")
    centre = panel.basemap.central_longitude
    for area in reversed(areas):
        outline = shapely.orient_polygons(
            shapely.transform(area.outline, lambda xy: xy - (centre, 0))
        )
        style = {"facecolor": (_ORANGE, 0.75 - 0.6 * area.probability), "edgecolor": _ORANGE}
        label = f"{area.probability:.0%} area" if area.trajectory == areas[0].trajectory else None
        panel.axes.add_artist(patch_from_polygon(outline, label=label, zorder=_OVERLAY, **style))
    lines = list(np.stack([longitude - centre, latitude], axis=-1))
    width = 2 if len(lines) == 1 else 0.7
    tracks = LineCollection(
        lines, colors=TEXT_COLOUR, lw=width, zorder=_OVERLAY, label="Trajectory"
    )
    panel.axes.add_collection(tracks, autolim=False)
    is_stranded = status[:, -1] == STRANDED
    for is_shown, marker, label in ((~is_stranded, "o", "End"), (is_stranded, "x", "Stranded")):
        if is_shown.any():
            ends = longitude[is_shown, -1] - centre, latitude[is_shown, -1]
            panel.axes.plot(*ends, marker, ms=4, color=TEXT_COLOUR, zorder=_OVERLAY, label=label)
    _mark_positions(panel, longitude[:, 0], latitude[:, 0])
    panel.axes.legend(loc="lower left", fontsize=9)
    layout.add_colour_bars({"Current speed (m/s)": panel.axes.images[0]})
    first, last = drift.indexes["time"][[0, -1]]
    headline = (
        f"Drift from {first:%d %b %H:%M} {'back ' * (last < first)}to {last:%d %b %Y %H:%M} UTC"
    )
    add_caption(layout.figure, headline, drift.attrs["comment"], drift.attrs)
    return layout.figure


def plot_eddies(
    eddies: xr.Dataset, forecast: xr.Dataset, front: shapely.LineString | None = None
) -> Figure:
    """Draw the last day's outlines of `detect_eddies`, their tracks, and that day's front."""
    last = forecast.time.values[-1]
    layout, panel = _draw_currents(forecast, get_grid_box(forecast), last, "m/s", arrows=False)
    centre, track = panel.basemap.central_longitude, eddies.track.values
    centres = np.c_[eddies.longitude.values - centre, eddies.latitude.values]
    outlines = np.stack([eddies.outline_longitude - centre, eddies.outline_latitude], axis=-1)
    for polarity, colour in (("cyclonic", _BLUE), ("anticyclonic", _ORANGE)):
        is_shown = (eddies.time.values == last) & (eddies.polarity.values == polarity)
        tracks = [np.unwrap(centres[track == each], period=360, axis=0) for each in track[is_shown]]
        lines = LineCollection(
            [*outlines[is_shown], *tracks],
            colors=colour,
            lw=1.3,
            zorder=_OVERLAY,
            label=polarity.capitalize(),
        )
        panel.axes.add_collection(lines, autolim=False)
        panel.axes.plot(*centres[is_shown].T, ".", ms=4, color=colour, zorder=_OVERLAY)
    if front is not None:
        x, y = shapely.get_coordinates(front).T
        panel.axes.plot(x - centre, y, color=TEXT_COLOUR, lw=1.8, zorder=_OVERLAY, label="Front")
    panel.axes.legend(loc="upper left", fontsize=9)
    layout.add_colour_bars({"Current speed (m/s)": panel.axes.images[0]})
    detail = "Outlines on the last day, with the tracks of their centres since the start"
    add_caption(layout.figure, "Eddies", detail, eddies.attrs)
    return layout.figure


def _draw_plume(axes: Axes, time: np.ndarray, centre: np.ndarray, quantiles: np.ndarray) -> None:
    axes.fill_between(
        time, quantiles[0], quantiles[-1], color=_BLUE, alpha=0.18, lw=0, label="5-95%"
    )
    axes.fill_between(
        time, quantiles[1], quantiles[-2], color=_BLUE, alpha=0.35, lw=0, label="25-75%"
    )
    axes.plot(time, centre, ".-", color=TEXT_COLOUR, label="Forecast")
    axes.grid(alpha=0.3)


def _frame_positions(longitude: np.ndarray, latitude: np.ndarray, forecast: xr.Dataset) -> Box:
    """Return a landscape box around the positions, within the forecast."""
    low, high = np.nanmin([longitude, latitude], axis=1), np.nanmax([longitude, latitude], axis=1)
    (x, y), (half_width, half_height) = (low + high) / 2, (high - low) / 2 + _MAP_MARGIN_DEGREES
    ratio = _MAP_ASPECT / np.cos(np.radians(y))
    half_width, half_height = (
        max(half_width, half_height * ratio),
        max(half_height, half_width / ratio),
    )
    grid = get_grid_box(forecast)
    return Box(
        max(x - half_width, min(grid.west, low[0])),
        min(x + half_width, max(grid.east, high[0])),
        max(y - half_height, grid.south),
        min(y + half_height, grid.north),
    )


def _draw_currents(
    forecast: xr.Dataset, box: Box, time: np.datetime64, unit: str, arrows: bool = True
) -> tuple[FigureLayout, Panel]:
    """Draw the mean current of the day nearest to `time`. It is the panel's first image."""
    names, spacing = (
        get_variable_set(forecast),
        float(forecast.longitude[1] - forecast.longitude[0]),
    )
    window = forecast.sel(time=time, method="nearest").sel(
        longitude=slice(box.west - spacing, box.east + spacing),
        latitude=slice(box.south - spacing, box.north + spacing),
    )
    flow = compute_ensemble_mean(window)[[names.east, names.north]] / SPEED_UNITS[unit]
    speed = (flow[names.east] ** 2 + flow[names.north] ** 2) ** 0.5
    layout, scale = FigureLayout(Basemap(box), 1, 1), build_speed_scale(speed)
    [panel] = layout.panels
    panel.draw_field(speed, scale)
    panel.axes.images[0].set_alpha(0.6)  # so that the lines stand out
    if arrows:
        panel.draw_arrows(flow, scale.get_clim()[1])
    panel.set_title("", f"Currents of {np.datetime_as_string(window.time.values, 'D')}")
    return layout, panel


def _mark_positions(
    panel: Panel,
    longitude: np.ndarray,
    latitude: np.ndarray,
    labels: Sequence[str] | np.ndarray = (),
) -> None:
    x = longitude - panel.basemap.central_longitude
    panel.axes.plot(x, latitude, "o", mfc="white", mec=TEXT_COLOUR, ms=8, zorder=_OVERLAY + 2)
    frame = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
    for label, *position in zip(
        labels if len(labels) <= _MAX_LABELS else (), x, latitude, strict=False
    ):
        panel.axes.annotate(
            label,
            tuple(position),
            (7, 7),
            textcoords="offset points",
            parse_math=False,
            bbox=frame,
            zorder=_OVERLAY + 2,
        )
