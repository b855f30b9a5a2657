"""`geodino eddies`."""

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
from geodino.errors import GeoDinoError
from geodino.runtime.formats import EDDIES

SHOWN_TRACK_COUNT = 10


def eddies(
    forecast: ForecastFile,
    min_amplitude: Annotated[
        float, Option(help="The least height between an eddy's centre and outline, in m.")
    ] = 0.02,
    front: Annotated[
        str | None,
        Option(
            metavar="METRES|auto", help="Also trace this height contour; auto follows the main jet."
        ),
    ] = None,
    output: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE...",
            help="Outlines and tracks (.geojson), centres (.csv) or a map (.png).",
        ),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find and track the eddies of a forecast, and trace a front.

    Example: geodino eddies forecast.nc --front auto --output eddies.geojson
    """
    from geodino.ocean.inference.io import open_forecast
    from geodino.ocean.products.eddies import detect_eddies
    from geodino.ocean.products.eddies_io import SUFFIXES, build_front_features, write_eddies
    from geodino.ocean.products.height import choose_front_level, compute_height, trace_front
    from geodino.ocean.products.quantities import format_position

    check_outputs(output or [], EDDIES, SUFFIXES, [forecast], overwrite)
    if front is not None and all(path.suffix.lower() == ".csv" for path in output or []):
        raise GeoDinoError("--front draws a line; give --output a .geojson or .png file for it.")
    maps = open_forecast(forecast)
    height = compute_height(maps)
    fronts, features = [], []
    if front is not None:
        try:
            level = choose_front_level(height) if front == "auto" else float(front)
        except ValueError as error:
            raise GeoDinoError(
                f"Cannot use --front {front}; give a height in m, or auto."
            ) from error
        fronts = trace_front(height, level)
        features = build_front_features(height.time.values, fronts, level)
    detections = detect_eddies(maps, min_amplitude, height)

    rows = detections.drop_dims("vertex").to_dataframe()
    tracks = rows.groupby("track").first().assign(days=rows.groupby("track").size())
    cyclonic_count = (tracks.polarity == "cyclonic").sum()
    print_heading(
        f"{len(tracks)} eddies over {height.time.size} days: {cyclonic_count} cyclonic and "
        f"{len(tracks) - cyclonic_count} anticyclonic.",
        detections.attrs,
    )
    if len(tracks):
        shown = tracks.nlargest(SHOWN_TRACK_COUNT, "amplitude")
        echo("The strongest, on their first day:")
        print_table(
            {
                "Track": map(str, shown.index),
                "Polarity": shown.polarity,
                "First day": format_cells("{:%Y-%m-%d}", shown.time),
                "Days": map(str, shown.days),
                "Centre": map(format_position, shown.latitude, shown.longitude),
                "Amplitude (m)": format_cells("{:.2f}", shown.amplitude),
                "Radius (km)": format_cells("{:.0f}", shown.radius_km),
            }
        )
    if fronts:
        echo(f"Front: the {level:g} m contour.")
    write_outputs(
        output or [],
        lambda path: write_eddies(detections, path, fronts=features, overwrite=overwrite),
        lambda figures: figures.plot_eddies(detections, maps, fronts[-1] if fronts else None),
        overwrite,
    )
