"""A series of real observations, split into a training part and validation cases."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box, resolve_box
from geodino.geo.sampling import sparsify_observations
from geodino.geo.variables import HISTORY_DAYS, MARGIN_DEGREES, detect_variable_set
from geodino.ingest import intersect_with_coverage, list_observed_days, open_observations, select
from geodino.ingest.files import expand_input_paths
from geodino.ocean.model.state import HORIZON_DAYS
from geodino.ocean.training.config import DataConfig
from geodino.ocean.training.day_store import open_day_store
from geodino.ocean.training.windows import DAY, WindowPair, find_start_days, split_window
from geodino.runtime.hashing import hash_file, hash_json

_STORE_VERSION = 1
_CHUNK_DAYS = 16
_TILE_DEGREES = (50, 32)  # bounds the memory of one validation case
_VALIDATION_DENSITY = 0.5


class Series:
    """The observations of one `[[data]]` table. Only a few days are ever in memory."""

    def __init__(self, config: DataConfig) -> None:
        self.config, self.paths = config, expand_input_paths(config.files)
        self.observations = open_observations(self.paths)
        self.has_maps = "latitude" in self.observations.dims
        box = resolve_box(config.region, config.bbox)
        self.box = intersect_with_coverage(self.observations, box)
        self.held_out = resolve_box(bbox=config.held_out)
        self.days = list_observed_days(self.observations)
        self.last_training_day, self.first_validation_day = self._split_days()
        self.training_days = self.days[self.days <= self.last_training_day]
        self._check_starts(self.training_days, "training")
        self.digest = hash_json(
            _STORE_VERSION,
            [hash_file(Path(path)) for path in self.paths],
            [config.region, config.bbox, config.held_out, str(self.last_training_day)],
        )

    def open_training_part(self, work_directory: Path) -> xr.Dataset:
        """Return all that training may see: maps from the day store, or else points."""
        if not self.has_maps:
            return self._read_training_days(self.training_days)
        chunks = np.split(
            self.training_days, range(_CHUNK_DAYS, len(self.training_days), _CHUNK_DAYS)
        )
        return open_day_store(
            work_directory / "days" / f"{Path(self.paths[0]).stem}-{self.digest}",
            lambda: (self._read_training_days(pd.DatetimeIndex(days)) for days in chunks),
        )

    def read_validation_cases(self) -> Iterator[WindowPair]:
        """Yield evenly spread cases; maps are thinned to half their cells."""
        if not self.config.validation:
            return
        starts = self._check_starts(self.days[self.days >= self.first_validation_day], "validation")
        tiles = _split_box(intersect_with_coverage(self.observations, self.held_out or self.box))
        cases = list(itertools.product(tiles, starts))
        indices = np.linspace(0, len(cases) - 1, self.config.validation_samples).round()
        for box, start in (cases[index] for index in np.unique(indices.astype(int))):
            end, day_count = start + HORIZON_DAYS * DAY, HISTORY_DAYS + HORIZON_DAYS
            window = select(self.observations, box.expand_by(MARGIN_DEGREES), end, day_count)
            past, future = split_window(window, start)
            past = sparsify_observations(past, _VALIDATION_DENSITY if self.has_maps else 1)
            yield WindowPair(past, _mask_box(future, box, keep_inside=True))

    def _read_training_days(self, days: pd.DatetimeIndex) -> xr.Dataset:
        window = select(self.observations, self.box, days[-1], (days[-1] - days[0]).days + 1)
        return _mask_box(window, self.held_out, keep_inside=False) if self.held_out else window

    def _split_days(self) -> tuple[pd.Timestamp, pd.Timestamp]:
        config, first, last = self.config, self.days[0], self.days[-1]
        if self.held_out or not config.validation:
            return last, first if self.held_out else last
        gap = (config.gap_days + 1) * DAY
        until, since = (d and pd.Timestamp(d) for d in (config.train_until, config.validate_from))
        since = since or (until + gap if until else (last - (last - first) / 5).floor("D"))
        until = until or since - gap
        if until >= since:
            raise GeoDinoError(
                f"train_until={until:%Y-%m-%d} overlaps validate_from={since:%Y-%m-%d}; "
                "put train_until first."
            )
        return until, since

    def _check_starts(self, days: pd.DatetimeIndex, purpose: str) -> pd.DatetimeIndex:
        if not len(starts := find_start_days(days)):
            raise GeoDinoError(
                f"{self.config.files[0]} leaves no two days within {HORIZON_DAYS} of each other "
                f"for {purpose}; give more days, or change train_until, validate_from or gap_days."
            )
        return starts


def _split_box(box: Box) -> list[Box]:
    def split_range(low: float, high: float, size: float) -> list[tuple[float, float]]:
        return list(itertools.pairwise(np.linspace(low, high, math.ceil((high - low) / size) + 1)))

    bands = [(box.south, min(box.north, 0)), (max(box.south, 0), box.north)]
    rows = [r for band in bands if band[0] < band[1] for r in split_range(*band, _TILE_DEGREES[1])]
    return [Box(*x, *y) for x in split_range(box.west, box.east, _TILE_DEGREES[0]) for y in rows]


def _mask_box(window: xr.Dataset, box: Box, keep_inside: bool) -> xr.Dataset:
    """Keep the observations inside the box, or those outside it; the rest becomes land."""

    def is_kept(latitude: xr.DataArray, longitude: xr.DataArray) -> xr.DataArray:
        within_longitudes = (longitude - box.west) % 360 <= box.east - box.west
        return (
            (latitude >= box.south) & (latitude <= box.north) & within_longitudes
        ) == keep_inside

    kept = is_kept(window.latitude, window.longitude)
    maps = {n: window[n].where(kept) for n in detect_variable_set(window).observed if n in window}
    window = window.assign(maps).assign_coords(sea=window.sea & kept)
    if "obs" in window.dims:
        window = window.isel(obs=is_kept(window.obs_latitude, window.obs_longitude).values)
    return window
