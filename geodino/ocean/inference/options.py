"""The options of an ocean forecast, for the command, the accessor and the daily job."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date as Date
from numbers import Integral
from pathlib import Path

import numpy as np

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box, resolve_box

MAX_DAYS = 30
MAX_MEMBERS = 100
MAX_SEED = 2**32 - 1


@dataclass(frozen=True, kw_only=True)
class ForecastOptions:
    """What to forecast, and how. Invalid values raise GeoDinoError on construction.

    The class attributes are the defaults of every interface.

    Attributes:
        region: A name in `geo.regions.REGIONS`. Without it or `bbox`, the input's extent.
        bbox: West, east, south and north, in degrees.
        density: The fraction of each day's sea cells or points that is kept, in (0, 1].
        sampling: The pattern in which they are kept: "random", "fixed" or "tracks".
        seed: The seed of the sampling and of the ensemble.
        date: The start day; by default the input's last.
        days: The longest lead, 0 to `MAX_DAYS`.
        members: The ensemble size; 0 for a deterministic forecast.
        model: A weights file; by default the bundled one.
        device: "auto", "cpu", "cuda" or "mps".
        scheduler: The address of a dask scheduler; by default tiles run in local threads.
        method: A name in `registry.METHODS`.
    """

    region: str | None = None
    bbox: Sequence[float] | None = None
    density: float = 1.0
    sampling: str = "random"
    seed: int = 0
    date: str | Date | np.datetime64 | None = None
    days: int = 10
    members: int = 0
    model: str | Path | None = None
    device: str = "auto"
    scheduler: str | None = None
    method: str = "geodino"

    def __post_init__(self) -> None:
        from geodino.geo.sampling import check_sampling

        resolve_box(self.region, self.bbox)
        check_sampling(self.density, self.sampling)
        for name, limit in {"days": MAX_DAYS, "members": MAX_MEMBERS, "seed": MAX_SEED}.items():
            value = getattr(self, name)
            if not isinstance(value, Integral) or not 0 <= int(value) <= limit:
                raise GeoDinoError(
                    f"Cannot use {name}={value!r}; give a whole number from 0 to {limit}."
                )

    @property
    def box(self) -> Box | None:
        """The box of `region` or `bbox`; None for the input's extent."""
        return resolve_box(self.region, self.bbox)
