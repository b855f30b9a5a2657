"""`geodino download`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from geodino.cli import options


def download(
    output: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="The directory: one NetCDF file a day. For mdt, a .nc file or nothing will do.",
        ),
    ] = None,
    region: options.Region = None,
    bbox: options.Bbox = None,
    start: Annotated[
        str | None,
        Option(metavar="YYYY-MM-DD", help="The first day.", show_default="14 days in all"),
    ] = None,
    end: Annotated[
        str | None, Option(metavar="YYYY-MM-DD", help="The last day.", show_default="the newest")
    ] = None,
    product: Annotated[
        str,
        Option(
            metavar="NAME",
            help="maps, maps-europe, maps-swot, tracks, one satellite as in tracks-s3a, "
            "maps+tracks, mdt (a mean dynamic topography), or a dataset ID.",
        ),
    ] = "maps",
    margin: Annotated[float, Option(help="Degrees to add on every side of the box.")] = 0,
    deadline_minutes: Annotated[float, Option(help="The timeout of the whole download.")] = 120,
) -> None:
    """Download sea level maps, altimeter tracks or a mean surface from Copernicus Marine.

    Run it again to resume, or to get what is new or was re-issued. It needs a login: run
    `copernicusmarine login` once.

    Example: geodino download --region kuroshio --start 2026-01-01 --end 2026-01-31 --output maps
    """
    from geodino.ingest import copernicus

    paths = copernicus.download_product(
        region,
        bbox,
        output=output,
        start=start,
        end=end,
        product=product,
        margin=margin,
        deadline_minutes=deadline_minutes,
    )
    echo(f"Up to date in {output or paths[0]}: {len(paths)} file{'s' * (len(paths) != 1)}.")
