"""The daily job with Copernicus as its source."""

import pandas as pd
import xarray as xr

from geodino.cli import main

from .conftest import NEAR_REAL_TIME
from .stores import Maps

CONFIG = 'output = "site"\ndays = 1\nkeep_days = 1\nmax_age_days = 36500\n'
CONFIG += "[regions.bay]\nbbox = [160, 164, 40, 44]"


def test_job_polls_catalogue_and_archives_each_issue(in_process, tmp_path, home, monkeypatch):
    (tmp_path / "daily.toml").write_text(CONFIG)
    command, bay = ["daily", str(tmp_path / "daily.toml")], tmp_path / "site" / "bay"
    assert main(command) == 0
    assert len(in_process.days_read(NEAR_REAL_TIME)) == 14
    assert main(command) == 75
    assert not in_process.days_read(NEAR_REAL_TIME)

    store = Maps(pd.date_range("2026-02-01", "2026-03-11"), offset=0.1)
    in_process.stores[NEAR_REAL_TIME] = store
    store.properties["admp_updating_start_date"] = "2026-03-04"
    assert main(command) == 75
    store.properties.clear()
    assert main(command) == 0
    archive = tmp_path / "site-archive" / "bay"
    first, second = (
        xr.load_dataset(archive / f"2026-03-{day}/observations.nc") for day in (10, 11)
    )
    assert round(float((second.ugos - first.ugos).sel(time="2026-03-10").mean()), 3) == 0.1
    assert pd.read_csv(bay / "scorecard.csv").valid.tolist() == ["2026-03-11"]
    assert len(list(home.rglob("*.nc"))) == 14

    monkeypatch.delenv("COPERNICUSMARINE_SERVICE_USERNAME")
    monkeypatch.delenv("COPERNICUSMARINE_SERVICE_PASSWORD")
    assert main(command) == 1
