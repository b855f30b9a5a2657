"""`geodino export`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from geodino.cli import options
from geodino.cli.product_output import ForecastFile
from geodino.runtime.formats import EXPORT


def export(
    forecast: ForecastFile,
    output: Annotated[
        Path, Option(metavar="FILE", help="GRIB2 (.grb2), GeoTIFF (.tif) or a table (.csv).")
    ],
    member: Annotated[
        int | None, Option(help="One ensemble member, from 0.", show_default="the mean")
    ] = None,
    threshold: Annotated[
        str | None,
        Option(metavar="SPEED", help="Add the probability of a faster current, as in 1.5kn."),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a forecast for a chart plotter, a GIS or a spreadsheet.

    Example: geodino export forecast.nc --output currents.grb2
    """
    from geodino.ocean.inference.io import open_forecast
    from geodino.ocean.products.export import export_forecast
    from geodino.runtime.outputs import check_output

    check_output(output, EXPORT, inputs=[forecast], overwrite=overwrite)
    maps = open_forecast(forecast)
    export_forecast(maps, output, member=member, threshold=threshold, overwrite=overwrite)
    echo(f"Wrote {output}")
