"""Assign the days of a request to datasets. Only a dataset that the request needs can fail it."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd

from geodino.errors import GeoDinoError
from geodino.geo.variables import HISTORY_DAYS
from geodino.ingest.copernicus.request import (
    ENDED_MISSION_DATASETS,
    ENDED_MISSIONS_BEFORE,
    MEAN_SURFACE_PRODUCT,
    NotYetPublished,
    Request,
    get_product_series,
)
from geodino.ingest.copernicus.toolbox import DatasetMetadata, DatasetNotListed, fetch_metadata

logger = logging.getLogger(__name__)

MAX_LATENCY_DAYS = 3  # near-real-time data that is older than this logs a warning
MAX_INITIAL_FAILURES = 3  # failed look-ups, with no success, that mean the service is down
MULTI_YEAR, NEAR_REAL_TIME = "_my_", "_nrt_"  # as in dataset IDs
_HISTORY = pd.Timedelta(days=HISTORY_DAYS - 1)


@dataclass(frozen=True)
class Assignment:
    """The days to read from one dataset. The download can succeed without an optional one."""

    metadata: DatasetMetadata
    days: pd.DatetimeIndex
    is_optional: bool


@dataclass
class Catalogue:
    """The look-up of one product: the datasets found in each series, and the errors by ID."""

    product: str
    series: list[list[DatasetMetadata]] = field(default_factory=list)
    errors: dict[str, GeoDinoError] = field(default_factory=dict)

    @property
    def datasets(self) -> list[DatasetMetadata]:
        return [metadata for series in self.series for metadata in series]

    def check_available(self, id_part: str = "") -> None:
        """Raise if every look-up of an ID that contains `id_part` failed, preferring an outage."""
        errors = [error for dataset, error in self.errors.items() if id_part in dataset]
        if errors and not any(id_part in metadata.dataset for metadata in self.datasets):
            raise min(reversed(errors), key=lambda error: isinstance(error, DatasetNotListed))


def build_plan(request: Request) -> list[Assignment]:
    """Choose the datasets of a request.

    Args:
        request: Its product may be "A+B". B is then read only from the last day of A, which
            already contains B's earlier observations, and may be unavailable.

    Returns:
        The assignments, with those of A first.
    """
    catalogue, *supplements = (_fetch_catalogue(name, request) for name in request.product_names)
    newer_days = [metadata.last_day for each in supplements for metadata in each.datasets]
    days = _resolve_period(request, catalogue, newer_days)
    is_optional = len(catalogue.series) > 1
    plan = [
        assignment
        for series in catalogue.series
        for assignment in _assign_days(days, series, is_optional)
    ]
    if not plan:
        raise GeoDinoError(f"{request.product} has a gap over that period; choose other dates.")
    for supplement in supplements:
        days = pd.date_range(days[-1], request.end or max([days[-1], *newer_days]))
        plan += [each for series in supplement.series for each in _assign_days(days, series, True)]
    for each in (catalogue, *supplements):
        for dataset, error in each.errors.items():
            cause = "Copernicus does not list it." if isinstance(error, DatasetNotListed) else error
            logger.warning("Continuing without %s: %s", dataset, cause)
    return plan


def _fetch_catalogue(product: str, request: Request) -> Catalogue:
    start = request.start or (request.end and request.end - _HISTORY)
    product_series = get_product_series(product)
    skips_ended = len(product_series) > 1 and not (start and start < ENDED_MISSIONS_BEFORE)
    catalogue, failure_count = Catalogue(product), 0
    for series in product_series:
        catalogue.series.append([])
        for dataset in series:
            if skips_ended and dataset in ENDED_MISSION_DATASETS:
                continue
            try:
                catalogue.series[-1].append(fetch_metadata(dataset))
            except GeoDinoError as error:
                catalogue.errors[dataset] = error
                failure_count += not isinstance(error, DatasetNotListed)
        if failure_count >= MAX_INITIAL_FAILURES and not catalogue.datasets:
            break
    return catalogue


def _resolve_period(
    request: Request, catalogue: Catalogue, newer_days: list[pd.Timestamp]
) -> pd.DatetimeIndex:
    """Return the days to read from `catalogue`. `request.end` may be as late as `newer_days`."""
    catalogue.check_available()
    first = min(metadata.first_day for metadata in catalogue.datasets)
    last = max(metadata.last_day for metadata in catalogue.datasets)
    end = pd.Timestamp(request.end or last)
    if not request.end or end > last:
        catalogue.check_available(NEAR_REAL_TIME)  # or old multi-year data would pass as the newest
    if last < end <= max(newer_days, default=last):
        end = last
    start = pd.Timestamp(request.start or max(first, end - _HISTORY))
    if catalogue.product == MEAN_SURFACE_PRODUCT:
        start = end
    coverage = f"Copernicus has {catalogue.product} from {first:%Y-%m-%d} to {last:%Y-%m-%d}"
    if (latest := max(start, end)) > last:
        raise NotYetPublished(f"{coverage}, not for {latest:%Y-%m-%d}; ask for less, or try later.")
    if (earliest := min(start, end)) < first:
        catalogue.check_available(MULTI_YEAR)
        raise GeoDinoError(f"{coverage}, not for {earliest:%Y-%m-%d}; choose a later date.")
    age_days = (pd.Timestamp.now() - last).days
    if not request.end and age_days > MAX_LATENCY_DAYS:
        logger.warning("%s only: the newest day is %d days old.", coverage, age_days)
    return pd.date_range(start, end)


def _assign_days(
    days: pd.DatetimeIndex, series: list[DatasetMetadata], is_optional: bool
) -> Iterator[Assignment]:
    """Prefer one dataset for all `days`, since a change of dataset adds a spurious step."""
    complete = [each for each in series if each.first_day <= days[0] and days[-1] <= each.last_day]
    previous = None
    for metadata in complete[:1] or series:
        if (is_covered := (metadata.first_day <= days) & (days <= metadata.last_day)).any():
            if previous:
                logger.warning(
                    "%s takes over from %s after %s; expect a small step there.",
                    *(metadata.dataset, previous.dataset, previous.last_day.date()),
                )
            yield Assignment(metadata, days[is_covered], is_optional)
            previous, days = metadata, days[~is_covered]
