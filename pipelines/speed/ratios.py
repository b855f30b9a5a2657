"""Geo-DINO's time beside a reference in the same run, which carries over between machines."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from inputs import build_maps, write_daily_files, write_points
from scipy.interpolate import RBFInterpolator
from timing import (
    GEODINO,
    IS_SMOKE_TEST,
    print_header,
    print_row,
    run_program,
    time_command,
    time_in_turns,
)

import geodino

SAMPLE_FORECAST = ["forecast", "--density", 0.5, "--source", "sample"]
KUROSHIO = (145, 150, 30, 35) if IS_SMOKE_TEST else (120, 170, 20, 45)
HEADLINE = [
    *SAMPLE_FORECAST,
    *(["--bbox", *KUROSHIO] if IS_SMOKE_TEST else ["--region", "kuroshio"]),
]
GLOBE = HEADLINE if IS_SMOKE_TEST else [*SAMPLE_FORECAST, "--region", "global"]
BARE_IMPORTS = "import torch, xarray, cartopy.crs, matplotlib.pyplot"
Call = Callable[[], object]


def print_ratio_table() -> None:
    """Print the first table of docs/speed.md."""
    print_header("Work", "Geo-DINO", "Reference", "Its time", "Ratio")
    _print_speed_up(
        "A warm 10-day Kuroshio forecast at 0.125°, from 14 maps at density 0.5",
        "Ten steps of neuraloperator's FNO",
        _build_fno_calls(14),
    )
    headline = partial(run_program, GEODINO, *HEADLINE)
    imports = partial(run_program, sys.executable, "-c", BARE_IMPORTS)
    with_map, bare, without_map = time_in_turns(
        [headline, imports, partial(headline, "--no-plot")], 4
    )
    _print_slow_down("The headline command, cold", with_map, "The bare imports", bare)
    _print_speed_up("Reconstruction at 0.25°", "SciPy's RBF", _build_rbf_calls(0.25))
    globe = time_command(*GLOBE, "--days", 7)
    _print_slow_down(
        f"The globe, 7 days, in {globe.gigabytes:.1f} GB",
        globe.seconds,
        "The headline command without its map",
        without_map,
    )
    few, many = time_in_turns([_build_file_read(1), _build_file_read(10)], 3)
    _print_slow_down("Reading 300 daily files", many, "Reading 30", few)


def time_start_up() -> None:
    print(f"the headline command: {time_command(*HEADLINE)}")
    calls = [(GEODINO, "--help"), (sys.executable, "-c", "import xarray")]
    ours, reference = time_in_turns([partial(run_program, *call) for call in calls], 4)
    _print_slow_down("`geodino --help`", ours, "Importing xarray", reference)


def time_fno() -> None:
    _print_speed_up("The 10-day forecast from one map", "Ten steps of FNO", _build_fno_calls(1))


def time_rbf() -> None:
    _print_speed_up("Reconstruction at 0.125°", "SciPy's RBF", _build_rbf_calls(0.125))


def time_growth() -> None:
    """Print the time with ten times the input, over the time with the input."""

    def scale_area(scale: int) -> Call:
        side = 18 * np.sqrt(scale)
        maps = build_maps((-170, -170 + side * 1.8, -60, -60 + side / 1.8), 0.125, 3)
        return partial(maps.geodino.forecast, density=0.5)

    def scale_resolution(scale: int) -> Call:
        return build_maps((60, 90, -50, -30), 0.2 / np.sqrt(scale), 3).geodino.forecast

    def scale_points(scale: int) -> Call:
        path = write_points(100_000 * scale, Path(f"{scale}.nc"))
        return lambda: geodino.open_observations(path).geodino.reconstruct("kuroshio")

    def scale_days(scale: int) -> Call:
        return partial(build_maps((60, 90, -50, -30), 0.125).geodino.forecast, days=3 * scale)

    print_header("Input that grows tenfold", "Initial size", "Ratio of times")
    for name, size, build_call in (
        ("Area", "32° x 10°", scale_area),
        ("Cells in one area", "0.2°", scale_resolution),
        ("Points", "100,000", scale_points),
        ("Days", "3", scale_days),
    ):
        initial, tenfold = time_in_turns([build_call(1), build_call(10)], 2)
        print_row(name, size, f"{tenfold / initial:.1f}")


def _print_speed_up(work: str, reference: str, calls: list[Call]) -> None:
    ours, theirs = time_in_turns(calls, 4)
    ratio = f"{theirs / ours:.1f} times as fast"
    print_row(work, f"{ours:.3g} s", reference, f"{theirs:.3g} s", ratio)


def _print_slow_down(work: str, ours: float, reference: str, theirs: float) -> None:
    ratio = f"{ours / theirs:.2f} times as long"
    print_row(work, f"{ours:.3g} s", reference, f"{theirs:.3g} s", ratio)


def _build_fno_calls(history_days: int) -> list[Call]:
    """The FNO runs on the region's cells. Geo-DINO also encodes, and forecasts a margin of 5°."""
    from neuralop.models import FNO

    west, east, south, north = KUROSHIO
    network = FNO((32, 32), in_channels=2, out_channels=2, hidden_channels=64).eval()

    @torch.inference_mode()
    def run_fno() -> None:
        state = torch.randn(1, 2, 8 * (north - south), 8 * (east - west))
        for _ in range(10):
            state = network(state)

    maps = build_maps((west - 5, east + 5, south - 5, north + 5), 0.125, history_days)
    return [partial(maps.geodino.forecast, bbox=KUROSHIO, density=0.5), run_fno]


def _build_rbf_calls(step_degrees: float) -> list[Call]:
    """Both fill the missing half of one map of the Kuroshio."""
    thinned = build_maps(KUROSHIO, step_degrees).geodino.sparsify(0.5).load()
    positions = np.stack(np.meshgrid(thinned.longitude, thinned.latitude), axis=-1)
    velocity = np.stack([thinned.ugos[0], thinned.vgos[0]], axis=-1)
    is_observed = np.isfinite(velocity).all(axis=-1)
    known, targets = positions[is_observed], positions[thinned.sea.values & ~is_observed]
    return [
        thinned.geodino.reconstruct,
        lambda: RBFInterpolator(known, velocity[is_observed], neighbors=40)(targets),
    ]


def _build_file_read(scale: int) -> Call:
    maps = build_maps((60, 70, -50, -40), 0.25, (2 if IS_SMOKE_TEST else 30) * scale)
    directory = write_daily_files(maps, Path(f"files_{scale}"))
    return lambda: geodino.open_observations(directory).load()
