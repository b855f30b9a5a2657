"""Forecasts of the globe and of many points; and whether tiles and clusters change them."""

import os
import signal
import threading
import time
from pathlib import Path
from unittest.mock import patch

import xarray as xr
from inputs import build_maps, write_points
from timing import call_in_process, time_command

import geodino
from geodino.ocean.inference import tiling

GLOBE = ["forecast", "--region", "global", "--density", 0.5]


def time_globe() -> None:
    print(f"0.25°, 7 days: {time_command(*GLOBE, '--days', 7, '--source', 'sample')}")


def time_fine_globe() -> None:
    build_maps((-180, 180, -90, 90), 0.125).to_netcdf("fine.nc")
    print(f"0.125°, 10 days: {time_command(*GLOBE, '--input', 'fine.nc')}")
    region, whole = (call_in_process("domains:time_sea_cell", r) for r in ("kuroshio", "global"))
    print(f"a sea cell: {1e6 * whole:.0f} µs, {whole / region:.2f} times the Kuroshio's")


def time_cluster() -> None:
    seconds, expected = forecast_on_cluster(workers=1)
    print(f"one worker: {seconds:.1f} s")
    for label, kill_after in (("two workers", None), ("two workers, one killed", seconds / 4)):
        elapsed, result = forecast_on_cluster(workers=2, kill_after=kill_after)
        xr.testing.assert_allclose(result, expected, atol=1e-6)
        print(f"{label}: {elapsed:.1f} s, {seconds / elapsed:.2f} times as fast, the same result")


def time_points() -> None:
    path = write_points(1_000_000, Path("points.nc"))
    options = ["--input", path, "--region", "kuroshio", "--days", 0, "--no-plot"]
    print(f"a million points reconstructed: {time_command('forecast', *options)}")


def measure_seams() -> None:
    """Compare one-tile boxes with the same cut in four through their strongest currents."""
    boxes = {
        "the Kuroshio Extension": (130, 170, 22, 48),
        "the dateline and the equator": (160, 200, -15, 15),
        "the Circumpolar Current": (40, 100, -62, -32),
    }
    for label, (west, east, south, north) in boxes.items():
        whole = forecast_sample(bbox=(west, east, south, north))
        halves = {"MAX_WIDTH_DEGREES": (east - west) / 2, "MAX_HEIGHT_DEGREES": (north - south) / 2}
        with patch.multiple(tiling, **halves):
            tiled = forecast_sample(bbox=(west, east, south, north))
        print(
            f"four tiles against one, {label}, day 10: {compute_difference(tiled, whole, 10):.2%}"
        )


def measure_small_boxes() -> None:
    whole = forecast_sample(region="kuroshio")
    for west, south in ((132, 28), (142, 33), (152, 32), (160, 24)):
        part = forecast_sample(bbox=(west, west + 5, south, south + 5))
        print(f"5° box at {west}°E {south}°N, day 7: {compute_difference(part, whole, 7):.2%}")


def forecast_sample(**options: object) -> xr.Dataset:
    return geodino.open_sample().geodino.forecast(density=0.5, **options)


def compute_difference(forecast: xr.Dataset, reference: xr.Dataset, day: int) -> float:
    """Return the RMS vector difference on the cells of both, over the RMS speed there."""
    ours, theirs = xr.align(*(f[["ugos", "vgos"]].isel(time=day) for f in (forecast, reference)))
    error, speed = ((maps.to_dataarray() ** 2).sum() for maps in (ours - theirs, theirs))
    return float(error / speed) ** 0.5


def time_sea_cell(region: str) -> float:
    fine = geodino.open_observations("fine.nc")
    fine.geodino.forecast(bbox=(150, 152, 30, 32), days=1)  # imports are no part of a cell's cost
    started = time.perf_counter()
    forecast = fine.geodino.forecast(region, density=0.5)
    return (time.perf_counter() - started) / int(forecast.sea.sum())


def forecast_on_cluster(workers: int, kill_after: float | None = None) -> tuple[float, xr.Dataset]:
    """Time the global 7-day forecast on worker processes of one thread each."""
    from distributed import Client, LocalCluster

    # As docs/large-domains.md starts its workers.
    os.environ |= dict.fromkeys(["MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"], "1000000000")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=workers, **local) as local_cluster, Client(local_cluster) as client:
        client.run(forecast_sample, bbox=(150, 152, 30, 32), days=1)  # the workers' imports
        forecast_sample(bbox=(150, 152, 30, 32), days=1)
        if kill_after:
            worker_pid = next(iter(client.run(os.getpid).values()))
            threading.Timer(kill_after, os.kill, (worker_pid, signal.SIGKILL)).start()
        started = time.perf_counter()
        forecast = forecast_sample(
            region="global", days=7, scheduler=local_cluster.scheduler_address
        )
        return time.perf_counter() - started, forecast
