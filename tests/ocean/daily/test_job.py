import shutil

import pytest
import xarray as xr
from filelock import FileLock

import geodino
from geodino.runtime.paths import ASSETS

from .conftest import DONE, FAILED, NOTHING_NEW, REGION, format_day, make_map


def get_backfill_flags(job):
    return {day: run.caught_up for day, run in job.read_runs().items()}


def test_polling_changes_no_file(job):
    assert job.run() == NOTHING_NEW
    assert not job.read_served_files()
    job.write_days(1)
    job.add_days_and_run(2)
    files = job.read_served_files()
    assert files["bay/latest.nc"] == files[f"bay/{format_day(2)}/forecast.nc"]

    times = {path: path.stat().st_mtime_ns for path in job.site.rglob("[!.]*")}
    job.write_days(2)
    (job.incoming / f"{format_day(1)}.nc").unlink()
    assert job.run() == job.run("--date", format_day(3)) == NOTHING_NEW
    assert {path: path.stat().st_mtime_ns for path in job.site.rglob("[!.]*")} == times


def test_private_observations_reproduce_forecast(model_job):
    job = model_job
    job.write_days(1, 2)
    job.add_days_and_run(3)
    assert not list(job.site.rglob("observations*"))
    assert f"{format_day(3)}.nc" not in job.read_page()
    archived = geodino.open_observations(job.private / "bay" / format_day(3) / "observations.nc")
    assert archived.sizes["time"] == 3
    for observations in (archived, geodino.open_observations(job.incoming)):
        again = observations.geodino.forecast(bbox=(152, 155, 32, 35), days=2)
        xr.testing.assert_allclose(again, geodino.open_forecast(job.bay / "latest.nc"))


def test_corrected_newest_day_gives_new_issue(job):
    job.configure(exports='["csv"]')
    job.add_days_and_run(1)
    (notes := job.bay / format_day(1) / "notes.txt").write_text("mine")
    previous_export = (job.bay / "latest.csv").read_bytes()
    job.write_days(1, strength=0.5)
    assert job.run() == DONE
    with geodino.open_forecast(job.bay / "latest.nc") as latest:
        assert latest.issue == job.read_runs()[1].issue == 2
        assert float(latest.ugos[0].max()) == pytest.approx(0.5, abs=0.02)
    assert (job.bay / "latest.csv").read_bytes() != previous_export
    assert notes.read_text() == "mine"


def test_missed_days_are_backfilled_and_not_scored(job):
    job.configure(days=4)
    job.add_days_and_run(1)
    job.write_days(2, 3)
    job.add_days_and_run(4, 5)
    assert get_backfill_flags(job) == {1: False, 2: True, 3: True, 4: False, 5: False}
    assert geodino.open_forecast(job.bay / format_day(2) / "forecast.nc").caught_up
    assert job.read_scorecard()[["start", "valid"]].values.tolist() == [
        [format_day(start), format_day(valid)] for start, valid in [(1, 4), (1, 5), (4, 5)]
    ]


def test_earlier_date_is_backfill_without_later_observations(job):
    job.write_days(2, 3)
    assert job.run("--date", format_day(1)) == FAILED
    assert job.run("--date", format_day(2)) == DONE
    assert get_backfill_flags(job) == {2: True}
    assert xr.load_dataset(job.private / "bay" / format_day(2) / "observations.nc").time.size == 1


def test_failed_region_is_shown_and_others_are_published(job, caplog):
    job.configure(regions='[regions.agulhas]\ninput = "absent"\n' + REGION)
    job.write_days(1)
    assert job.run() == FAILED
    assert "agulhas: There is no input file" in caplog.text
    assert (job.bay / "latest.nc").exists()
    assert "last update of this region failed" in job.read_page()
    assert "absent" not in job.read_page()


def test_bundled_sample_is_refused(job, caplog):
    shutil.copy(ASSETS / "sample_global.nc", job.incoming)
    assert job.run() == FAILED
    assert "bundled sample" in caplog.text


def test_second_run_exits_while_locked(job):
    job.write_days(1)
    staging_directory = job.bay / ".abcdefgh.partial"
    staging_directory.mkdir(parents=True)
    with FileLock(job.site / ".lock"):
        assert job.run() == NOTHING_NEW
    assert staging_directory.exists() and not job.read_served_files()


@pytest.mark.parametrize(
    "name", ["index.html", "alerts.atom", "bay/latest.nc", f"bay/{format_day(1)}/notes.txt"]
)
def test_foreign_file_is_not_replaced(job, name):
    (job.site / name).parent.mkdir(parents=True)
    (job.site / name).write_text("mine, not caught_up")
    job.write_days(1)
    assert job.run() == FAILED
    assert job.read_served_files() == {name: b"mine, not caught_up"}


def test_deleted_first_day_is_published_again(job):
    job.add_days_and_run(1, 2)
    shutil.rmtree(job.bay / format_day(1))
    assert job.run() == DONE
    assert get_backfill_flags(job) == {1: True, 2: False}


def test_retention_deletes_own_old_files_and_keeps_scores(job):
    job.configure(days=1)
    job.add_days_and_run(1, 2, 3)
    (job.bay / format_day(1) / "forecast.csv").write_text("mine")
    job.configure("keep_days = 1", days=1)
    assert job.run() == DONE
    assert {path.name for path in (job.bay / format_day(1)).iterdir()} == {
        "run.json",
        "forecast.csv",
    }
    archived = sorted(path.parent.name for path in job.private.rglob("*.nc"))
    assert archived == [format_day(2), format_day(3)]
    assert len(job.read_scorecard()) == 2 and len(list(job.incoming.iterdir())) == 3
    assert job.run() == NOTHING_NEW


def test_forecast_of_moved_box_is_not_scored(job, caplog):
    job.add_days_and_run(1)
    (job.incoming / f"{format_day(1)}.nc").unlink()
    job.write_map(2, make_map(2).assign_coords(longitude=lambda maps: maps.longitude + 20))
    job.configure(regions=REGION.replace("152, 155", "172, 175"))
    assert job.run() == DONE
    assert job.read_scorecard().empty and "is not scored" in caplog.text
