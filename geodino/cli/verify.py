"""`geodino verify`."""

from pathlib import Path
from typing import Annotated

import xarray as xr
from typer import Argument, Option, echo

from geodino.cli import fields, options
from geodino.errors import GeoDinoError
from geodino.ocean import evaluation
from geodino.runtime.formats import VERIFICATION

ForecastFile = Annotated[Path, Argument(metavar="FORECAST", help="A file from `geodino forecast`.")]

Threshold = Annotated[
    str, Option(metavar="SPEED", help="The speed to exceed: in m/s, or with a unit as in 1.5kn.")
]
DEFAULT_THRESHOLD = str(evaluation.DEFAULT_THRESHOLD)

ERROR_COLUMNS = [
    "samples",
    "coverage",
    "rmse",
    "persistence_rmse",
    "rmse_ratio",
    "mae",
    "direction_error",
]
PROBABILITY_COLUMNS = [
    "within_std",
    "crps",
    "spread_error_ratio",
    "brier_score",
    "persistence_brier_score",
]
TRAJECTORY_COLUMNS = [
    "trajectory_count",
    "separation_km",
    "persistence_separation_km",
    "separation_ratio",
]


def verify(
    forecast: ForecastFile,
    against: Annotated[
        list[Path],
        Option(
            metavar="FILE...", help="Later maps, tracks or drifters; best with the start's map."
        ),
    ],
    variables: options.Variables = None,
    mdt: options.Mdt = None,
    date: Annotated[
        str | None, Option(metavar="YYYY-MM-DD", help="The day of a truth that has no time.")
    ] = None,
    threshold: Threshold = DEFAULT_THRESHOLD,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Write every score here too: .csv or .nc.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Score a saved forecast against later observations, beside persistence.

    Example: geodino verify forecast.nc --against maps/*.nc --output scores.csv
    """
    from geodino.ingest.files import expand_input_paths
    from geodino.ocean.evaluation.tables import write_scores
    from geodino.ocean.evaluation.verify import verify_forecast
    from geodino.ocean.inference.io import open_forecast
    from geodino.runtime.outputs import check_output

    if fields.is_field_forecast(forecast):
        fields.check_unused_options(
            variables=variables, mdt=mdt, date=date, threshold=threshold != DEFAULT_THRESHOLD
        )
        fields.run_verify(forecast, against, output, overwrite)
        return
    paths = expand_input_paths(against)
    if output:
        check_output(
            output,
            VERIFICATION,
            inputs=[forecast, mdt],
            observation_paths=paths,
            overwrite=overwrite,
        )
        if output.suffix.lower() not in (".csv", ".nc"):
            raise GeoDinoError(f"Cannot write scores to {output}; end its name in .csv or .nc.")
    result = verify_forecast(
        open_forecast(forecast), paths, variables=variables, mdt=mdt, date=date, threshold=threshold
    )
    _print_scores(result)
    if output:
        write_scores(result, output, overwrite)
        echo(f"Wrote {output}")


def _print_scores(result: xr.Dataset) -> None:
    from geodino.ocean.evaluation.tables import build_score_table

    for (source, reference), table in build_score_table(result).groupby(
        ["truth", "persistence_of"]
    ):
        quantity = "Sea level (m)" if source == "tracks" else "Velocity (m/s)"
        event = "" if source == "tracks" else f" (Brier: speed above {result.threshold:.3g} m/s)"
        sections = {
            f"{quantity} against {source}, beside persistence of {reference}:": ERROR_COLUMNS,
            f"Probabilistic scores{event}:": PROBABILITY_COLUMNS,
            "Separation from the drifters' trajectories:": TRAJECTORY_COLUMNS,
        }
        for heading, columns in sections.items():
            shown = table.filter(["lead", *columns]).dropna(axis="columns", how="all")
            if shown.select_dtypes("float").size:
                echo(heading)
                echo(shown.to_string(index=False, float_format="{:.3f}".format, na_rep="-"))
