"""Speeds, directions and times, as users type and read them."""

import datetime
import math
import re

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError

TimeLike = str | datetime.date | np.datetime64

NAUTICAL_MILE = 1852.0
KNOT = NAUTICAL_MILE / 3600
SPEED_UNITS = {"kn": KNOT, "m/s": 1.0, "cm/s": 0.01, "km/h": 1 / 3.6}

_UNIT_SPELLINGS = {
    "kn": "kn|kts?|knots?",
    "m/s": "m/s(ec)?|ms-1|mps",
    "cm/s": "cm/s(ec)?|cms-1",
    "km/h": "km/h|kph",
}
# A comma before exactly three digits could separate thousands.
_SPEED = re.compile(r"(\d*\.\d+|\d+,\d\d?|\d+\.?)([a-z].*|)")


def split_speed(value: float | str, name: str = "threshold") -> tuple[float, str | None]:
    """Split a positive speed such as "1.5kn" into its number and its key in `SPEED_UNITS`.

    Args:
        value: A number, or text with or without a unit. With none, the unit returned is None.
        name: The parameter's name, for error messages.
    """
    number, unit = math.nan, None
    if not isinstance(value, str):
        number = float(value)
    elif match := _SPEED.fullmatch("".join(value.lower().split())):
        spellings = _UNIT_SPELLINGS.items()
        unit = next((key for key, pattern in spellings if re.fullmatch(pattern, match[2])), None)
        if unit or not match[2]:
            number = float(match[1].replace(",", "."))
    if not 0 < number < math.inf:
        raise GeoDinoError(
            f"Cannot use {name}={value!r}; give a positive speed with one of the units "
            f"{', '.join(SPEED_UNITS)}, as in 1.5kn."
        )
    return number, unit


def parse_speed(value: float | str, name: str = "threshold") -> float:
    """Return a speed in m/s, from a number in m/s or text such as "1.5kn" or "50 cm/s"."""
    number, unit = split_speed(value, name)
    return number * SPEED_UNITS[unit or "m/s"]


def parse_time(value: TimeLike, name: str) -> pd.Timestamp:
    """Return a time in UTC without a time zone. Text is ISO 8601, and UTC unless it has an offset.

    Args:
        value: The time.
        name: The parameter's name, for error messages.
    """
    text = re.sub(r"\s*(UTC|GMT)$", "", str(value).strip(), flags=re.IGNORECASE)
    try:
        time = pd.Timestamp(datetime.datetime.fromisoformat(text))
    except ValueError as error:
        raise GeoDinoError(
            f"Cannot use {name}={value!r}; write it as 2026-03-01T06:00 (UTC), or with its offset, "
            "as 2026-03-01T15:00+09:00."
        ) from error
    return time.tz_convert(None) if time.tz else time


def compute_direction[T: (np.ndarray, xr.DataArray)](east: T, north: T) -> T:
    """Return the direction towards which a velocity points, in degrees true from 0 to 360."""
    return np.degrees(np.arctan2(east, north)) % 360  # type: ignore[return-value]


def format_position(latitude: float, longitude: float) -> str:
    """Return a position as in 34.50°N 170.25°W."""
    longitude = (float(longitude) + 180) % 360 - 180
    north_south, east_west = "S" if latitude < 0 else "N", "W" if longitude < 0 else "E"
    return f"{abs(latitude):.2f}°{north_south} {abs(longitude):.2f}°{east_west}"
