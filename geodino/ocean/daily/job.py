"""One run of the daily job: every region's new issues and scores, then the derived files."""

import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import date, timedelta
from enum import IntEnum
from functools import partial

import xarray as xr
from filelock import FileLock, Timeout

from geodino.errors import GeoDinoError
from geodino.geo.variables import HISTORY_DAYS
from geodino.ingest import intersect_with_coverage
from geodino.ingest.copernicus import NotYetPublished
from geodino.ingest.times import DateLike, parse_day
from geodino.ocean.daily import archive as storage
from geodino.ocean.daily import page
from geodino.ocean.daily.archive import FORECAST_FILE, LATEST, SCORECARD, Archive, Run
from geodino.ocean.daily.clock import get_current_date
from geodino.ocean.daily.feed import Feed, inspect_feed
from geodino.ocean.daily.migration import move_served_observations, upgrade_records
from geodino.ocean.daily.publish import needs_new_issue, publish_issue
from geodino.ocean.daily.scorecard import COLUMNS, build_scorecard, update_scores
from geodino.ocean.daily.settings import DailyConfig
from geodino.ocean.daily.sources import CopernicusProvider, open_input_directory
from geodino.ocean.daily.view import update_exports, update_view
from geodino.runtime.formats import FORECAST
from geodino.runtime.outputs import identify_file

logger = logging.getLogger(__name__)

LOCK = ".lock"
VIEW_RUN_COUNT = 14  # the newest runs, whose missing page data is written


class JobStatus(IntEnum):
    """Ordered so that the status of a run is the greatest of its steps'."""

    NOTHING_NEW = 0
    DONE = 1
    FAILED = 2


def run_daily(settings: DailyConfig, date: DateLike | None = None) -> JobStatus:
    """Publish the newest day, any days missed before it, the scores and the page.

    Args:
        settings: The job's configuration.
        date: The start day to publish instead of the newest. The feed's age is then not checked.
    """
    start = None if date is None else parse_day(date).date()
    settings.output.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(settings.output / LOCK).acquire(blocking=False)
    except Timeout:
        logger.warning("Another run holds the lock of %s; exiting.", settings.output)
        return JobStatus.NOTHING_NEW
    with lock:
        page.check_page_paths(settings.output)
        storage.clear_staging(settings.output)
        move = partial(move_served_observations, settings.output, settings.archive)
        statuses = [_run_step("archive", move)]
        sections = []
        for name in settings.regions:
            job = RegionJob(name, settings, start)
            statuses.append(job.run())
            sections.append(job.section)
        return max(*statuses, _run_step("page", partial(page.update_page, settings, sections)))


def _run_step(label: str, step: Callable[[], bool]) -> JobStatus:
    """Run a step that returns whether it changed anything, and log its failure."""
    try:
        return JobStatus.DONE if step() else JobStatus.NOTHING_NEW
    except NotYetPublished as reason:
        logger.info("%s: %s", label, reason)
        return JobStatus.NOTHING_NEW
    except (GeoDinoError, OSError) as error:
        logger.error("%s: %s", label, error)
    except Exception:
        logger.exception("%s: unexpected failure", label)
    return JobStatus.FAILED


class RegionJob:
    """One region's part of a run. `section` collects what the page shows of it."""

    def __init__(self, name: str, settings: DailyConfig, start: date | None) -> None:
        self.name, self.settings, self.start = name, settings, start
        self.region = settings.regions[name]
        self.box = self.region.get_box(name)
        self.archive = Archive(settings.output / name, settings.archive / name)
        self.section = page.Section(name, self.archive)
        self.status = JobStatus.NOTHING_NEW
        self.has_issued = False

    def run(self) -> JobStatus:
        """Run every step. A failure stops only the steps that depend on it."""
        if self._run_step(self._prepare_directories):
            self._run_step(self._update_forecasts)
            self._run_step(self._update_latest)
            runs = self.section.runs
            for run in runs[-VIEW_RUN_COUNT:]:
                is_latest = run is runs[-1]
                self._run_step(partial(update_view, self.archive, self.settings, run, is_latest))
            if runs:
                self._run_step(partial(update_exports, self.archive, self.settings, runs[-1]))
                self._run_step(self._check_feed_age)
        self.section.has_failed = self.status == JobStatus.FAILED
        return self.status

    def _run_step(self, step: Callable[[], bool]) -> bool:
        status = _run_step(self.name, step)
        self.status = max(self.status, status)
        return status != JobStatus.FAILED

    def _prepare_directories(self) -> bool:
        directory = self.archive.directory
        storage.clear_staging(directory)
        storage.clear_staging(self.archive.private_directory)
        self.archive.apply_pending_issues()
        if not self.archive.list_record_paths():
            if identify_file(directory / LATEST) != FORECAST:
                storage.check_replaceable(directory / LATEST)
            storage.check_replaceable(directory / SCORECARD, marker=",".join(COLUMNS[:-1]))
        has_changed = upgrade_records(self.archive, self.box)
        self.section.runs = self.archive.read_runs()
        return has_changed

    def _update_forecasts(self) -> bool:
        if self.region.input:
            observations, skipped_count = open_input_directory(self.region, self.settings)
            newest = None
        else:
            provider, skipped_count = CopernicusProvider(self.name, self.settings), 0
            newest = min(provider.fetch_newest_day(), get_current_date())
            last = self._resolve_start(newest)
            missing = self._list_missing_days(last)
            # A published map changes only days later, but tracks arrive all day.
            runs = self.section.runs
            if not missing and (last < newest or "maps" in runs[-1].truth_counts):
                raise NotYetPublished(f"Nothing new to forecast from; the input ends on {newest}.")
            observations = provider.open_days(min(missing, default=last), last)
        with observations:
            feed = self._inspect_feed(observations, skipped_count)
            if feed.days:
                self._publish_issues(feed, max(feed.days), newest)
                self._run_step(partial(update_scores, self.archive, self.box, feed))
        if feed.rejected_maps and (day := max(feed.rejected_maps)) >= max(feed.days, default=day):
            raise GeoDinoError(
                f"The newest map, of {day}, was rejected: {feed.rejected_maps[day]}; "
                "check the feed."
            )
        if not feed.days and not self.section.runs:
            raise GeoDinoError(
                f"The input has no value in {self.box} up to today; check it and the bbox."
            )
        return False

    def _inspect_feed(self, observations: xr.Dataset, skipped_count: int) -> Feed:
        if "latitude" in observations.dims:
            intersect_with_coverage(observations, self.box)  # refuses maps of another area
        feed = inspect_feed(
            observations,
            self.box,
            last_day=self.start,
            day_count=self.settings.catch_up_days + HISTORY_DAYS,
            published_maps={
                run.start: run.map_digest for run in self.section.runs if run.map_digest
            },
        )
        for notice in feed.notices:
            logger.warning("%s: %s", self.name, notice)
        if skipped_count:
            notice = f"Input files that could not be read were skipped: {skipped_count}."
            feed = replace(feed, notices=[*feed.notices, notice])
        self.section.notices = feed.notices
        return feed

    def _publish_issues(self, feed: Feed, last_observed: date, newest: date | None) -> None:
        """`newest` is the provider's newest day, where that is known without its observations."""
        if newest is None or self.start is None:
            newest = last_observed
        last = self._resolve_start(newest)
        published = {run.start: run for run in self.section.runs}
        if last not in feed.days and last not in published:
            raise GeoDinoError(f"Nothing usable was observed here on {last}; choose another date.")
        newest = max(newest, *published) if published else newest
        days = [day for day in self._list_missing_days(last) if day in feed.days]
        is_current = last == newest and last in published and last in feed.days
        if is_current and needs_new_issue(published[last], self.settings, self.box, feed):
            days.append(last)
        for day in reversed(days):  # the newest matters most
            self._run_step(
                partial(self._publish_issue, feed, day, day < newest, published.get(day))
            )
        if not days:
            logger.info(
                "%s: nothing new to forecast from; the input ends on %s.", self.name, newest
            )

    def _publish_issue(
        self, feed: Feed, day: date, is_backfill: bool, previous: Run | None
    ) -> bool:
        run = publish_issue(
            self.archive,
            self.settings,
            self.box,
            feed,
            day,
            is_backfill=is_backfill,
            previous=previous,
        )
        remarks = ", caught up" * is_backfill + ", provisional" * (not run.is_complete)
        logger.info("%s: published %s, issue %d%s.", self.name, day, run.issue, remarks)
        self.has_issued = True
        return True

    def _resolve_start(self, newest: date) -> date:
        if self.start and self.start > newest:
            raise NotYetPublished(f"The observations end on {newest}, before {self.start}.")
        return self.start or newest

    def _list_missing_days(self, last: date) -> list[date]:
        """Return the unpublished days to `last`, from the job's first and within the limit."""
        first = min(self.archive.update_first_start() or last, last)
        day_count = min((last - first).days, self.settings.catch_up_days)
        days = {last - timedelta(offset) for offset in range(day_count + 1)}
        return sorted(days - {run.start for run in self.section.runs})

    def _update_latest(self) -> bool:
        runs = self.section.runs = self.archive.read_runs()
        if not runs:
            return False
        self.archive.update_first_start()
        forecast_path = self.archive.get_path(runs[-1].start, FORECAST_FILE)
        scorecard = build_scorecard(runs).to_csv(index=False, lineterminator="\n")
        has_changed = self.archive.update_latest(forecast_path, FORECAST)
        has_changed |= storage.write_if_changed(self.archive.directory / SCORECARD, scorecard)
        if self.settings.keep_days is not None:
            has_changed |= self.archive.prune(runs, self.settings.keep_days)
        return has_changed

    def _check_feed_age(self) -> bool:
        """A run that issues a forecast has a working feed, even if it replays past dates."""
        newest = self.section.runs[-1].start
        age_days = (get_current_date() - newest).days
        if self.start or self.has_issued or age_days <= self.settings.max_age_days:
            return False
        self.section.has_stopped = True
        raise GeoDinoError(
            f"The feed has stopped: its newest usable day, {newest}, is {age_days} days old, and "
            f"max_age_days is {self.settings.max_age_days}; check the feed, or raise that limit."
        )
