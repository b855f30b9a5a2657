"""Time one day of `geodino daily` on the Kuroshio at 0.125°, and weigh the page's first view.

    python pipelines/time_daily_job.py DIRECTORY [--members 20] [--earlier-days 10]

The input is the bundled map, interpolated and moved west by 3 km a day. The earlier days are run
first, so that the timed day also scores their forecasts. It needs `chromium` on PATH.
"""

import argparse
import os
import shutil
import subprocess
import sys
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import geodino
from geodino.geo.variables import HISTORY_DAYS

CELL_DEGREES = 0.125
SITES = {"Off Cape Shiono": (33.0, 135.75), "Off Boso": (35.0, 141.5), "Mooring A": (29.5, 147.0)}
CHROMIUM_ARGUMENTS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]


def write_config(path: Path, members: int) -> None:
    text = f'output = "site"\nmembers = {members}\n[regions.kuroshio]\ninput = "incoming"\n'
    for name, (latitude, longitude) in SITES.items():
        text += f'[[regions.kuroshio.sites]]\nname = "{name}"\nthreshold = "1.5 kn"\n'
        text += f"latitude = {latitude}\nlongitude = {longitude}\n"
    path.write_text(text, encoding="utf-8")


def time_last_day(directory: Path, earlier_day_count: int) -> tuple[float, float]:
    """Return the wall-clock and CPU seconds of the last day's run, start-up included."""
    sample = geodino.open_sample().sel(latitude=slice(14, 51), longitude=slice(114, 180))
    last_day = sample.indexes["time"][0]
    sample = sample.isel(time=0, drop=True).reset_coords(drop=True).load()
    sample = sample.drop_attrs(deep=False).drop_encoding().assign_attrs(credit=sample.credit)
    latitude = np.arange(15, 50, CELL_DEGREES) + CELL_DEGREES / 2
    longitude = np.arange(115, 175, CELL_DEGREES) + CELL_DEGREES / 2
    is_sea = sample.interp(latitude=latitude, longitude=longitude).notnull()
    for age in range(HISTORY_DAYS + earlier_day_count - 1, -1, -1):
        day = last_day - pd.Timedelta(days=age)
        moved = sample.interp(latitude=latitude, longitude=longitude - age * CELL_DEGREES / 4)
        maps = moved.assign_coords(longitude=longitude).where(is_sea).astype("float32")
        maps.expand_dims(time=[day]).to_netcdf(directory / "incoming" / f"{day:%F}.nc")
        if age <= earlier_day_count:
            start_time, start_usage = time.perf_counter(), os.times()
            command = [sys.executable, "-m", "geodino", "daily", directory / "daily.toml"]
            subprocess.run(command, check=True)
    return time.perf_counter() - start_time, sum(os.times()[2:4]) - sum(start_usage[2:4])


def measure_first_view(site: Path) -> dict[str, int]:
    """Return the bytes, headers included, of each response of a server that does not compress."""
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_ARGUMENTS
        )
        page, requests = browser.new_page(), []
        page.on("requestfinished", lambda request: requests.append(request))
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        page.wait_for_selector("body[aria-busy=false]")
        server.shutdown()
        sizes = {request.url: request.sizes() for request in requests}
    return {url: n["responseHeadersSize"] + n["responseBodySize"] for url, n in sizes.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a new directory")
    parser.add_argument("--members", type=int, default=20)
    parser.add_argument("--earlier-days", type=int, default=10)
    arguments = parser.parse_args()
    (arguments.directory / "incoming").mkdir(parents=True)
    write_config(arguments.directory / "daily.toml", arguments.members)
    wall_seconds, cpu_seconds = time_last_day(arguments.directory, arguments.earlier_days)
    print(f"One day: {wall_seconds:.1f} s, {cpu_seconds:.1f} s of CPU")
    sizes = measure_first_view(arguments.directory / "site")
    print(f"First view: {sum(sizes.values()):,} bytes in {len(sizes)} responses")


if __name__ == "__main__":
    main()
