"""Which quantities and frames of a case are read."""

import logging
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from geodino.errors import GeoDinoError

MAX_VALUES = 1_000_000_000  # 4 GB in memory

log = logging.getLogger(__name__)


@lru_cache
def make_variable_name(quantity: str) -> str:
    """FDS's "U-VELOCITY" is `u_velocity`."""
    return "_".join(re.findall("[a-z0-9]+", quantity.lower()))


def convert_units_to_cf(units: str) -> str:
    return "degC" if units == "C" else units  # to CF, C is the coulomb


def choose_quantities(available: Iterable[str], requested: Sequence[str] | None) -> list[str]:
    names = {make_variable_name(name): name for name in available}
    if not requested:
        return list(names.values())
    requested = [requested] if isinstance(requested, str) else requested
    for quantity in requested:
        if make_variable_name(quantity) not in names:
            raise GeoDinoError(f"There is no {quantity!r} here; choose from {', '.join(names)}.")
    return [names[make_variable_name(quantity)] for quantity in requested]


def check_value_count(count: int) -> None:
    if count > MAX_VALUES:
        raise GeoDinoError(
            f"The case has {count:,} values and the limit is {MAX_VALUES:,}; "
            "read less with `quantities` or `frames`."
        )


def select_latest_frames(times: np.ndarray, name: str) -> np.ndarray:
    """Return the indices of the frames that no restart from an earlier time has superseded."""
    if not np.isfinite(times).all():
        raise GeoDinoError(f"{name} has a time that is not a number; copy the file again.")
    if (times[1:] > times[:-1]).all():
        return np.arange(len(times))
    earliest_after = np.minimum.accumulate(times[:0:-1])[::-1]
    kept = np.flatnonzero(np.append(times[:-1] < earliest_after, True))
    log.warning("%s goes back in time; left out %d earlier frames.", name, len(times) - len(kept))
    return kept


def count_common_frames(counts: Sequence[int]) -> int:
    """Return the least of the files' frame `counts`, and warn if they differ."""
    if min(counts) < max(counts):
        log.warning("The files have %d to %d frames; kept those in all.", min(counts), max(counts))
    return min(counts)
