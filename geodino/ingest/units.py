"""Numbers and their units: text to floats, fill values to NaN, and conversion to SI units."""

import re
import unicodedata
from functools import cache

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError

MAX_MAGNITUDE = 5.0  # m or m/s; no current or dynamic height exceeds it
_HEIGHT_ROLES = ("adt", "sla", "mdt")
# Without declared units, `_MAX_EXCESS_FRACTION` of the values above these imply cm or cm/s.
_MAX_UNITLESS_MAGNITUDE = {"sla": 0.75, "adt": 2.2, "mdt": 2.2}
_MAX_UNITLESS_SPEED = 2.5
_MAX_EXCESS_FRACTION = 0.25

_MIN_OBVIOUS_FILL = 999.0
_UNPACKED_FILLS = (
    -9.99,
    -9.999,
    -99,
    -99.9,
    -99.99,
    -999,
    -999.9,
    -999.99,
    99.9,
    99.99,
    999,
    999.9,
)
_PACKED_FILLS = (
    -999,
    -9999,
    9999,
    -99999,
    99999,
    -32768,
    -32767,
    32767,
    65535,
    -(2**31),
    2**31 - 1,
)
_FILL_BAND = 0.1  # relative half-width of the values that a fill value is compared with
_FILL_FREQUENCY_RATIO = 8
_MIN_VALID_SPAN = 0.2  # m or m/s

_LENGTH_PER_SECOND = re.compile(
    r"([a-z]*?met(?:er|re)s?+|[ckm]?m)[\s.*]*(?:/|per|p)?\s*(?:s|sec|seconds?)[\s*^]*(?:-1)?"
)
_BLANK_CELLS = ["", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"]
_SEXAGESIMAL = (
    r"^(?P<before>[NSEW-])?\s*(?P<degrees>\d+\.?\d*)"
    r"(?:[°º\s:-]+(?P<minutes>[0-5]?\d(?:\.\d*)?)(?:['′’\s:]+(?P<seconds>[0-5]?\d(?:\.\d*)?))?)?"
    r"[°º'′’\"″”\s]*(?P<after>[NSEW])?$"
)


def parse_numbers(variable: xr.Variable, name: object) -> np.ndarray:
    """Parse text with decimal commas, typeset minus signs, or degrees, minutes and seconds.

    Args:
        variable: Numbers or text, of any shape.
        name: The variable's name, for the error message.

    Returns:
        Numbers of the same shape; NaN for blank cells.
    """
    values = variable.values
    if values.dtype.kind in "biuf":
        return values
    text = to_text(values)
    text = text.mask(text.str.lower().isin(_BLANK_CELLS))
    text = text.str.replace(",", ".").str.replace("−", "-")
    try:
        return text.astype("Float64").to_numpy(float, na_value=np.nan).reshape(values.shape)
    except ValueError:
        numbers = pd.to_numeric(text, errors="coerce").astype("Float64")
    numbers = numbers.fillna(_parse_angles(text[numbers.isna()]))
    if len(invalid := text[text.notna() & numbers.isna()]):
        raise GeoDinoError(
            f"{name!r} has {invalid.iloc[0]!r}, which is not a number; "
            "correct it, or leave the cell empty."
        )
    return numbers.to_numpy(float, na_value=np.nan).reshape(values.shape)


def to_text(values: np.ndarray) -> pd.Series:
    """Flatten values of any type, NetCDF byte strings included, to stripped strings."""
    flat = values.astype(str) if values.dtype.kind == "S" else values
    return pd.Series(flat.ravel(), dtype=object).astype("string").str.strip()


def get_units(variable: xr.DataArray) -> str:
    """Return the declared units, under any spelling of the attribute's name, or ""."""
    declared = (text for key, text in variable.attrs.items() if key.lower() in ("units", "unit"))
    return str(next(declared, "")).strip()


@cache
def parse_unit_factor(units: str, target: str) -> float:
    """Compute the factor that converts `units`, such as "cm s-1", to `target`, such as "m/s".

    Raises:
        ValueError: `units` is unknown, or has another dimension than `target`.
    """
    text = unicodedata.normalize("NFKC", units).lower().replace("−", "-").replace("_", " ").strip()
    if match := _LENGTH_PER_SECOND.fullmatch(text):  # "ms-1" and "cm_s" are speeds here
        text = f"{match[1]}/s"
    text = re.sub(r"\bmet(er|re)s?\b", "m", re.sub(r"^(kn|kts)$", "knot", text))
    if text == target:
        return 1.0
    import pint  # takes about a second, which files in SI units are spared

    try:
        unit = pint.get_application_registry().Unit(re.sub(r"(?<=[a-z])-(?=\d)", "**-", text))
        return float((1 * unit).m_as(target))
    except Exception as error:  # pint's parser raises errors of unrelated types
        raise ValueError(f"cannot convert {units!r} to {target}") from error


def get_si_factor(variable: xr.DataArray, role: str | None = None) -> float:
    """Return the factor to m for a height or m/s for a velocity; 1 if no units are declared.

    Args:
        variable: A variable with optional `units`.
        role: Its canonical name, such as "adt" or "uo". None accepts a height or a velocity.
    """
    if not (units := get_units(variable)):
        return 1.0
    is_height = role in _HEIGHT_ROLES if role else not re.search(r"(?i)/|[-−⁻]|kn|kt|p[esh]", units)
    try:
        return parse_unit_factor(units, "m" if is_height else "m/s")
    except ValueError as error:
        expected = "height; use m, cm or mm" if is_height else "velocity; use m/s, cm/s or knots"
        raise GeoDinoError(
            f"{variable.name!r} is in {units!r}, which is not a unit of {expected}."
        ) from error


def convert_to_metres(values: np.ndarray, variable: xr.DataArray) -> np.ndarray:
    """Convert depths to m. One decibar is one metre, to within 1 %."""
    units = get_units(variable).lower()
    if units in ("", "1", "level", "dbar", "decibar", "decibars", "db"):
        return values
    return values * get_si_factor(variable, "adt")


def find_present_values(values: np.ndarray, variable: xr.DataArray, factor: float) -> np.ndarray:
    """Find the values that are neither NaN, an undeclared fill value nor outside `valid_range`.

    Args:
        values: Unpacked values in the variable's own units, of any shape.
        variable: The variable that they were read from, with its attributes and encoding.
        factor: Its factor to SI units.

    Returns:
        A boolean array of the shape of `values`.
    """
    scale = float(variable.encoding.get("scale_factor", 1))
    offset = float(variable.encoding.get("add_offset", 0))
    low, high = _get_valid_range(variable, scale, offset, factor)
    is_present = abs(values) < max(_MIN_OBVIOUS_FILL, MAX_MAGNITUDE / factor)
    is_present &= (values >= low) & (values <= high)
    if is_present.any():
        present = values[is_present]
        packed = [code * scale + offset for code in _PACKED_FILLS if scale != 1]
        low, high = present.min(), present.max()
        for fill in (*_UNPACKED_FILLS, *packed):
            tolerance = abs(fill) * 1e-6  # single precision
            if low - tolerance <= fill <= high + tolerance and _is_fill(present, fill, tolerance):
                is_present &= abs(values - fill) > tolerance
    return is_present


def convert_to_si(
    values: np.ndarray, variable: xr.DataArray, role: str | None = None
) -> np.ndarray:
    """Convert heights to m or velocities to m/s, and refuse units that cannot be the true ones.

    Args:
        values: Unpacked values in the variable's own units, of any shape.
        variable: The variable that they were read from, with its attributes and encoding.
        role: Its canonical name, such as "adt" or "uo".

    Returns:
        float32 of the same shape; NaN for fill values and beyond `MAX_MAGNITUDE`.
    """
    factor, units = get_si_factor(variable, role), get_units(variable)
    limit = _MAX_UNITLESS_MAGNITUDE.get(role or "", _MAX_UNITLESS_SPEED)
    limit = MAX_MAGNITUDE if units or not role else limit
    is_plain = factor == 1 and "scale_factor" not in variable.encoding
    if is_plain and values.size and not any(key.startswith("valid_") for key in variable.attrs):
        low, high = float(np.fmin.reduce(values, None)), float(np.fmax.reduce(values, None))
        if max(-low, high) <= limit:  # every fill value is beyond it
            return values.astype(np.float32)
    is_present = find_present_values(values, variable, factor)
    converted = (np.where(is_present, values, np.nan) * factor).astype(np.float32)
    magnitude = abs(converted)
    excess = magnitude[magnitude > limit]
    if excess.size > _MAX_EXCESS_FRACTION * np.count_nonzero(is_present):
        example = "cm" if role in _HEIGHT_ROLES else "cm/s"
        raise GeoDinoError(
            f"{variable.name!r} has values near {np.median(excess) / factor:.3g} in "
            f"{units or 'no stated unit'}, too large for the ocean; state its true unit in the "
            f"`units` attribute or the header, as in '{variable.name} ({example})'."
        )
    return np.where(magnitude <= MAX_MAGNITUDE, converted, np.float32("nan"))


def _parse_angles(text: pd.Series) -> pd.Series:
    """Parse 70.25 W or 35°30.5'N to signed degrees; NA for other text."""
    parts = text.str.extract(_SEXAGESIMAL)
    degrees, minutes, seconds = (
        parts[name].astype("Float64") for name in ("degrees", "minutes", "seconds")
    )
    angle = degrees + minutes.fillna(0) / 60 + seconds.fillna(0) / 3600
    is_negative = parts[["before", "after"]].isin(["S", "W", "-"]).any(axis=1)
    # Without a degree sign or a compass letter, "1 23" may be a number with a space in it.
    return angle.mask(is_negative, -angle).where(text.str.contains("[NSEW°º]", na=False))


def _get_valid_range(
    variable: xr.DataArray, scale: float, offset: float, factor: float
) -> tuple[float, float]:
    attrs = variable.attrs
    default = attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf)
    declared = attrs.get("valid_range", default)
    limits = pd.to_numeric(np.ravel(declared), errors="coerce").astype(float)
    if limits.size != 2 or not limits[0] < limits[1]:
        return -np.inf, np.inf
    # CF states the range in packed units, but some products state it in unpacked ones.
    unpacked = np.sort(limits * scale + offset)
    extent = 2 * abs(limits[np.isfinite(limits)]).max(initial=0) * abs(scale) * factor
    low, high = unpacked if extent > _MIN_VALID_SPAN else limits
    return low - abs(low) * 1e-6, high + abs(high) * 1e-6


def _is_fill(values: np.ndarray, fill: float, tolerance: float) -> bool:
    """Tell a fill value from a measurement equal to it: it outnumbers each similar value."""
    distance = abs(values - fill)
    if not (count := np.count_nonzero(distance <= tolerance)):
        return False
    similar = values[(distance > tolerance) & (distance < _FILL_BAND * abs(fill))]
    return not similar.size or count > _FILL_FREQUENCY_RATIO * similar.size / len(
        pd.unique(similar)
    )
