"""Each feature by command, from a cold start, and by accessor, warm."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
import xarray as xr
from inputs import build_maps, write_daily_files
from timing import (
    IS_SMOKE_TEST,
    call_in_process,
    print_header,
    print_row,
    time_command,
    time_warm_call,
)

import geodino

# A command's arguments, and the same work in Python. The daily job has only a command.
Feature = tuple[list[object], Callable[[], object] | None]

DAY_COUNT = 18
START, LAST_START = "2019-03-02", "2019-03-03"  # with eight and nine days of history
# A box, and the size of its cells in degrees.
SIZES = {"Small": ((-150, -140, -50, -40), 0.25), "Large": ((50, 110, -55, -25), 0.0625)}
KUROSHIO = (140, 146, 31, 36) if IS_SMOKE_TEST else (120, 170, 20, 45)
MEMBER_COUNT = 4 if IS_SMOKE_TEST else 50
SITE = (34.0, 143.0)
WAYPOINTS = pd.DataFrame({"latitude": [32.0, 34.0, 35.0], "longitude": [141.0, 143.0, 145.0]})


def time_interfaces() -> None:
    for size, (bbox, step) in list(SIZES.items())[: 1 if IS_SMOKE_TEST else None]:
        write_daily_files(build_maps(bbox, step, DAY_COUNT), Path(size, "maps"))
        Path(size, "daily.toml").write_text(
            'output = "site"\ncatch_up_days = 0\n'
            f'[regions.box]\ninput = "maps"\nbbox = {list(bbox)}'
        )
        _print_costs(size, Path(size), list_forecast_features)


def time_products() -> None:
    west, east, south, north = KUROSHIO
    maps = build_maps((west - 5, east + 5, south - 5, north + 5), 0.125, 3)
    maps.to_netcdf("maps.nc")
    WAYPOINTS.to_csv("waypoints.csv", index=False)
    _print_costs(f"Kuroshio, {MEMBER_COUNT} members", Path(), list_product_features)


def list_forecast_features(directory: Path) -> dict[str, Feature]:
    source, saved = directory / "maps", directory / "forecast.nc"
    open_maps = partial(geodino.open_observations, source)
    open_saved = partial(geodino.open_forecast, saved)
    forecast = ["forecast", "--input", source, "--date", START, "--density", 0.5, "--output"]
    sweep = ["--densities", "0.1,0.5", "--start", START, "--end", LAST_START, "--every", 1]
    last_day = f"{pd.Timestamp('2019-02-23') + pd.Timedelta(days=DAY_COUNT - 1):%Y-%m-%d}"
    return {
        "Forecast": (
            [*forecast, saved],
            lambda: open_maps().geodino.forecast(date=START, density=0.5),
        ),
        "Reconstruct": (
            [*forecast, directory / "analysis.nc", "--days", 0, "--no-plot"],
            lambda: open_maps().geodino.reconstruct(date=START, density=0.5),
        ),
        "Sweep: two starts, two densities": (
            ["sweep", "--input", source, *sweep, "--output", directory / "sweep"],
            lambda: open_maps().geodino.sweep(
                densities=[0.1, 0.5], start=START, end=LAST_START, every=1
            ),
        ),
        "Verify": (
            ["verify", saved, "--against", source],
            lambda: open_saved().geodino.verify(open_maps()),
        ),
        "Plot": (["plot", saved], lambda: open_saved().geodino.plot().savefig(io.BytesIO())),
        "A day of the daily job": (["daily", directory / "daily.toml", "--date", last_day], None),
    }


def list_product_features(directory: Path) -> dict[str, Feature]:
    maps, saved, waypoints = (directory / name for name in ("maps.nc", "run.nc", "waypoints.csv"))
    options = ["--bbox", *KUROSHIO, "--members", MEMBER_COUNT, "--no-plot", "--output", saved]

    def open_saved() -> xr.Dataset:
        return geodino.open_forecast(saved)

    def build_export(suffix: str) -> Feature:
        path = directory / f"export.{suffix}"
        return ["export", saved, "--output", path], lambda: open_saved().geodino.export(path)

    return {
        "Forecast": (
            ["forecast", "--input", maps, *options],
            lambda: geodino.open_observations(maps).geodino.forecast(
                bbox=KUROSHIO, members=MEMBER_COUNT
            ),
        ),
        "Site": (
            ["site", saved, "--at", *SITE, "--threshold", "1.5kn", "--output", "site.csv"],
            lambda: open_saved().geodino.extract_site(*SITE, threshold="1.5kn"),
        ),
        "Route": (
            ["route", saved, "--waypoints", waypoints, "--speed", "14kn", "--output", "route.csv"],
            lambda: open_saved().geodino.extract_route(waypoints, speed="14kn"),
        ),
        "Drift": (
            ["drift", saved, "--at", *SITE, "--output", "drift.nc"],
            lambda: open_saved().geodino.simulate_drift(*SITE),
        ),
        "Eddies": (
            ["eddies", saved, "--output", "eddies.geojson"],
            lambda: open_saved().geodino.detect_eddies(),
        ),
        "Export to GRIB2": build_export("grb2"),
        "Export to GeoTIFF": build_export("tif"),
        "Export to CSV": build_export("csv"),
    }


def time_feature(list_features: str, directory: Path, name: str) -> object:
    return time_warm_call(globals()[list_features](directory)[name][1])


def _print_costs(
    title: str, directory: Path, list_features: Callable[[Path], dict[str, Feature]]
) -> None:
    print_header(title, "Command", "Python")
    for name, (arguments, call) in list_features(directory).items():
        cold = time_command(*arguments)
        warm = call and call_in_process(
            "interfaces:time_feature", list_features.__name__, directory, name
        )
        print_row(name, cold, warm or "")
