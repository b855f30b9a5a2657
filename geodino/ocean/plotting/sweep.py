"""A sweep as one figure: error by density and by lead, spectra, and a case beside its truth."""

from collections.abc import Iterator
from itertools import cycle

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from geodino.geo.regions import get_grid_box
from geodino.ocean.evaluation.tables import describe_scored_dates
from geodino.ocean.evaluation.truth import EXAMPLE_DENSITY, EXAMPLE_LEAD
from geodino.ocean.plotting.figure_layout import (
    HEADER,
    LEFT,
    WIDTH,
    FigureLayout,
    add_caption,
    format_region_suffix,
)
from geodino.ocean.plotting.maps import draw_comparison, format_lead_title
from geodino.ocean.plotting.panel import Basemap
from geodino.ocean.plotting.style import MapStyle
from geodino.runtime.figures import (
    REFERENCE_LINE_STYLE,
    SERIES_COLOURS,
    TEXT_COLOUR,
    NotebookFigure,
)

CURVES_INCHES = 4.5
METHOD_LABELS = {
    "geodino": "Geo-DINO",
    "persistence": "Interpolation + persistence",
    "extrapolation": "Extrapolation",
    "qg": "Quasi-geostrophy",
    "unet": "U-Net",
    "paired": "DINO and U-Net mean",
    "geofno": "Geo-FNO",
    "oi": "Optimal interpolation",
}
SAMPLING_LINE_STYLES = {"random": "-", "fixed": "--", "tracks": "-."}


def plot_sweep(result: xr.Dataset) -> Figure:
    """Draw the result of `sweep`. Shaded bands are 95 % intervals, where there are any."""
    if "case_time" in result.coords:
        figure = _draw_example(result).figure
    else:
        figure = NotebookFigure(WIDTH, HEADER + CURVES_INCHES)
    one_density = result.sel(density=EXAMPLE_DENSITY, method="nearest")
    plots = [(_draw_by_density, result.isel(lead=-1)), (_draw_by_lead, one_density)]
    if "spectrum" in result:
        plots.append((_draw_spectra, one_density.sel(lead=EXAMPLE_LEAD, method="nearest")))
    height = figure.get_figheight()
    grid = {"left": (LEFT + 0.25) / WIDTH, "right": 0.985, "wspace": 0.27}
    grid |= {
        "top": 1 - (HEADER + 0.35) / height,
        "bottom": 1 - (HEADER + CURVES_INCHES - 1.35) / height,
    }
    row = figure.subplots(1, len(plots), gridspec_kw=grid)
    for axes, (draw, scores) in zip(row, plots, strict=True):
        draw(axes, scores)
    figure.legend(
        *row[0].get_legend_handles_labels(),
        loc="upper center",
        bbox_to_anchor=(0.5, grid["bottom"] - 0.5 / height),
        ncols=5,
        fontsize=9,
        frameon=False,
    )
    headline = f"Forecast skill with sparse observations{format_region_suffix(result.attrs)}"
    add_caption(figure, headline, describe_scored_dates(result), result.attrs)
    return figure


def _draw_by_density(axes: Axes, scores: xr.Dataset) -> None:
    _draw_score(axes, scores, "mse", "density")
    reference = float(scores.persistence_rmse.max()) ** 2
    persisted = "the full map" if scores.truth == "maps" else "lead 0, from every point"
    axes.axhline(reference, label=f"Persistence of {persisted}", **REFERENCE_LINE_STYLE)
    for sampling in scores.sampling.values if scores.sampling.size > 1 else []:
        axes.plot(
            [],
            [],
            color="grey",
            linestyle=SAMPLING_LINE_STYLES[sampling],
            label=f"Sampling: {sampling}",
        )
    units = "m²" if scores.truth == "tracks" else "m²/s²"
    axes.set(xlabel="Density of observations", ylabel=f"MSE ({units})", xlim=(0, 1.05))
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    style_chart(axes, f"Day {int(scores.lead)} error")


def _draw_by_lead(axes: Axes, scores: xr.Dataset) -> None:
    _draw_score(axes, scores.sel(lead=slice(1, None)), "rmse_ratio", "lead")
    axes.axhline(1, **REFERENCE_LINE_STYLE)
    axes.set(xlabel="Lead (days)", ylabel="RMSE over that of persistence")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    style_chart(axes, f"By lead, at density {float(scores.density):g}")


def _draw_spectra(axes: Axes, scores: xr.Dataset) -> None:
    for line, style in _iterate_lines(scores):
        axes.loglog(line.wavelength_km, line.spectrum, **style)
    [truth] = axes.loglog(line.wavelength_km, line.true_spectrum, color=TEXT_COLOUR, label="Truth")
    axes.legend(handles=[truth], frameon=False)
    axes.set(xlabel="Wavelength (km)", ylabel="Kinetic energy (m²/s² per cycle/km)")
    ticks = [km for km in (20, 50, 100, 200, 500) if km >= scores.wavelength_km.min()]
    axes.set_xticks(ticks, map(str, ticks))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.invert_xaxis()
    style_chart(axes, f"Day {int(scores.lead)} spectrum, at density {float(scores.density):g}")


def _draw_score(axes: Axes, scores: xr.Dataset, name: str, dimension: str) -> None:
    for line, style in _iterate_lines(scores):
        axes.plot(line[dimension], line[name], marker="o", markersize=3.5, **style)
        low, high = line[f"{name}_low"], line[f"{name}_high"]
        axes.fill_between(line[dimension], low, high, color=style["color"], alpha=0.15, linewidth=0)


def _iterate_lines(scores: xr.Dataset) -> Iterator[tuple[xr.Dataset, dict]]:
    """Yield each line's scores and style: a colour for each method, dashes for each sampling."""
    for method, colour in zip(scores.forecaster.values, cycle(SERIES_COLOURS)):
        for index, sampling in enumerate(scores.sampling.values):
            style = {"color": colour, "linestyle": SAMPLING_LINE_STYLES[sampling]}
            if index == 0:
                style["label"] = METHOD_LABELS.get(method, method)
            yield scores.sel(forecaster=method, sampling=sampling), style


def style_chart(axes: Axes, title: str) -> None:
    """Give a chart its title, a grid and an open frame."""
    axes.set_title(title, loc="left", fontsize=12, fontweight="bold")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def _draw_example(result: xr.Dataset) -> FigureLayout:
    flow, true_flow = (_extract_example(result, f"case_{role}_") for role in ("forecast", "truth"))
    labels = next(iter(flow.values())).attrs
    layout = FigureLayout(Basemap(get_grid_box(flow)), 1, 3, extra_inches=CURVES_INCHES)
    draw_comparison(layout, flow, true_flow, format_lead_title(labels["lead"]), MapStyle())
    layout.add_arrow_key(MapStyle())
    name = METHOD_LABELS.get(labels["forecaster"], labels["forecaster"])
    case = f"One case: {name}, at density {labels['density']:g}"
    above_maps = 1 - (HEADER + CURVES_INCHES) / layout.figure.get_figheight()
    layout.figure.text(LEFT / WIDTH, above_maps, case, fontsize=11.5, color=TEXT_COLOUR)
    return layout


def _extract_example(result: xr.Dataset, prefix: str) -> xr.Dataset:
    names = {
        name: name.removeprefix(prefix) for name in map(str, result) if name.startswith(prefix)
    }
    return result[list(names)].rename(names | {"case_time": "time"})
