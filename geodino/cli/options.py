"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from geodino.geo.regions import REGIONS

Region = Annotated[str | None, Option(metavar="NAME", help=f"One of {', '.join(REGIONS)}.")]
Bbox = Annotated[
    tuple[float, float, float, float] | None,
    Option(metavar="W E S N", help="A box in degrees, instead of a region."),
]
Date = Annotated[
    str | None,
    Option(metavar="YYYY-MM-DD", help="The start day.", show_default="the input's last day"),
]

Inputs = Annotated[
    list[Path] | None,
    Option("--input", metavar="FILE...", help="Maps, tracks or drifters: NetCDF, Zarr or CSV."),
]
Variables = Annotated[
    list[str] | None,
    Option(metavar="NAME=YOURS...", help="Names that are not recognised, as in uo=east vo=north."),
]
Mdt = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="A mean dynamic topography, which makes anomalies absolute.",
        show_default="Copernicus's if logged in",
    ),
]

Density = Annotated[float, Option(help="The fraction of observations kept on each day, in (0, 1].")]
Sampling = Annotated[
    str, Option(metavar="random|fixed|tracks", help="The pattern in which observations are kept.")
]
Seed = Annotated[int, Option(help="The seed of the random draws.")]

Model = Annotated[
    Path | None,
    Option(metavar="PATH", help="Weights from `geodino train`.", show_default="the bundled ones"),
]
Device = Annotated[str, Option(help="Where the model runs: auto, cpu, cuda or mps.")]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="A dask.distributed scheduler.", show_default="this machine"),
]

Overwrite = Annotated[
    bool,
    Option("--overwrite", help="Replace an existing output that this command did not write."),
]


def split_list(values: list[str] | None) -> list[str]:
    """Return the items of a list option, which commas or spaces separate: `--models a,b c`."""
    return [item.strip() for value in values or [] for item in value.split(",") if item.strip()]
