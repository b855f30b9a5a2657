"""`geodino sweep`."""

from pathlib import Path
from typing import Annotated

import xarray as xr
from typer import Option, echo

from geodino.cli import options
from geodino.cli.verify import DEFAULT_THRESHOLD, Threshold
from geodino.errors import GeoDinoError
from geodino.geo.regions import resolve_box
from geodino.geo.variables import HISTORY_DAYS
from geodino.runtime.formats import FIGURE, SWEEP

FILE_FORMATS = {"sweep.nc": SWEEP, "sweep.csv": SWEEP, "sweep.png": FIGURE}


def sweep(
    inputs: options.Inputs = None,
    region: options.Region = None,
    bbox: options.Bbox = None,
    densities: Annotated[
        list[str] | None,
        Option(metavar="D,...", help="Fractions of observations to keep.", show_default="0.1 to 1"),
    ] = None,
    methods: Annotated[
        list[str] | None,
        Option(
            metavar="NAME,...",
            help="Of geodino, persistence, extrapolation, qg, unet, paired, geofno and oi; or all.",
            show_default="the first three; for tracks, geodino and oi",
        ),
    ] = None,
    sampling: Annotated[
        list[str] | None,
        Option(metavar="NAME,...", help="Of random, fixed and tracks.", show_default="random"),
    ] = None,
    start: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="The first start date.")] = None,
    end: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="The last start date.")] = None,
    every: Annotated[
        int | None, Option(help="Days between start dates.", show_default="8 start dates in all")
    ] = None,
    days: Annotated[int, Option(help="The longest lead.")] = 10,
    history_days: Annotated[int, Option(help="The days that a forecast sees.")] = HISTORY_DAYS,
    members: Annotated[int, Option(help="Score a Geo-DINO ensemble of this size.")] = 0,
    threshold: Threshold = DEFAULT_THRESHOLD,
    seed: options.Seed = 0,
    variables: options.Variables = None,
    mdt: options.Mdt = None,
    model: options.Model = None,
    device: options.Device = "auto",
    scheduler: options.Scheduler = None,
    output: Annotated[
        Path | None,
        Option(metavar="DIR", help="For the three files.", show_default="geodino_sweep_REGION"),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Hindcast a series at each density, and write the scores as NetCDF, CSV and a figure.

    Without --input, the series is the bundled Mediterranean of June 2005.

    Example: geodino sweep --input maps/*.nc --region kuroshio --densities 0.1,0.5,1
    """
    from geodino.ingest import open_observations, open_sample
    from geodino.ingest.files import expand_input_paths
    from geodino.ocean.evaluation import sweep as sweeps
    from geodino.ocean.inference.io import format_box_label
    from geodino.runtime.outputs import check_output

    if not inputs and (variables or mdt):
        raise GeoDinoError("--variables and --mdt describe your own files; name them with --input.")
    paths = expand_input_paths(inputs) if inputs else []
    if not (paths or region or bbox):
        region = "mediterranean"
    box = resolve_box(region, bbox)
    output = output or Path(f"geodino_sweep_{format_box_label(box)}{'_sample' * (not paths)}")
    if output.is_file():
        raise GeoDinoError(f"{output} is a file; give a directory for the output.")
    for name, file_format in FILE_FORMATS.items():
        check_output(
            output / name,
            file_format,
            inputs=[mdt, model],
            observation_paths=paths,
            overwrite=overwrite,
        )
    result = sweeps.run_sweep(
        open_observations(paths, variables=variables, mdt=mdt)
        if paths
        else open_sample("mediterranean"),
        region=region,
        bbox=bbox,
        densities=_parse_densities(options.split_list(densities)) or sweeps.DENSITIES,
        methods=[name.lower() for name in options.split_list(methods)],
        sampling=[name.lower() for name in options.split_list(sampling)] or "random",
        start=start,
        end=end,
        every=every,
        days=days,
        history_days=history_days,
        seed=seed,
        members=members,
        threshold=threshold,
        model=model,
        device=device,
        scheduler=scheduler,
    )
    files = [output / name for name in FILE_FORMATS]
    _write_sweep(result, files, overwrite)
    _print_summary(result, files)


def _parse_densities(texts: list[str]) -> list[float]:
    try:
        return [float(text) for text in texts]
    except ValueError as error:
        raise GeoDinoError(f"A density is not a number ({error}); write 0.1,0.5,1.") from error


def _write_sweep(result: xr.Dataset, files: list[Path], overwrite: bool) -> None:
    from geodino.ocean.evaluation.tables import write_scores
    from geodino.ocean.plotting.sweep import plot_sweep
    from geodino.runtime.figures import save_figure

    netcdf, csv, png = files
    write_scores(result, netcdf, overwrite)
    write_scores(result, csv, overwrite)
    save_figure(plot_sweep(result), png, overwrite)


def _print_summary(result: xr.Dataset, files: list[Path]) -> None:
    from geodino.ocean.evaluation.tables import describe_scored_dates
    from geodino.ocean.evaluation.truth import EXAMPLE_LEAD

    scores = result.sel(lead=EXAMPLE_LEAD, method="nearest")
    table = scores.rmse_ratio.stack(row=["sampling", "forecaster"]).T.to_pandas()
    echo(f"Source: {result.source}\n{describe_scored_dates(result)}")
    echo(f"Day {int(scores.lead)} RMSE over that of persistence of the full map (lower is better):")
    echo(table.to_string(float_format="{:.2f}".format))
    echo(f"Wrote {', '.join(map(str, files))}")
