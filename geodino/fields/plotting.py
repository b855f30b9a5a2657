"""Figures of field forecasts."""

import io
from pathlib import Path
from typing import Any

import cmocean
import numpy as np
import xarray as xr
from matplotlib.figure import Figure, SubFigure
from PIL import Image

from geodino.errors import GeoDinoError
from geodino.fields.verification import align_truth, select_forecast_fields
from geodino.runtime.figures import NotebookFigure
from geodino.runtime.formats import FIGURE
from geodino.runtime.outputs import write_output

_COLOUR_PERCENTILES = (0.3, 99.7)
_SIGNED_RATIO = 3  # a field is signed if its maximum is within this factor of minus its minimum
_STEP_COUNT = 4
_WIDE_ASPECT = 0.5  # height over width, below which the steps are stacked vertically
_ASPECT_LIMITS = (1 / 7, 2.0)  # more elongated domains are stretched
_FIGURE_INCHES, _MAX_PANEL_INCHES, _MAX_WIDE_PANEL_INCHES = 12.0, 4.0, 8.0
_TITLE_INCHES, _MARGIN_INCHES = 0.4, 1.2
_MAX_ANIMATION_FRAMES = 100
_FRAME_MILLISECONDS = 200
_ANIMATION_DPI = 80


def choose_colour_scale(values: np.ndarray) -> dict[str, Any]:
    """Return matplotlib's `cmap`, `vmin` and `vmax`: diverging for a signed field."""
    low, high = np.nanpercentile(values, _COLOUR_PERCENTILES)
    if -low > high / _SIGNED_RATIO:
        return {"cmap": cmocean.cm.balance, "vmin": -max(-low, high), "vmax": max(-low, high)}
    return {"cmap": cmocean.cm.thermal, "vmin": low, "vmax": high}


def plot_fields(
    forecast: xr.Dataset,
    truth: xr.Dataset | None = None,
    step: int | None = None,
    day: int | None = None,
) -> Figure:
    """Draw each variable of a forecast's first trajectory.

    Args:
        forecast: From `Dataset.geodino.forecast` or `open_forecast`.
        truth: The simulation, which is drawn beside the forecast, with the error.
        step: Draw this step alone; 0 is the start. By default, four from the first to the last.
        day: The default of `step`, as `days` is of a forecast's `steps`.

    Returns:
        The figure. Each variable has one colour scale for all steps.
    """
    fields = select_forecast_fields(forecast).isel(trajectory=0)
    step = day if step is None else step
    panels, available = {"Forecast": fields}, fields.step.values
    if truth is not None:
        actual = align_truth(forecast, truth).isel(trajectory=0)
        panels |= {"Truth": actual, "Error": fields - actual}
        is_covered = actual.to_dataarray().notnull().any(["variable", *set(fields.dims) - {"time"}])
        available = available[is_covered.values]
    if step is not None and step not in available:
        raise GeoDinoError(f"There is no step {step}; choose {available[0]} to {available[-1]}.")
    spaced = np.unique(
        available[np.linspace(0, len(available) - 1, _STEP_COUNT).round().astype(int)]
    )
    steps = list(spaced) if step is None else [step]

    _, y_dim, x_dim = next(iter(fields.values())).dims
    aspect = np.clip(np.ptp(fields[y_dim].values) / np.ptp(fields[x_dim].values), *_ASPECT_LIMITS)
    is_wide = aspect < _WIDE_ASPECT
    row_count, column_count = (len(steps), len(panels))[:: 1 if is_wide else -1]
    width = min(
        _FIGURE_INCHES / column_count, _MAX_WIDE_PANEL_INCHES if is_wide else _MAX_PANEL_INCHES
    )
    height = (width * aspect + _TITLE_INCHES) * row_count + _TITLE_INCHES
    figure = NotebookFigure(
        width * column_count + _MARGIN_INCHES * len(panels) ** 0.5,
        height * len(fields) + _TITLE_INCHES,
    )
    figure.set_layout_engine("constrained")
    title = f"Forecast from time {_format_time(fields, float(fields.forecast_reference_time))}"
    run_count = forecast.sizes.get("trajectory", 1)
    figure.suptitle(title + f", first of {run_count} trajectories" * (run_count > 1))
    for subfigure, name in zip(
        figure.subfigures(len(fields), squeeze=False).flat, fields, strict=True
    ):
        grid = subfigure.subplots(row_count, column_count, squeeze=False, sharex=True, sharey=True)
        variable = {kind: dataset[name].swap_dims(time="step") for kind, dataset in panels.items()}
        _draw_variable(subfigure, grid.T if is_wide else grid, variable, steps, aspect)
    return figure


def animate_fields(forecast: xr.Dataset, path: str | Path, overwrite: bool = False) -> None:
    """Write a GIF of up to 100 evenly spaced steps of `forecast` to `path`, by the output rule."""
    if Path(path).suffix.lower() != ".gif":
        raise GeoDinoError(f"Cannot write an animation to {path}; end its name in .gif.")
    steps, images = select_forecast_fields(forecast).step.values, []
    with write_output(path, FIGURE, overwrite=overwrite) as staged:
        for step in steps[:: -(-len(steps) // _MAX_ANIMATION_FRAMES)]:
            plot_fields(forecast, step=step).savefig(buffer := io.BytesIO(), dpi=_ANIMATION_DPI)
            images.append(Image.open(buffer))
        images[0].save(
            staged,
            save_all=True,
            append_images=images[1:],
            duration=_FRAME_MILLISECONDS,
            loop=0,
            comment=FIGURE.marker,
        )


def _draw_variable(
    figure: SubFigure,
    grid: np.ndarray,
    panels: dict[str, xr.DataArray],
    steps: list[int],
    aspect: float,
) -> None:
    """Draw on `grid`, whose axes are indexed (kind of panel, step)."""
    forecast = panels["Forecast"]
    _, y, x = (forecast[dim] for dim in forecast.dims)
    meshes = {}
    for row, (kind, field) in zip(grid, panels.items(), strict=True):
        values = field.values if kind == "Error" else panels.get("Truth", forecast).values
        scale = choose_colour_scale(np.append(values, -values) if kind == "Error" else values)
        for axes, step in zip(row, steps, strict=True):
            frame = field.sel(step=step)
            meshes[kind] = axes.pcolormesh(x, y, frame, rasterized=True, **scale)
            period = _format_time(forecast, float(frame.forecast_period))
            axes.set_title(f"{kind}, step {step} (+{period})", fontsize="medium")
            axes.set(xlabel=_format_label(x), ylabel=_format_label(y), box_aspect=aspect)
            axes.label_outer()
    label = _format_label(forecast)
    figure.colorbar(meshes["Forecast"], ax=grid[:2].ravel(), label=label, extend="both")
    if "Error" in meshes:
        figure.colorbar(meshes["Error"], ax=grid[2], label="forecast − truth", extend="both")


def _format_label(variable: xr.DataArray) -> str:
    units = variable.attrs.get("units", "")
    label = str(variable.name) + (f" ({units})" if units not in ("", "1") else "")
    return label.replace("$", r"\$")  # not mathtext


def _format_time(fields: xr.Dataset | xr.DataArray, value: float) -> str:
    return f"{value:.4g} {fields.time.attrs.get('units', '')}".strip()
