"""`geodino route`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from geodino.cli import options
from geodino.cli.product_output import (
    ForecastFile,
    check_outputs,
    format_cells,
    print_heading,
    print_table,
    write_outputs,
)
from geodino.runtime.formats import ROUTE


def route(
    forecast: ForecastFile,
    waypoints: Annotated[
        Path, Option(metavar="FILE", help="GPX, or CSV with latitude, longitude and name columns.")
    ],
    speed: Annotated[
        str, Option(metavar="14kn", help="Through the water, with its unit.")
    ] = "14kn",
    depart: Annotated[
        str | None,
        Option(
            metavar="TIME",
            help="In UTC, or with an offset: 2026-03-02T15:00+09:00.",
            show_default="the forecast's start",
        ),
    ] = None,
    output: Annotated[
        list[Path] | None, Option(metavar="FILE...", help="A .csv table, a .png map, or both.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Show the set and drift along a route, and the time gained or lost.

    Example: geodino route forecast.nc --waypoints route.gpx --speed 14kn --output route.png
    """
    from geodino.ocean.inference.io import open_forecast
    from geodino.ocean.products.quantities import KNOT, NAUTICAL_MILE, format_position
    from geodino.ocean.products.route import extract_route, write_route

    check_outputs(output or [], ROUTE, [".csv"], [forecast, waypoints], overwrite)
    maps = open_forecast(forecast)
    passage = extract_route(maps, waypoints, speed=speed, depart=depart)
    print_heading(
        f"{passage.distance_km.values[-1] * 1000 / NAUTICAL_MILE:.0f} nm at "
        f"{passage.attrs['speed'] / KNOT:.3g} kn through the {passage.attrs['current']} current, "
        f"without tides or wind; uncertainty: {passage.attrs['uncertainty']}.",
        passage.attrs,
    )
    shown = passage.isel(point=passage.waypoint.values != "")
    print_table(
        {
            "Waypoint": shown.waypoint.values,
            "Position": map(format_position, shown.latitude.values, shown.longitude.values),
            "Time (UTC)": format_cells("{:%Y-%m-%d %H:%M}", shown.time.to_series().dt.round("min")),
            "Set (true)": format_cells("{:03.0f}°", shown["set"].values),
            "Drift (kn)": format_cells("{:.1f}", shown.drift.values / KNOT),
            "Along (kn)": format_cells("{:+z.1f}", shown.along_track_current.values / KNOT),
            "Gained (h)": format_cells("{:+z.1f}", shown.time_gained_hours.values),
        }
    )
    gained = passage.time_gained_hours.values[-1]
    low, high = passage.time_gained_hours_quantiles.values[[0, -1], -1]
    echo(
        f"Time gained against still water: {gained:+z.1f} h (5-95%: {low:+z.1f} to {high:+z.1f} h)"
    )
    if gap_fraction := float(passage.drift.isnull().mean()):
        echo(f"{gap_fraction:.1%} of the route has no forecast, and counts as still water.")
    write_outputs(
        output or [],
        lambda path: write_route(passage, path, overwrite=overwrite),
        lambda figures: figures.plot_route(passage, maps),
        overwrite,
    )
