"""A forecast as maps: from its observations to its last day, or beside the truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from geodino.errors import GeoDinoError
from geodino.geo.regions import get_grid_box
from geodino.geo.variables import detect_variable_set
from geodino.ingest.mean_surface import MeanSurface
from geodino.ingest.variable_names import Naming
from geodino.ocean.evaluation.compatibility import (
    START,
    TruthSource,
    list_leads,
    open_truth,
    split_forecasts,
)
from geodino.ocean.plotting.colours import build_scale, find_upper_limit
from geodino.ocean.plotting.figure_layout import (
    AxesLayout,
    FigureLayout,
    Layout,
    format_date,
    format_region_suffix,
)
from geodino.ocean.plotting.observations import draw_observations, is_full_velocity_map
from geodino.ocean.plotting.panel import Basemap, Panel
from geodino.ocean.plotting.style import (
    MapStyle,
    compute_speed,
    extract_mean_flow,
    extract_mean_height,
)

PANEL_COUNT = 4
CONTOUR_COUNT = 14
MAX_ROW_ASPECT, MIN_GRID_ASPECT = 5, 0.5  # wider maps are stacked, and narrower ones are in a row
SUBJECTS = {"ugos": "geostrophic currents", "ugosa": "current anomalies", "uo": "currents"}


@dataclass(frozen=True)
class MapPainter:
    """Draws several days in one style, with one colour scale, arrow length and set of contours."""

    style: MapStyle
    scale: ScalarMappable
    top_speed: float  # of the longest arrow, in m/s
    levels: np.ndarray | None  # of the height contours, in m

    @classmethod
    def fit(cls, maps: xr.Dataset, style: MapStyle) -> "MapPainter":
        """Choose the scales from `maps`, one or more days of a forecast."""
        levels = None
        if style.contours or style.field == "height":
            height = extract_mean_height(maps)
            limits = np.nan_to_num([float(height.min()), float(height.max())])
            levels = np.asarray(MaxNLocator(CONTOUR_COUNT, steps=[1, 2, 5]).tick_values(*limits))
        top_speed = find_upper_limit(compute_speed(extract_mean_flow(maps)))
        return cls(style, style.build_scale(style.compute_field(maps)), top_speed, levels)

    def draw_day(self, panel: Panel, maps: xr.Dataset, title: str) -> None:
        """Draw `maps`, which has one time, with its date and its peak speed."""
        flow = extract_mean_flow(maps)
        panel.draw_field(self.style.compute_field(maps), self.scale)
        panel.draw_arrows(flow, self.top_speed)
        if self.levels is not None:
            panel.draw_contours(extract_mean_height(maps), self.levels)
        peak = float(compute_speed(flow).max()) / self.style.speed_unit
        date = format_date(pd.Timestamp(maps.time.values))
        panel.set_title(title, f"{date}, peak {peak:.2f} {self.style.units}")


def plot_forecast(
    forecast: xr.Dataset,
    *,
    observations: xr.Dataset | None = None,
    truth: TruthSource | None = None,
    day: int | None = None,
    variables: Naming | None = None,
    mdt: MeanSurface | None = None,
    style: MapStyle | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw a forecast's maps; of an ensemble, those of its mean.

    Args:
        forecast: A forecast, or any selection of its days and cells.
        observations: The window that it started from, for the first panel. The panel is omitted
            if it would repeat the reconstruction.
        truth: Later maps, as a Dataset or paths. One lead is drawn beside them, with its error.
        day: The one lead to draw; by default up to four, or with `ax` the last.
        variables: Names in `truth`, as for `open_observations`.
        mdt: The mean dynamic topography, as for `verify_forecast`.
        style: The field, units, overlays and colours.
        ax: Plain or cartopy axes to draw one lead on; by default a new figure.

    Returns:
        The figure. Its first axes are the maps.
    """
    forecast, style = select_single_forecast(forecast), style or MapStyle()
    leads = list_leads(forecast)
    if day is not None and day not in leads:
        span = f"from {leads[0]} to {leads[-1]}" if len(leads) > 1 else f"{leads[0]}"
        raise GeoDinoError(f"The forecast has no day={day!r}; its leads are {span}.")
    basemap = Basemap(get_grid_box(forecast))
    layout: Layout
    if truth is not None:
        from geodino.ocean.evaluation.verify import get_comparison_maps  # imports scipy.signal

        if ax or style.contours or style.field not in ("speed", "vorticity"):
            raise GeoDinoError(
                "A comparison has three panels of speed or vorticity; it takes no `ax`, "
                "`contours` or other `field`."
            )
        truth = open_truth(truth, forecast, variables, mdt)
        day, flow, true_flow = get_comparison_maps(extract_mean_flow(forecast), truth, day, mdt)
        layout = _create_layout(basemap, 3)
        draw_comparison(layout, flow, true_flow, format_lead_title(day), style)
    else:
        if observations is not None and (ax or is_full_velocity_map(observations)):
            observations = None
        count = PANEL_COUNT - (observations is not None)
        indices = np.unique(np.linspace(0, len(leads) - 1, count).round().astype(int)).tolist()
        if day is not None or ax:
            indices = [-1 if day is None else leads.index(day)]
        panel_count = len(indices) + (observations is not None)
        layout = AxesLayout(basemap, ax) if ax else _create_layout(basemap, panel_count)
        _draw_leads(layout, forecast.isel(time=indices), observations, style)
    layout.add_arrow_key(style)
    add_forecast_annotations(layout, forecast, style)
    return layout.figure


def select_single_forecast(dataset: xr.Dataset) -> xr.Dataset:
    """Return the one forecast in `dataset`, with a `time` dimension and ascending axes."""
    forecast, *others = split_forecasts(dataset)
    if others:
        raise GeoDinoError(
            f"The archive has {len(others) + 1} start dates; choose one with `date`."
        )
    if not all(forecast.sizes.get(axis) for axis in ("time", "latitude", "longitude")):
        raise GeoDinoError(
            f"A map needs time, latitude and longitude; got sizes {dict(forecast.sizes)}."
        )
    is_ascending = forecast.indexes["latitude"].is_monotonic_increasing
    return forecast if is_ascending else forecast.sortby("latitude")


def format_lead_title(day: int) -> str:
    """Return the title of the panel of lead `day`."""
    return f"Day {day} forecast" if day else "Reconstruction"


def draw_flow(panel: Panel, flow: xr.Dataset, scale: ScalarMappable, title: str) -> None:
    """Draw one day's speed and direction on `scale`, in m/s, with its date and peak speed."""
    MapPainter(MapStyle(), scale, scale.get_clim()[1], None).draw_day(panel, flow, title)


def draw_comparison(
    layout: FigureLayout, flow: xr.Dataset, true_flow: xr.Dataset, title: str, style: MapStyle
) -> None:
    """Fill three panels with a forecast day, the truth and the error, where both have values."""
    error = compute_speed(flow - true_flow) / style.speed_unit
    flow, true_flow = flow.where(error.notnull()), true_flow.where(error.notnull())
    painter, error_scale = MapPainter.fit(true_flow, style), build_scale(error, "Reds")
    painter.draw_day(layout.panels[0], flow, title)
    painter.draw_day(layout.panels[1], true_flow, "Truth")
    mean_error = float(error.weighted(np.cos(np.radians(error.latitude))).mean())
    layout.panels[2].draw_field(error, error_scale)
    layout.panels[2].set_title("Error", f"MAE {mean_error:.3f} {style.units}")
    layout.add_colour_bars(
        {style.label: painter.scale, f"Vector error ({style.units})": error_scale}
    )


def add_forecast_annotations(layout: Layout, forecast: xr.Dataset, style: MapStyle) -> None:
    """Add what is the same at every lead: isobaths, markers and the caption."""
    for panel in layout.panels:
        panel.draw_overlays(style, has_legend=panel is layout.panels[0])
    start = format_date(pd.Timestamp(forecast[START].values), "%B %Y")
    detail = f"From observations up to {start}"
    if forecast.attrs.get("sample"):
        detail = f"From the bundled sample of {start}, not today's ocean"
    if forecast.attrs.get("density", 1) < 1:
        detail += f"; {forecast.attrs['density']:.0%} of the observations kept"
    if "member" in forecast.dims:
        detail += f"; {'mean of ' * (style.field != 'probability')}{forecast.member.size} members"
    subject = SUBJECTS[detect_variable_set(forecast).east]
    headline = f"Geo-DINO forecast of surface {subject}{format_region_suffix(forecast.attrs)}"
    layout.add_caption(headline, detail, forecast.attrs, style)


def _draw_leads(
    layout: Layout, forecast: xr.Dataset, observations: xr.Dataset | None, style: MapStyle
) -> None:
    painter, leads = MapPainter.fit(forecast, style), list_leads(forecast)
    for index, panel in enumerate(layout.panels[-len(leads) :]):
        painter.draw_day(panel, forecast.isel(time=index), format_lead_title(leads[index]))
    bars = {style.label: painter.scale}
    if observations is not None:
        used_count = forecast.attrs.get("observation_count")
        bars = draw_observations(layout.panels[0], observations, style, bars, used_count)
    layout.add_colour_bars(bars)


def _create_layout(basemap: Basemap, panel_count: int) -> FigureLayout:
    if basemap.aspect > MAX_ROW_ASPECT:
        return FigureLayout(basemap, panel_count, 1)
    if panel_count == PANEL_COUNT and basemap.aspect > MIN_GRID_ASPECT:
        return FigureLayout(basemap, 2, 2)
    return FigureLayout(basemap, 1, panel_count)
