"""`geodino site`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from geodino.cli import options
from geodino.cli.product_output import (
    ForecastFile,
    Position,
    check_outputs,
    format_cells,
    print_heading,
    print_table,
    write_outputs,
)
from geodino.runtime.formats import SITE


def site(
    forecast: ForecastFile,
    position: Position,
    threshold: Annotated[
        str | None,
        Option(metavar="SPEED", help="As in 1.5kn, 0.8m/s or 80cm/s. The table takes its unit."),
    ] = None,
    output: Annotated[
        list[Path] | None, Option(metavar="FILE...", help="A .csv table, a .png chart, or both.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Show the current at one position, and the chance that it exceeds a speed.

    Example: geodino site forecast.nc --at 34.5 145 --threshold 1.5kn --output site.png
    """
    from geodino.ocean.inference.io import open_forecast
    from geodino.ocean.products.quantities import SPEED_UNITS, format_position, split_speed
    from geodino.ocean.products.site import extract_site, write_site

    check_outputs(output or [], SITE, [".csv"], [forecast], overwrite)
    number, unit = (None, None) if threshold is None else split_speed(threshold)
    unit = unit or "m/s"
    series = extract_site(open_forecast(forecast), *position, threshold)
    current, uncertainty = series.attrs["current"].capitalize(), series.attrs["uncertainty"]
    print_heading(
        f"{current} current at {format_position(*position)}, without tides; "
        f"uncertainty: {uncertainty}.",
        series.attrs,
    )
    speeds = series.speed_quantiles.values[[0, -1]] / SPEED_UNITS[unit]
    columns = {
        "Day (UTC)": format_cells("{:%Y-%m-%d}", series.indexes["time"]),
        f"Speed ({unit})": format_cells("{:.2f}", series.speed.values / SPEED_UNITS[unit]),
        "5-95%": format_cells("{:.2f}-{:.2f}", *speeds),
        "Towards (true)": format_cells("{:03.0f}°", series.direction.values),
    }
    if threshold is not None:
        columns[f"Above {number:g} {unit}"] = format_cells(
            "{:.0%}", series.exceedance_probability.values
        )
        columns["By then"] = format_cells("{:.0%}", series.cumulative_exceedance_probability.values)
    print_table(columns)
    if threshold is not None:
        echo(f"Above {number:g} {unit} on any day: {series.any_day_probability.item():.0%}")
    write_outputs(
        output or [],
        lambda path: write_site(series, path, overwrite=overwrite),
        lambda figures: figures.plot_site(series, unit),
        overwrite,
    )
