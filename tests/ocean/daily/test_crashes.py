"""Whatever stops a run, visitors see only whole files, and the next run gives the same site."""

import errno
import itertools
import os
import random
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from .conftest import DONE, FAILED, NOTHING_NEW, Job

# The slow imports come first, so that every kill interrupts the job's own work.
SCRIPT = """
import datetime, sys, geodino.ocean.daily.job
from geodino.cli import main
from geodino.ocean.daily import clock
from geodino.ocean.inference.registry import load_forecaster

class FixedDatetime:
    now = staticmethod(lambda zone: datetime.datetime(2026, 3, 6, 12, tzinfo=zone))

clock.datetime = FixedDatetime
load_forecaster()
print("ready", flush=True)
status = main(sys.argv[1:])
print("finished", flush=True)
sys.exit(status)
"""
DERIVED_FILES = {"index.html", "outlook.json", "alerts.atom", "scorecard.csv", "run.json"}


class Killed(BaseException):
    """Passes every handler of the job."""


@dataclass
class Trial:
    """A job with one day published, and input for `days`: new ones, or a correction of day 1."""

    job: Job
    days: tuple = (2, 3)

    def __post_init__(self):
        self.job.add_days_and_run(1)
        self.job.write_days(*self.days, strength=0.4)
        self.before = self.job.read_served_files()
        self.snapshots = {
            directory: shutil.copytree(directory, f"{directory}-snapshot")
            for directory in (self.job.site, self.job.private)
        }
        start_time = time.monotonic()
        assert self.job.run() == DONE
        self.seconds = time.monotonic() - start_time
        self.after, self.private_after = self.job.read_served_files(), self.read_private_files()

    def read_private_files(self):
        return {path: path.read_bytes() for path in self.job.private.rglob("*.nc")}

    def restore_snapshot(self):
        for directory, snapshot in self.snapshots.items():
            for path in directory.iterdir():  # the site itself can be a mount point
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            shutil.copytree(snapshot, directory, dirs_exist_ok=True)

    def assert_files_are_whole(self):
        files = self.job.read_served_files()
        assert {name for name in self.before if "/view/" not in name} <= set(files)
        for name, content in files.items():
            if name.split("/")[-1] in DERIVED_FILES:  # these have valid intermediate states
                assert content.endswith((b"</html>", b"}", b"</feed>", b"\n")), name
            else:
                assert content in (self.before.get(name), self.after.get(name)), name

    def assert_next_run_recovers(self):
        assert self.job.run() in (DONE, NOTHING_NEW)
        assert self.job.read_served_files() == self.after
        assert self.read_private_files() == self.private_after
        assert not list(self.job.directory.rglob("*.partial"))


@contextmanager
def start_process(job):
    command = [sys.executable, "-c", SCRIPT, "daily", job.config]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().strip() == b"ready"
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("fault", ["kill", "full disk"])
@pytest.mark.parametrize(
    "days", [(1,), pytest.param((2, 3), marks=pytest.mark.slow)], ids=["new issue", "new days"]
)
def test_recovery_from_fault_at_every_rename(job, monkeypatch, days, fault):
    """Files become visible only by renames, so this covers every state that a crash can leave."""
    trial, replace = Trial(job, days), os.replace
    for limit in itertools.count():
        rename_count = itertools.count()

        def replace_until_limit(*paths, limit=limit, rename_count=rename_count):
            if next(rename_count) < limit:
                return replace(*paths)
            if fault == "full disk":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            # A killed process removes no staging directory.
            patch.setattr(shutil, "rmtree", lambda path, ignore_errors: None)
            raise Killed

        trial.restore_snapshot()
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace_until_limit)
            try:
                status = job.run()
            except Killed:
                status = FAILED
        if status == DONE:
            break
        assert status == FAILED
        trial.assert_files_are_whole()
        trial.assert_next_run_recovers()
    assert limit > 8


@pytest.mark.slow
def test_recovery_from_sigkill_at_random_times(model_job):
    trial, rng = Trial(model_job), random.Random(0)
    kill_count = 0
    while kill_count < int(os.environ.get("GEODINO_TEST_KILL_COUNT", 20)):
        trial.restore_snapshot()
        with start_process(trial.job) as process:
            time.sleep(rng.uniform(0, 1.2 * trial.seconds))
            process.kill()
            kill_count += b"finished" not in process.stdout.read()
        trial.assert_files_are_whole()
        trial.assert_next_run_recovers()


@pytest.mark.slow
def test_concurrent_runs_publish_once(model_job):
    trial = Trial(model_job)
    trial.restore_snapshot()
    command = [sys.executable, "-c", SCRIPT, "daily", trial.job.config]
    processes = [subprocess.Popen(command) for _ in range(2)]
    assert sorted(process.wait() for process in processes) == [DONE, NOTHING_NEW]
    assert trial.job.read_served_files() == trial.after


@pytest.fixture
def small_disk(model_job):
    site = model_job.site
    site.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", site]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs needs Linux and root")
    yield site
    subprocess.run(["umount", "--lazy", site], check=True)


@pytest.mark.slow
def test_recovery_from_full_file_system(model_job, small_disk):
    trial, filler = Trial(model_job), small_disk / ".filler"
    byte_count = sum(map(len, trial.after.values())) - sum(map(len, trial.before.values()))
    for fraction in (0, 0.02, 0.1, 0.3, 0.6, 0.9, 1):
        trial.restore_snapshot()
        filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - int(fraction * byte_count)))
        with start_process(trial.job) as process:
            assert process.wait() == FAILED
        trial.assert_files_are_whole()
        filler.unlink()
        trial.assert_next_run_recovers()
