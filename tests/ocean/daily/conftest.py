from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.cli import main
from geodino.ocean.daily import clock
from geodino.ocean.daily.archive import Archive
from geodino.ocean.inference.options import ForecastOptions

DONE, FAILED, NOTHING_NEW = 0, 1, 75
REGION = '[regions.bay]\nbbox = [152, 155, 32, 35]\ninput = "incoming"\n'


def format_day(day):
    return f"2026-03-{day:02}"


def make_map(day, strength=0.3):
    """A day's map of eddies that drift west."""
    latitude, longitude = np.arange(31.125, 36, 0.25), np.arange(151.125, 156, 0.25)
    y, x = np.meshgrid(2 * latitude, 2 * longitude + 0.1 * day, indexing="ij")
    flow = {"ugos": np.sin(x) * np.sin(y), "vgos": np.cos(x) * np.cos(y)}
    dims = ("time", "latitude", "longitude")
    return xr.Dataset(
        {name: (dims, strength * values[None], {"units": "m/s"}) for name, values in flow.items()},
        {"time": [pd.Timestamp(format_day(day))], "latitude": latitude, "longitude": longitude},
    )


def set_clock(monkeypatch, day):
    class FixedDatetime(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime(2026, 3, day, 12, tzinfo=UTC)

    monkeypatch.setattr(clock, "datetime", FixedDatetime)


@dataclass
class Job:
    """A configuration, with its input directory and the directories that it writes."""

    directory: Path

    def __post_init__(self):
        self.config, self.incoming = self.directory / "daily.toml", self.directory / "incoming"
        self.site, self.bay = self.directory / "site", self.directory / "site" / "bay"
        self.private = self.directory / "site-archive"
        self.archive = Archive(self.bay, self.private / "bay")
        self.incoming.mkdir(parents=True)
        self.configure()

    def configure(self, top="", regions=REGION, days=2, exports="[]"):
        text = f'output = "site"\ndays = {days}\nexports = {exports}\n{top}\n{regions}'
        self.config.write_text(text, encoding="utf-8")

    def write_map(self, day, maps):
        maps.to_netcdf(self.incoming / ".arriving")
        (self.incoming / ".arriving").replace(self.incoming / f"{format_day(day)}.nc")

    def write_days(self, *days, strength=0.3):
        for day in days:
            self.write_map(day, make_map(day, strength))

    def write_points(self, day, count):
        points = make_map(day).rename(ugos="uo", vgos="vo")
        table = points.sel(longitude=slice(152, 155), latitude=slice(32, 35)).to_dataframe()
        table = table.reset_index().sample(frac=1, random_state=day)[:count]
        table["time"] += pd.to_timedelta(np.arange(count), "min")
        table[["latitude", "longitude"]] += np.random.default_rng(0).normal(0, 0.01, (count, 2))
        table.to_csv(self.incoming / f"{day}.csv", index=False)

    def run(self, *arguments):
        return main(["daily", str(self.config), *arguments])

    def add_days_and_run(self, *days):
        for day in days:
            self.write_days(day)
            assert self.run() == DONE

    def read_runs(self):
        return {run.start.day: run for run in self.archive.read_runs()}

    def read_scorecard(self):
        return pd.read_csv(self.bay / "scorecard.csv")

    def read_page(self):
        return (self.site / "index.html").read_text(encoding="utf-8")

    def read_served_files(self):
        """The content of every file of the site that is not hidden."""
        found = {path.relative_to(self.site): path for path in self.site.rglob("*")}
        return {
            name.as_posix(): path.read_bytes()
            for name, path in found.items()
            if path.is_file() and not any(part.startswith(".") for part in name.parts)
        }


@pytest.fixture
def model_job(tmp_path, monkeypatch):
    """A job on 6 March 2026 that runs the bundled model."""
    set_clock(monkeypatch, 6)
    return Job(tmp_path)


@pytest.fixture
def job(model_job, monkeypatch):
    """A job that forecasts by persistence and writes no maps for the page, which is faster."""

    def make_options(**options):
        return ForecastOptions(method="persistence", **options)

    monkeypatch.setattr("geodino.ocean.daily.publish.ForecastOptions", make_options)
    monkeypatch.setattr("geodino.ocean.daily.view._write_maps", lambda forecast, directory: {})
    return model_job
