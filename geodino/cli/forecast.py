"""`geodino forecast`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import xarray as xr
from typer import Option, echo

from geodino.cli import fields, options
from geodino.errors import GeoDinoError
from geodino.ocean.inference.options import ForecastOptions
from geodino.runtime.formats import FIGURE, FORECAST, Format
from geodino.runtime.outputs import check_output


def forecast(
    region: options.Region = None,
    bbox: options.Bbox = None,
    density: options.Density = ForecastOptions.density,
    sampling: options.Sampling = ForecastOptions.sampling,
    seed: options.Seed = ForecastOptions.seed,
    date: options.Date = None,
    days: Annotated[
        int, Option(help="How far ahead, up to 30; 0 only reconstructs.")
    ] = ForecastOptions.days,
    inputs: options.Inputs = None,
    source: Annotated[
        str | None,
        Option(
            metavar="copernicus|sample|PRODUCT",
            help="Where observations come from, or a product of `geodino download`, such as "
            "maps+tracks. With --input, both are used.",
            show_default="copernicus if logged in, else sample",
        ),
    ] = None,
    variables: options.Variables = None,
    mdt: options.Mdt = None,
    members: Annotated[
        int, Option(help="The size of an ensemble; 0 for one forecast.")
    ] = ForecastOptions.members,
    model: options.Model = None,
    device: options.Device = ForecastOptions.device,
    scheduler: options.Scheduler = None,
    output: Annotated[
        Path | None,
        Option(metavar="FILE", help="A .nc or .zarr path.", show_default="geodino_REGION_START.nc"),
    ] = None,
    plot: Annotated[bool, Option(help="Draw a PNG map beside the output.")] = True,
    overwrite: options.Overwrite = False,
    steps: fields.Steps = None,
    start_time: fields.StartTime = None,
    plane: fields.Plane = None,
) -> None:
    """Forecast surface currents, and write them as CF NetCDF or Zarr with a map.

    Without a region or a bbox, the whole input is forecast.

    Example: geodino forecast --region kuroshio --density 0.5
    """
    if fields.is_field_model(model) or (steps, start_time, plane) != (None, None, None):
        fields.check_unused_options(
            region=region,
            bbox=bbox,
            date=date,
            source=source,
            variables=variables,
            mdt=mdt,
            members=members,
            scheduler=scheduler,
        )
        fields.run_forecast(
            inputs,
            model,
            steps=days if steps is None else steps,
            start_time=start_time,
            plane=plane,
            density=density,
            sampling=sampling,
            seed=seed,
            device=device,
            output=output,
            plot=plot,
            overwrite=overwrite,
        )
        return

    from geodino import ingest
    from geodino.ingest.copernicus import download_source, open_default_observations
    from geodino.ingest.files import expand_input_paths
    from geodino.ocean.inference import forecast as inference
    from geodino.ocean.inference.io import build_default_path, write_forecast
    from geodino.runtime.datasets import check_dataset_suffix

    # Every possible check runs before anything is downloaded or computed.
    forecast_options = ForecastOptions(
        region=region,
        bbox=bbox,
        density=density,
        sampling=sampling,
        seed=seed,
        date=date,
        days=days,
        members=members,
        model=model,
        device=device,
        scheduler=scheduler,
    )
    if not inputs and (variables or mdt):
        raise GeoDinoError("--variables and --mdt describe your own files; name them with --input.")
    paths = expand_input_paths(inputs) if inputs else []

    def check_outputs(path: Path) -> dict[Path, Format]:
        check_dataset_suffix(path)
        outputs = {path: FORECAST} | ({path.with_suffix(".png"): FIGURE} if plot else {})
        for each, file_format in outputs.items():
            check_output(
                each, file_format, inputs=[mdt, model], observation_paths=paths, overwrite=overwrite
            )
        return outputs

    if output:
        check_outputs(output)
    if paths:
        paths += download_source(source, forecast_options.box, date) if source else []
        observations = ingest.open_observations(paths, variables=variables, mdt=mdt, date=date)
    else:
        observations = open_default_observations(source, forecast_options.box, date)
    start = ingest.resolve_start_date(observations, date)
    is_sample = bool(observations.attrs.get("sample"))
    files = list(
        check_outputs(output or build_default_path(forecast_options.box, start, is_sample))
    )

    result = inference.run_forecast(observations, replace(forecast_options, date=start))
    write_forecast(result, files[0], overwrite=overwrite)
    if plot:
        from geodino.ocean.plotting.maps import plot_forecast
        from geodino.runtime.figures import save_figure

        shown = inference.select_start_observations(observations, result)
        save_figure(plot_forecast(result, observations=shown), files[1], overwrite)
    _print_summary(result, files)


def _print_summary(result: xr.Dataset, files: list[Path]) -> None:
    from geodino.ocean.inference.summary import summarise_forecast

    for label, text in (summarise_forecast(result) | {"Files": ", ".join(map(str, files))}).items():
        echo(f"{label:<14}{text}")
