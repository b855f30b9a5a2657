"""A site that release 0.1 wrote."""

import json
import shutil

import pandas as pd
import pytest

from geodino.cli import main

from .conftest import DONE, NOTHING_NEW


@pytest.fixture
def service(released_data):
    return released_data / "daily"


def run_job(service):
    return main(["daily", str(service / "daily.toml"), "--date", "2005-06-14"])


def test_released_site_keeps_history_and_hides_observations(service):
    site = service / "site"
    shutil.copytree(site / "bay", site / "retired")  # a region that is no longer configured
    contents = {path.relative_to(site): path.read_bytes() for path in site.rglob("*.nc")}
    scorecard = pd.read_csv(site / "bay" / "scorecard.csv")
    assert run_job(service) == DONE
    assert not list(site.rglob("observations.nc"))
    for name, content in contents.items():
        root = service / "site-archive" if name.name == "observations.nc" else site
        assert (root / name).read_bytes() == content
    expected = scorecard.assign(bbox="4 6 38 39")
    pd.testing.assert_frame_equal(pd.read_csv(site / "bay" / "scorecard.csv"), expected)
    assert len(list(site.glob("bay/*/view/map-2.js"))) == 2
    assert run_job(service) == NOTHING_NEW


def test_released_day_after_today_is_not_latest(service):
    region = service / "site" / "bay"
    path = shutil.copytree(region / "2005-06-13", region / "2091-06-13") / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"start": "2091-06-13"}))
    assert run_job(service) == DONE
    assert (region / "latest.nc").read_bytes() == (region / "2005-06-14/forecast.nc").read_bytes()
