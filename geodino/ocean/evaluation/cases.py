"""Splits a series into hindcast cases: the input up to a start date, and the truth after it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial

import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box
from geodino.geo.variables import HISTORY_DAYS, MARGIN_DEGREES, detect_variable_set
from geodino.ingest import list_observed_days, select
from geodino.ingest.times import DateLike, parse_day
from geodino.ocean.evaluation.truth import read_truths
from geodino.ocean.inference.options import MAX_DAYS

DEFAULT_START_COUNT = 8
MAX_WIDTH_DEGREES, MAX_HEIGHT_DEGREES = 90, 50  # with its margin, a forecaster's largest window


@dataclass(frozen=True)
class HindcastCase:
    """The past and the future of one start date. A forecaster receives only `window`."""

    window: xr.Dataset
    truths: Mapping[int, xr.Dataset]  # by lead in days


class HindcastDataset:
    """The cases of a box. The truth is the maps if there are any, else tracks, else drifters."""

    def __init__(
        self, observations: xr.Dataset, box: Box, days: int, history_days: int = HISTORY_DAYS
    ) -> None:
        check_integer("days", days, 1, MAX_DAYS)
        check_integer("history_days", history_days, 1, HISTORY_DAYS)
        if box.east - box.west > MAX_WIDTH_DEGREES or box.north - box.south > MAX_HEIGHT_DEGREES:
            raise GeoDinoError(
                f"The box {box} is too large to sweep; give a region or a bbox of at most "
                f"{MAX_WIDTH_DEGREES}° by {MAX_HEIGHT_DEGREES}°."
            )
        self.observations, self.box = observations, box
        self.days, self.history_days = days, history_days
        if "time" in observations.dims:
            self.source, self.dates = "maps", observations.indexes["time"]
        else:
            self.source = "tracks" if detect_variable_set(observations).height else "drifters"
            self.dates = list_observed_days(observations)
        self._read_truths = lru_cache(days + 1)(partial(read_truths, observations, box))

    def list_leads(self, start: pd.Timestamp) -> list[int]:
        """Return the leads from `start`, in days, that fall on an observed date."""
        reached = self.dates.slice_indexer(start, start + pd.Timedelta(days=self.days))
        return (self.dates[reached] - start).days.tolist()

    def select_start_dates(
        self, first: DateLike | None, last: DateLike | None, every: int | None
    ) -> pd.DatetimeIndex:
        """Select observed dates that have a later truth.

        Args:
            first: The earliest start date; None for no bound.
            last: The latest start date; None for no bound.
            every: The minimum spacing in days; None for at most `DEFAULT_START_COUNT` dates.

        Returns:
            At least one date, in ascending order.
        """
        bounds = (None if bound is None else parse_day(bound) for bound in (first, last))
        candidates = self.dates[self.dates.slice_indexer(*bounds)]
        usable = [date for date in candidates if any(self.list_leads(date))]
        if not usable:
            raise GeoDinoError(
                f"No start date has observations in the {self.days} days after it; the input "
                f"runs from {self.dates[0]:%Y-%m-%d} to {self.dates[-1]:%Y-%m-%d}. "
                "Give a longer series, or start dates within it."
            )
        if every is None:
            every = math.ceil(((usable[-1] - usable[0]).days + 1) / DEFAULT_START_COUNT)
        if every < 1:
            raise GeoDinoError(f"Cannot use every={every!r}; give 1 or more days.")
        starts = usable[:1]
        for date in usable:
            if (date - starts[-1]).days >= every:
                starts.append(date)
        return pd.DatetimeIndex(starts)

    def read_cases(self, starts: Iterable[pd.Timestamp]) -> Iterator[HindcastCase]:
        """Yield one case at a time, skipping those with no truth at lead 0 or at no later lead."""
        for start in starts:
            truths = {
                lead: sources[self.source]
                for lead in self.list_leads(start)
                if self.source in (sources := self._read_truths(start + pd.Timedelta(days=lead)))
            }
            if 0 in truths and len(truths) > 1:
                box = self.box.expand_by(MARGIN_DEGREES)
                yield HindcastCase(select(self.observations, box, start, self.history_days), truths)


def check_integer(name: str, value: int, minimum: int, maximum: int) -> None:
    """Raise `GeoDinoError` unless the parameter `name` is an integer within inclusive bounds."""
    if not (minimum <= value <= maximum and value == int(value)):
        raise GeoDinoError(
            f"Cannot use {name}={value!r}; give an integer from {minimum} to {maximum}."
        )
