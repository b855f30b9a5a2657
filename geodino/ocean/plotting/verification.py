"""The scores of `verify` as one figure: errors by lead, and a reliability diagram."""

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from geodino.ocean.evaluation.truth import select_example_lead
from geodino.ocean.plotting.figure_layout import HEADER, LEFT, WIDTH, add_caption
from geodino.ocean.plotting.sweep import style_chart
from geodino.runtime.figures import REFERENCE_LINE_STYLE, SERIES_COLOURS, NotebookFigure

ROW_INCHES, FOOTER_INCHES = 3.9, 0.9
CURVES = {
    "rmse": "RMSE ({units})",
    "brier_score": "Brier score",
    "separation_km": "Separation (km)",
}
MARKER_AREA_LIMITS = (15, 300)  # in points squared, for an empty bin and for one with every sample


def plot_verification(scores: xr.Dataset) -> Figure:
    """Draw the result of `verify`, with one row of charts for each kind of truth."""
    scores = scores if "truth" in scores.dims else scores.expand_dims("truth")
    height = HEADER + ROW_INCHES * scores.truth.size + FOOTER_INCHES
    figure = NotebookFigure(WIDTH, height)
    margins = {"top": 1 - (HEADER + 0.35) / height, "bottom": FOOTER_INCHES / height}
    rows = figure.add_gridspec(
        scores.truth.size, 1, left=(LEFT + 0.25) / WIDTH, right=0.985, hspace=0.35, **margins
    )
    for index, source in enumerate(scores.truth.values):
        row = scores.isel(truth=index)
        names = [
            name for name in (*CURVES, "observed_frequency") if name in row and row[name].count()
        ]
        cells = rows[index].subgridspec(1, max(len(names), 2), wspace=0.3)
        for column, name in enumerate(names):
            axes = figure.add_subplot(cells[column])
            if name in CURVES:
                _draw_by_lead(axes, row, name, source)
            else:
                draw_reliability(axes, row)
    detail = "Dotted: persistence"
    if "threshold" in scores.attrs and "brier_score" in scores:
        detail += f". Probabilities are of a speed above {scores.threshold:.3g} m/s"
    add_caption(figure, scores.attrs.get("title", "Verification"), detail, scores.attrs)
    return figure


def draw_reliability(axes: Axes, scores: xr.Dataset) -> None:
    """Draw observed frequency against forecast probability, at the lead nearest to day 7.

    Args:
        axes: The axes to draw on.
        scores: Scores on `lead` and `probability_bin`. A marker's area shows its `bin_fraction`.
    """
    lead = select_example_lead(scores.brier_score.dropna("lead").lead.values.tolist())
    bins = scores.sel(lead=lead).dropna("probability_bin", subset=["observed_frequency"])
    points = bins.forecast_probability, bins.observed_frequency
    low, high = MARKER_AREA_LIMITS
    axes.axline((0, 0), (1, 1), color="grey", linewidth=0.8)
    axes.plot(*points, color=SERIES_COLOURS[0])
    axes.scatter(*points, low + (high - low) * bins.bin_fraction, SERIES_COLOURS[0], clip_on=False)
    axes.set(xlabel="Forecast probability", ylabel="Observed frequency", xlim=(0, 1), ylim=(0, 1))
    style_chart(axes, f"Reliability on day {lead}")


def _draw_by_lead(axes: Axes, scores: xr.Dataset, name: str, source: str) -> None:
    scores = scores[[name, f"persistence_{name}"]].dropna("lead")
    axes.plot(scores.lead, scores[name], "o-", color=SERIES_COLOURS[0], markersize=3.5)
    axes.plot(scores.lead, scores[f"persistence_{name}"], marker=".", **REFERENCE_LINE_STYLE)
    label = CURVES[name].format(units="m" if source == "tracks" else "m/s")
    axes.set(xlabel="Lead (days)", ylabel=label, ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    style_chart(axes, f"Against {source}")
