"""The paper's figures 3 to 5, from a benchmark's runs by model."""

import math
from collections.abc import Iterator, Mapping
from itertools import cycle, product
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from geodino.fields.plotting import choose_colour_scale
from geodino.runtime.figures import REFERENCE_LINE_STYLE, SERIES_COLOURS

CORRELATION_THRESHOLD = 0.9
_MAX_PLOTTED_ERROR = 10
Runs = Mapping[str, xr.Dataset]


def plot_last_frames(runs: Runs) -> Figure:
    """Draw one case's last frame for the truth and each model, on the truth's colour scale."""
    first = next(iter(runs.values()))
    panels = {"truth": first.true_field} | {label: run.field for label, run in runs.items()}
    variables, height, width = first.field.shape
    column_count = 1 if width > 2 * height else min(len(panels), 4)
    row_count = math.ceil(len(panels) / column_count)
    inches = min(6.5, 11 / column_count / variables)
    size = (
        inches * column_count * variables + 0.5,
        (inches * height / width + 0.3) * row_count + 1.2,
    )
    figure = _create_figure(first, size, f"step {first.step.size}")
    subfigures = figure.subfigures(1, variables, squeeze=False)[0]
    for subfigure, variable in zip(subfigures, first["variable"].values, strict=True):
        colours = choose_colour_scale(first.true_field.sel(variable=variable).values)
        grid = subfigure.subplots(row_count, column_count, squeeze=False)
        for axes in grid.flat:
            axes.set_axis_off()
        for axes, (label, field) in zip(grid.flat, panels.items(), strict=False):
            values = field.sel(variable=variable).values
            image = axes.imshow(values, origin="lower", **colours)
            axes.set_title(label + ("" if np.isfinite(values).all() else " (diverged)"), fontsize=9)
        subfigure.colorbar(image, ax=grid, label=variable, location="bottom", aspect=50, shrink=0.7)
    return figure


def plot_correlation(runs: Runs) -> Figure:
    """Draw the correlation and the error against the step."""
    first = next(iter(runs.values()))
    figure = _create_figure(first, (12, 4.8), "mean over the cases")
    left, right = figure.subplots(1, 2)
    for run, style in _assign_styles(runs):
        left.plot(run.step, run.correlation[-1], **style)
        right.semilogy(
            run.step, run.relative_l2[-1].clip(max=_MAX_PLOTTED_ERROR), **style | {"label": None}
        )
    left.axhline(CORRELATION_THRESHOLD, **REFERENCE_LINE_STYLE)
    left.set(xlabel="Step", ylabel="Correlation with the truth")
    right.set(xlabel="Step", ylabel="Relative L2 error")
    return _add_legend(figure)


def plot_spectra(runs: Runs) -> Figure:
    """Draw the enstrophy spectra at the last step, and over the long rollout if there is one."""
    first = next(iter(runs.values()))
    titles = {"spectrum": f"Step {first.step.size}", "mean_spectrum": "Mean of the long rollout"}
    names = [name for name in titles if name in first]
    figure = _create_figure(first, (2 + 5 * len(names), 4.8), "enstrophy spectra")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        truth = first[f"true_{name}"]
        axes.set(title=titles[name], xlabel="Wavenumber", ylabel="Enstrophy")
        axes.set(xscale="log", yscale="log", ylim=(truth.min() / 100, truth.max() * 100))
        for run, style in _assign_styles(runs):
            axes.plot(run.wavenumber, run[name], **style)
        axes.plot(first.wavenumber, truth, label="truth", **REFERENCE_LINE_STYLE)
    return _add_legend(figure)


def _create_figure(run: xr.Dataset, size: tuple[float, float], subject: str) -> Figure:
    figure = Figure(figsize=size, dpi=110, layout="constrained")
    figure.suptitle(f"{run.benchmark}, {run.split.values[-1]}: {subject}")
    return figure


def _assign_styles(runs: Runs) -> Iterator[tuple[xr.Dataset, dict[str, Any]]]:
    styles = cycle(product(("-", "--", "-."), SERIES_COLOURS))
    for (label, run), (dashes, colour) in zip(runs.items(), styles, strict=False):
        yield run, {"label": label, "color": colour, "linestyle": dashes}


def _add_legend(figure: Figure) -> Figure:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside right center", frameon=False)
    return figure
