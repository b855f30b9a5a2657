"""Times in UTC, from CF numbers, model calendars and text."""

import datetime
import re
import warnings
import zoneinfo
from contextlib import suppress

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.ingest.units import get_units, parse_numbers, to_text

DateLike = str | datetime.date | np.datetime64

_YEAR_RANGE = 1700, 2200
_YEAR_LAST = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{2})\b"
# Excludes a bare clock time, and a plain number such as a spreadsheet's count of days.
_FULL_DATE = r"\d{4}[-/.]\d+[-/.]\d|^\d{8}(?:\d{4}|\d{6})?(?:[T\s]|$)|[A-Za-z]{3}.*\d\d"
_DURATION_UNITS = r"(second|minute|hour|day)s?|s|sec|min|h|d"
# pandas reads "UTC+9" as POSIX does, nine hours west of Greenwich.
_NAMED_OFFSET = r"(?i)\s*\(?(?:UTC|GMT)\s*([-+−])\s*(\d{1,2})(?::?(\d\d)|(\.\d+))?\)?"
_ZONE_SUFFIX = r"\d:\d\d(?::[\d.]+)?\s*(?:Z|UTC|GMT|[-+]\d\d:?(?:\d\d)?)$"
ZONE_ABBREVIATION = r"local|lt|[a-z]{1,2}[sd]t|[cew]e[s]?t|hkt|sgt"


def parse_day(date: DateLike) -> pd.Timestamp:
    """Parse a date in any unambiguous spelling to its midnight in UTC."""
    day = _parse_text(np.array([str(date)]), "The date")[0]
    if pd.isna(day):
        raise GeoDinoError(f"The date is {date!r}; write it as YYYY-MM-DD.")
    return pd.Timestamp(day).normalize()


def decode_times(variable: xr.DataArray, date: DateLike | None = None) -> xr.Variable:
    """Decode CF numbers, text or cftime objects to UTC.

    Args:
        variable: Times of any shape. For text, `units` may state a date order or a time zone.
        date: The day of the last time, for durations whose units have no origin.

    Returns:
        datetime64[ns] on the same dimensions, rounded to milliseconds. NaT for missing times,
        and for dates of a model calendar that do not exist, such as 30 February.
    """
    units = get_units(variable)
    if isinstance(variable.dtype, pd.DatetimeTZDtype):
        values = variable.to_index().tz_convert(None).to_numpy()
    else:
        values = variable.values.ravel()
    if values.dtype.kind != "M" and "since" in units:
        values = _decode_numbers(variable, re.sub(_NAMED_OFFSET, _format_offset, units))
    elif values.dtype.kind in "iuf" and re.fullmatch(_DURATION_UNITS, units.lower()):
        values = _anchor_durations(variable, pd.to_timedelta(values, units.lower()), date)
    elif values.dtype.kind == "m":
        values = _anchor_durations(variable, pd.to_timedelta(values), date)
    if values.dtype.kind == "O" and values.size and hasattr(values[0], "calendar"):
        values = _convert_model_calendar(variable, values)
    if values.dtype.kind != "M":
        values = _parse_text(values, repr(variable.name), units)
    elif variable.dtype.kind == "M" and (zone := _parse_zone(units, repr(variable.name))):
        values = _convert_to_utc(pd.Series(values), zone).to_numpy()
    times = pd.DatetimeIndex(values).round("ms").as_unit("ns").to_numpy()
    return xr.Variable(variable.dims, times.reshape(variable.shape))


def _decode_numbers(variable: xr.DataArray, units: str) -> np.ndarray:
    numbers = parse_numbers(variable.variable, variable.name).ravel()
    attrs = {"units": units, "calendar": variable.attrs.get("calendar", "standard")}
    try:
        return xr.decode_cf(xr.Dataset({"time": ("step", numbers, attrs)})).time.values
    except (ValueError, OverflowError) as error:
        raise GeoDinoError(
            f"{variable.name!r} cannot be read as times in {units!r}; "
            "give it CF units, such as 'days since 1950-01-01'."
        ) from error


def _anchor_durations(
    variable: xr.DataArray, durations: pd.TimedeltaIndex, date: DateLike | None
) -> np.ndarray:
    if date is None:
        raise GeoDinoError(
            f"{variable.name!r} is in {get_units(variable) or 'durations'!r}, a unit with no "
            "origin; give the day of its last time with --date, or CF units such as "
            "'seconds since 1970-01-01'."
        )
    return (parse_day(date) + (durations - durations.max().floor("D"))).to_numpy()


def _convert_model_calendar(variable: xr.DataArray, values: np.ndarray) -> np.ndarray:
    times = pd.to_datetime([t.isoformat() for t in values], format="ISO8601", errors="coerce")
    if not pd.Series(times.year).between(*_YEAR_RANGE).any():
        raise GeoDinoError(
            f"{variable.name!r} has {values[0]} of the {values[0].calendar} calendar, which is "
            "not a real date; assign real dates to it."
        )
    return times.to_numpy()


def _parse_text(values: np.ndarray, label: str, hint: str = "") -> np.ndarray:
    """Parse each distinct text once. `hint` is the header's text, such as "dd/mm/yyyy UTC+9"."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    original = to_text(pd.Series(distinct).convert_dtypes().to_numpy()).replace("", pd.NA)
    text = original.str.replace(_NAMED_OFFSET, _format_offset, regex=True)
    is_day_first = _is_day_first(text, label, hint.lower())
    is_year_last = text.str.match(_YEAR_LAST, na=False)
    times = pd.to_datetime(
        text.where(text.str.contains(_FULL_DATE, na=False) & ~is_year_last),
        format="ISO8601",
        utc=True,
        errors="coerce",
    ).dt.as_unit("us")
    is_other = times.isna() & text.str.contains(_FULL_DATE, na=False)
    for rows, dayfirst in ((is_year_last, is_day_first), (is_other & ~is_year_last, False)):
        with warnings.catch_warnings(action="ignore"):
            parsed = pd.to_datetime(
                text[rows], format="mixed", dayfirst=dayfirst, utc=True, errors="coerce"
            )
        times = times.fillna(parsed.dt.as_unit("us"))
    if len(invalid := original[text.notna() & ~times.dt.year.between(*_YEAR_RANGE)]):
        raise GeoDinoError(
            f"{label} has {invalid.iloc[0]!r}, which is not a date; write dates as YYYY-MM-DD, "
            "and times as YYYY-MM-DD hh:mm:ss in UTC or with an offset such as +09:00."
        )
    times = times.dt.tz_localize(None)
    if zone := _parse_zone(hint, label):
        times = times.where(text.str.contains(_ZONE_SUFFIX, na=False), _convert_to_utc(times, zone))
    return times.to_numpy()[codes]


def _convert_to_utc(times: pd.Series, zone: str | datetime.tzinfo) -> pd.Series:
    return times.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").dt.tz_convert(None)


def _format_offset(match: re.Match) -> str:
    minutes = int(match[3] or 0) + round(60 * float(match[4] or 0))
    return f" {match[1].replace('−', '-')}{int(match[2]):02}:{minutes:02}"


def _parse_zone(hint: str, label: str) -> str | datetime.tzinfo | None:
    """Parse the offset or IANA zone of a header; refuse an abbreviation, which is ambiguous."""
    if match := re.search(_NAMED_OFFSET, re.sub(r"^(?=[-+]\d)", "UTC", hint)):
        return _format_offset(match).strip()
    if match := re.search(r"[A-Z][a-z]+/[A-Z][A-Za-z_/]+", hint):
        with suppress(zoneinfo.ZoneInfoNotFoundError):
            return zoneinfo.ZoneInfo(match[0])
    if match := match or re.search(rf"\b({ZONE_ABBREVIATION})\b", hint, re.IGNORECASE):
        raise GeoDinoError(
            f"{label} is in the time zone {match[0]!r}, whose offset is unknown; state it in the "
            "header, as in 'time (UTC+9)' or 'time (Asia/Tokyo)'."
        )
    return None


def _is_day_first(text: pd.Series, label: str, hint: str) -> bool:
    """Decide the order of dates such as 23/04/2026 from their values or a `hint` of dd/mm."""
    if not text.str.match(_YEAR_LAST).any():
        return False
    first, second, year = text.str.extract(_YEAR_LAST).dropna().astype(int).T.to_numpy()
    is_day_first = bool(hint.startswith("dd") or (first > 12).any())
    is_month_first = bool(hint.startswith("mm") or (second > 12).any())
    is_ambiguous = (first != second) & (is_day_first == is_month_first)
    # With a two-digit year, 23/04/26 could also be in 2023.
    is_ambiguous |= (year < 100) & (not is_month_first and not hint.startswith("dd"))
    if is_ambiguous.any():
        example = text[text.str.match(_YEAR_LAST, na=False)][is_ambiguous].iloc[0]
        raise GeoDinoError(
            f"{label} has dates such as {example!r}, where the order of day, month and year is "
            "ambiguous; write them as YYYY-MM-DD."
        )
    return is_day_first
