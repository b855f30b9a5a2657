"""`geodino plot`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import xarray as xr
from typer import Argument, Option, echo

from geodino.cli import fields, options
from geodino.cli.verify import DEFAULT_THRESHOLD, Threshold
from geodino.errors import GeoDinoError
from geodino.geo.regions import resolve_box
from geodino.runtime import formats


def plot(
    path: Annotated[
        Path, Argument(metavar="FILE", help="A forecast, hindcasts, scores or observations.")
    ],
    against: Annotated[
        list[Path] | None,
        Option(metavar="FILE...", help="Later maps, to draw beside the forecast with its error."),
    ] = None,
    day: Annotated[
        int | None,
        Option("--day", "--step", help="Draw this lead, or step of fields, alone; 0 is the start."),
    ] = None,
    animate: Annotated[bool, Option("--animate", help="Make a GIF, one frame a day.")] = False,
    field: Annotated[
        str,
        Option(metavar="NAME", help="speed, height, vorticity, uncertainty or probability."),
    ] = "speed",
    threshold: Threshold = DEFAULT_THRESHOLD,
    units: Annotated[str, Option(metavar="m/s|cm/s|kn", help="The unit of speeds.")] = "m/s",
    contours: Annotated[bool, Option("--contours", help="Draw contours of height.")] = False,
    isobaths: Annotated[
        list[str] | None,
        Option(metavar="METRES,...", help="Of 100, 200, 500, 1000, 2000, 3000 and 4000."),
    ] = None,
    markers: Annotated[
        list[str] | None,
        Option("--marker", metavar="LAT,LON[,LABEL]", help="Mark a position; may be repeated."),
    ] = None,
    vmax: Annotated[float | None, Option(help="The top of the colour scale.")] = None,
    cmap: Annotated[str | None, Option(metavar="NAME", help="A matplotlib colormap.")] = None,
    region: options.Region = None,
    bbox: options.Bbox = None,
    date: Annotated[
        str | None,
        Option(metavar="YYYY-MM-DD", help="The day of observations, or a start of hindcasts."),
    ] = None,
    variables: options.Variables = None,
    mdt: options.Mdt = None,
    output: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A .png, .pdf, .svg or .jpg path; .gif with --animate.",
            show_default="beside the input",
        ),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw a forecast (alone, against the truth or animated), observations or scores.

    Example: geodino plot geodino_kuroshio_2019-02-23_sample.nc --day 7 --units kn --contours
    """
    from geodino.ocean.plotting.animation import write_animation
    from geodino.ocean.plotting.dispatch import plot_dataset, select_forecast
    from geodino.ocean.plotting.style import MapStyle
    from geodino.runtime.figures import save_figure
    from geodino.runtime.outputs import check_output

    if animate and (against or day is not None):
        raise GeoDinoError("An animation shows every day, with no truth; drop --day and --against.")
    style = MapStyle(
        field=field.lower(),
        units=units.lower(),
        threshold=threshold,
        contours=contours,
        isobaths=[_parse_depth(text) for text in options.split_list(isobaths)] or False,
        markers=tuple(map(_parse_marker, markers or ())),
        vmax=vmax,
        cmap=cmap,
    )
    dataset = _open_input(path, variables, mdt, date)
    if formats.identify_format(dataset.attrs) == formats.FIELD_FORECAST:
        changed = {name: value != getattr(MapStyle, name) for name, value in vars(style).items()}
        fields.check_unused_options(
            variables=variables, mdt=mdt, region=region, bbox=bbox, date=date, **changed
        )
        fields.run_plot(path, against, day, animate, output, overwrite)
        return
    name = path.stem + ("" if style.field == MapStyle.field else f"_{style.field}")
    kind = "_chart" if "lead" in dataset.dims else "_truth" if against else "_map"
    name += ".gif" if animate else f"{kind}{'' if day is None else f'_day{day}'}.png"
    output = output or path.with_name(name)
    check_output(output, formats.FIGURE, inputs=[path, *(against or []), mdt], overwrite=overwrite)
    if animate:
        forecast = select_forecast(dataset, date, resolve_box(region, bbox))
        write_animation(forecast, output, style, overwrite)
    else:
        is_forecast = "forecast_reference_time" in dataset.coords  # else they are applied already
        figure = plot_dataset(
            dataset,
            style,
            against=against,
            day=day,
            date=date,
            region=region,
            bbox=bbox,
            variables=variables if is_forecast else None,
            mdt=mdt,
        )
        save_figure(figure, output, overwrite)
    echo(f"Wrote {output}")


def _open_input(
    path: Path, variables: list[str] | None, mdt: Path | None, date: str | None
) -> xr.Dataset:
    from geodino.ingest import open_observations
    from geodino.ocean.evaluation.tables import open_scores
    from geodino.ocean.inference.io import open_forecast
    from geodino.runtime.datasets import open_dataset
    from geodino.runtime.outputs import identify_file

    path, declared = path.expanduser(), None
    if path.suffix.lower() == ".csv":
        declared = identify_file(path)
    elif path.suffix.lower() == ".zarr" or path.is_file():
        with suppress(GeoDinoError), open_dataset(path) as dataset:  # else GRIB, text or damaged
            declared = formats.identify_format(dataset.attrs)
    if declared in (formats.SWEEP, formats.VERIFICATION):
        return open_scores(path)
    if declared in (None, formats.DOWNLOAD, formats.DAILY_OBSERVATIONS):
        return open_observations(path, variables=variables, mdt=mdt, date=date)
    return open_forecast(path)


def _parse_depth(text: str) -> int:
    if not text.isdecimal():
        raise GeoDinoError(f"Cannot use --isobaths {text}; give depths in metres, as 200,1000.")
    return int(text)


def _parse_marker(text: str) -> tuple[float, float, str]:
    latitude, longitude, label = [*text.split(",", 2), "", ""][:3]
    try:
        return float(latitude), float(longitude), label.strip()
    except ValueError as error:
        raise GeoDinoError(
            f"Cannot use --marker {text}; write LAT,LON or LAT,LON,LABEL, as 33.5,138,Rig."
        ) from error
