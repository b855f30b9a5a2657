"""Incomplete, faulty and stopped feeds."""

import os

import numpy as np
import pandas as pd
import pytest

import geodino

from .conftest import DONE, FAILED, NOTHING_NEW, format_day, make_map, set_clock


def write_fix(job, time, latitude=33, longitude=153):
    text = f"id,time,latitude,longitude,u,v\nA,{time} 06:00,{latitude},{longitude},0.1,0.1\n"
    (job.incoming / "fix.csv").write_text(text)


def test_day_with_one_fix_is_provisional_until_its_map_arrives(job):
    job.add_days_and_run(1)
    write_fix(job, format_day(2))
    assert job.run() == DONE
    assert not job.read_runs()[2].is_complete and job.read_scorecard().empty
    job.add_days_and_run(2)
    assert (job.read_runs()[2].issue, job.read_runs()[2].is_complete) == (2, True)
    latest = geodino.open_forecast(job.bay / "latest.nc").ugos[0]
    expected = make_map(2).ugos[0].sel(latitude=latest.latitude, longitude=latest.longitude)
    np.testing.assert_allclose(latest, expected, atol=1e-6)
    assert job.read_scorecard().set_index("truth").samples["maps"] == 144


def test_partial_map_is_scored_once_complete_even_after_later_day(job):
    job.add_days_and_run(1)
    job.write_map(2, make_map(2).where(lambda maps: maps.longitude < 153))
    assert job.run() == DONE
    assert job.read_scorecard().empty
    job.write_days(2, 3)
    assert job.run() == DONE
    assert job.read_runs()[2].issue == 1
    assert job.read_scorecard().samples.tolist() == [144] * 3


def test_day_of_points_is_scored_on_all_that_arrive(model_job):
    job = model_job
    job.write_points(1, 100)
    assert job.run() == DONE
    for issue, (count, samples) in enumerate([(5, []), (70, [70]), (120, [120])], start=1):
        job.write_points(2, count)
        assert job.run() == DONE
        assert job.read_runs()[2].issue == issue
        assert job.read_scorecard().samples.tolist() == samples
    assert 0 < job.read_scorecard().rmse[0] < 0.2


def test_points_of_today_are_not_truth_until_tomorrow(model_job, monkeypatch):
    job = model_job
    for day in (5, 6):
        job.write_points(day, 100)
        assert job.run() == DONE
    assert job.read_scorecard().empty
    set_clock(monkeypatch, 7)
    assert job.run() == DONE
    assert len(job.read_scorecard()) == 1 and job.read_runs()[6].issue == 1


@pytest.mark.parametrize(
    ("maps", "reason"),
    [
        (make_map(3, strength=0), "zero everywhere"),
        (make_map(2).assign_coords(time=[pd.Timestamp(format_day(3))]), "a copy of the map"),
    ],
)
def test_broken_map_is_rejected_and_reported(job, maps, reason):
    job.add_days_and_run(1, 2)
    job.write_map(3, maps)
    assert job.run() == FAILED
    assert list(job.read_runs()) == [1, 2] and reason in job.read_page()
    job.add_days_and_run(4)
    assert list(job.read_runs()) == [1, 2, 4]
    archived = geodino.open_observations(job.archive.get_observations_path(format_day(4)))
    assert archived.time.dt.day.values.tolist() == [1, 2, 4]


def test_static_field_is_published_and_not_scored(job):
    for day in (1, 2):
        job.write_map(day, make_map(1).assign_coords(time=[pd.Timestamp(format_day(day))]))
        assert job.run() == DONE
    assert job.read_scorecard().empty and "same on every day" in job.read_page()


def test_empty_map_is_not_a_day(job):
    job.add_days_and_run(1)
    job.write_days(2, strength=np.nan)
    assert job.run() == NOTHING_NEW
    job.add_days_and_run(2)


@pytest.mark.parametrize(
    ("name", "content"),
    [("old.nc", b""), ("old.nc", b"\x89HDF\r\n\x1a\n" + bytes(99)), ("old.csv", b"a,b\n1,2\n")],
    ids=["empty", "truncated", "unrecognised"],
)
def test_bad_file_is_skipped_and_reported(job, caplog, name, content):
    (job.incoming / name).write_bytes(content)
    assert job.run() == FAILED
    for component in ("ugos", "vgos") if name == "old.nc" else ():
        make_map(1)[[component]].to_netcdf(job.incoming / f"{component}.nc")
    if name == "old.csv":
        job.write_days(1)
    assert job.run() == DONE
    assert f"Skipped {job.incoming / name}" in caplog.text
    assert "were skipped: 1" in job.read_page() and name not in job.read_page()


@pytest.mark.parametrize(
    "fix",
    [("2062-03-02",), (format_day(7),), (format_day(5), -30, -20)],
    ids=["mistyped year", "tomorrow", "another ocean"],
)
def test_stray_fix_does_not_set_newest_day(job, fix):
    job.configure("keep_days = 2")
    write_fix(job, *fix)
    job.add_days_and_run(1, 2)
    assert {day: run.caught_up for day, run in job.read_runs().items()} == {1: False, 2: False}
    assert len(job.read_scorecard()) == 1


def test_replay_ignores_mistyped_year_in_the_past(job):
    job.write_map(1, make_map(1).assign_coords(time=[pd.Timestamp("2019-03-01")]))
    write_fix(job, "2021-03-01")
    assert job.run() == DONE
    assert [str(run.start) for run in job.archive.read_runs()] == ["2019-03-01"]
    assert "implausible date" in job.read_page()


def test_stopped_feed_fails_but_replay_succeeds(job, monkeypatch, caplog):
    job.add_days_and_run(1)
    assert job.run() == NOTHING_NEW
    set_clock(monkeypatch, 20)
    assert job.run() == FAILED
    assert "19 days old" in caplog.text and "have arrived since" in job.read_page()
    job.add_days_and_run(2)
    assert len(job.read_scorecard()) == 1 and "have arrived since" not in job.read_page()
    assert job.run("--date", format_day(2)) == NOTHING_NEW


def test_input_that_stays_empty_fails(job):
    os.utime(job.incoming, (0, pd.Timestamp("2026-02-01").timestamp()))
    assert job.run() == FAILED
