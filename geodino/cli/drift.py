"""`geodino drift`."""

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
from geodino.runtime.formats import DRIFT
from geodino.runtime.paths import expand_paths


def drift(
    forecast: ForecastFile,
    position: Position,
    time: Annotated[
        str | None,
        Option(
            metavar="TIME",
            help="When the object is there: in UTC, or with an offset, as 2026-03-02T15:00+09:00.",
            show_default="the forecast's start, or its end with --backward",
        ),
    ] = None,
    days: Annotated[
        float | None, Option(help="How long it drifts.", show_default="as long as the forecast")
    ] = None,
    wind: Annotated[
        list[Path] | None, Option(metavar="FILE...", help="The 10 m wind, as NetCDF, Zarr or GRIB.")
    ] = None,
    windage: Annotated[
        float | None,
        Option(help="The fraction of the wind that moves it.", show_default="0.03 with --wind"),
    ] = None,
    backward: Annotated[bool, Option("--backward", help="Find where it came from.")] = False,
    output: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE...", help="Trajectories (.nc), with areas (.geojson), or a map (.png)."
        ),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Show where a floating object will be, or where it came from.

    Example: geodino drift forecast.nc --at 34.5 145 --days 5 --output drift.png drift.geojson
    """
    from geodino.ocean.inference.io import open_forecast
    from geodino.ocean.products.areas import PROBABILITIES, SUFFIXES, summarise_drift, write_drift
    from geodino.ocean.products.drift import simulate_drift
    from geodino.ocean.products.quantities import format_position

    check_outputs(
        output or [], DRIFT, SUFFIXES, [forecast, *(expand_paths(wind) if wind else [])], overwrite
    )
    maps = open_forecast(forecast)
    result = simulate_drift(
        maps, *position, days=days, time=time, wind=wind or None, windage=windage, backward=backward
    )
    print_heading(
        f"{'Backward drift' if backward else 'Drift'} from {format_position(*position)} at "
        f"{result.indexes['time'][0]:%Y-%m-%d %H:%M} UTC; "
        f"uncertainty: {result.attrs['uncertainty']} and unresolved motion.",
        result.attrs,
    )
    table = summarise_drift(result)
    positions = table[["latitude", "longitude"]].dropna().itertuples(index=True)
    labels = {index: format_position(*known) for index, *known in positions}
    print_table(
        {
            "Time (UTC)": format_cells("{:%Y-%m-%d %H:%M}", table.index),
            "Position": [labels.get(index, "-") for index in table.index],
            **{f"{p:.0%} area (km²)": format_cells("{:,.0f}", table[p]) for p in PROBABILITIES},
            "Stranded": format_cells("{:.0%}", table.stranded),
            "Beyond the data": format_cells("{:.0%}", table.outside),
        }
    )
    echo(result.attrs["comment"])
    write_outputs(
        output or [],
        lambda path: write_drift(result, path, overwrite=overwrite),
        lambda figures: figures.plot_drift(result, maps),
        overwrite,
    )
