"""What `geodino forecast`, `plot` and `verify` do for FDS fires and simulated flows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import xarray as xr
from typer import Option, echo

from geodino.errors import GeoDinoError
from geodino.runtime import formats
from geodino.runtime.outputs import check_output, identify_file, write_output
from geodino.runtime.paths import expand_paths

_PANEL = "Fires and turbulence"
Steps = Annotated[
    int | None,
    Option(help="The frames to forecast.", show_default="--days", rich_help_panel=_PANEL),
]
StartTime = Annotated[
    float | None,
    Option(help="The time to start from.", show_default="the last frame's", rich_help_panel=_PANEL),
]
Plane = Annotated[
    str | None, Option(metavar="y=2", help="One of an FDS case's planes.", rich_help_panel=_PANEL)
]


def is_field_model(model: Path | None) -> bool:
    return model is not None and identify_file(model.expanduser()) == formats.FIELD_WEIGHTS


def is_field_forecast(path: Path) -> bool:
    from geodino.runtime.datasets import open_dataset

    with open_dataset(path) as dataset:
        return formats.identify_format(dataset.attrs) == formats.FIELD_FORECAST


def check_unused_options(**values: object) -> None:
    """Refuse the ocean's options, given by their parameter names, for fields."""
    if names := [f"--{name}" for name, value in values.items() if value]:
        raise GeoDinoError(f"{', '.join(names)} cannot be used with fields; leave that out.")


def run_forecast(
    inputs: Sequence[Path] | None,
    model: Path | None,
    *,
    steps: int,
    start_time: float | None,
    plane: str | None,
    density: float,
    sampling: str,
    seed: int,
    device: str,
    output: Path | None,
    plot: bool,
    overwrite: bool,
) -> None:
    """Forecast one case, and write it with its figure. The arguments are the command's options."""
    from geodino.fields.forecast import forecast_fields, select_until
    from geodino.runtime.datasets import check_dataset_suffix, write_dataset

    if not (inputs and model):
        raise GeoDinoError(
            "A forecast of fields needs --input, an FDS case or a simulation, and --model, "
            "weights from `geodino train`."
        )
    path, case = _open_case(inputs, plane)
    case = case if start_time is None else select_until(case, start_time)
    start = float((case.time if "time" in case.dims else case.device_time).max())
    name = "_".join(filter(None, [path.resolve().stem, case.attrs.get("plane"), f"t{start:g}"]))
    output = output or Path(f"geodino_{name.replace(' ', '_')}.nc")
    check_dataset_suffix(output)
    outputs = {output: formats.FIELD_FORECAST}
    outputs |= {output.with_suffix(".png"): formats.FIGURE} if plot else {}
    sources = [model, *case.encoding["input_paths"]]
    for each, file_format in outputs.items():
        check_output(each, file_format, inputs=sources, overwrite=overwrite)

    forecast = forecast_fields(case, model, steps, density, sampling, seed, device)
    write_dataset(forecast, output, formats.FIELD_FORECAST, overwrite=overwrite)
    if plot:
        from geodino.fields.plotting import plot_fields
        from geodino.runtime.figures import save_figure

        save_figure(plot_fields(forecast), output.with_suffix(".png"), overwrite)
    echo(f"Fields  {', '.join(map(str, forecast))}")
    echo(f"Time    {start:g} to {float(forecast.time[-1]):g}, in {steps} steps")
    echo(f"Files   {', '.join(map(str, outputs))}")


def run_plot(
    path: Path,
    against: Sequence[Path] | None,
    step: int | None,
    animate: bool,
    output: Path | None,
    overwrite: bool,
) -> None:
    """Draw the forecast at `path`: alone, beside the case `against`, or as an animation."""
    from geodino import open_forecast
    from geodino.fields.plotting import animate_fields, plot_fields
    from geodino.runtime.figures import save_figure

    if animate and (against or step is not None):
        raise GeoDinoError(
            "An animation shows every step, with no truth; drop --step and --against."
        )
    suffix = ("_truth" if against else "_map") + ("" if step is None else f"_step{step}")
    output = output or path.with_name(path.stem + (".gif" if animate else f"{suffix}.png"))
    forecast = open_forecast(path)
    if animate:
        animate_fields(forecast, output, overwrite)
    else:
        truth = _open_case(against, forecast.attrs.get("plane"))[1] if against else None
        save_figure(plot_fields(forecast, truth, step), output, overwrite)
    echo(f"Wrote {output}")


def run_verify(path: Path, against: Sequence[Path], output: Path | None, overwrite: bool) -> None:
    """Print the scores of the forecast at `path`, and write them to the CSV `output`."""
    from geodino import open_forecast
    from geodino.fields.verification import verify_fields

    if output and output.suffix.lower() != ".csv":
        raise GeoDinoError(f"Cannot write a table to {output}; end its name in .csv.")
    forecast = open_forecast(path)
    truth = _open_case(against, forecast.attrs.get("plane"))[1]
    scores = verify_fields(forecast, truth)
    table = scores.to_dataframe(["variable", "step"])[["forecast_period", *scores]].reset_index()
    echo(table.to_string(index=False, float_format="{:.4g}".format, na_rep="-"))
    if output:
        file_format, inputs = formats.FIELD_VERIFICATION, truth.encoding["input_paths"]
        with write_output(output, file_format, inputs=inputs, overwrite=overwrite) as staged:
            table.to_csv(staged, index=False, float_format="%.6g")
        echo(f"Wrote {output}")


def _open_case(inputs: Sequence[Path], plane: str | None) -> tuple[Path, xr.Dataset]:
    from geodino.fields.fds import open_fds

    path, *others = expand_paths(inputs)
    if others:
        raise GeoDinoError(
            f"{len(others) + 1} inputs were given; give one case, or one directory of runs."
        )
    # A case that was saved as NetCDF still names its plane, but has no other to select.
    is_netcdf = path.suffix.lower() == ".nc" or (
        any(path.glob("*.nc")) and not any(path.glob("*.smv"))
    )
    return path, open_fds(path, None if is_netcdf else plane)
