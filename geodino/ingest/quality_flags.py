"""A file's own quality flags. Their meaning comes from attributes or names, never from values."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.ingest.units import get_units, parse_numbers, to_text
from geodino.ingest.variable_names import find_variables

_GLOBAL_FLAG_NAMES = (
    *("qc", "qc_flag", "qcflag", "qc_primary_flag", "position_qc", "validation_flag"),
    *("quality", "quality_flag", "quality_level", "nasa_flag"),
)
_FLAG_NAME_PATTERNS = ("{}_qc", "qc_{}", "{}_qual", "{}_quality_control", "{}_flag", "{}_qc_agg")
_ALTIMETER_FLAG_NAMES = ("surface_classification_flag", "ancillary_surface_classification_flag")
_FLAG_STANDARD_NAMES = ("quality_flag", "aggregate_quality_flag")

_IN_SITU_NAME = r"qc|quality_control"  # the scale of OceanSITES, Argo, Copernicus and QARTOD
_IN_SITU_BAD_CODES = (3, 4, 6, 9)
_IN_SITU_GOOD_CODES = (1, 2, 5, 7, 8)
_ZERO_IS_GOOD_NAME = r"_qual$|validation_flag|nasa_flag|surface_classification_flag"
_GOOD_WORDS = (
    r"good|\bvalid|\bok\b|\bpass|no qc|not eval|unknown|nominal|changed|interpolated|acceptable"
    r"|\bbest|excellent|open ocean|^no (?!data)"
)
_BAD_WORDS = r"bad|fail|invalid|suspect|reject|missing|degraded|questionable|poor|not (good|valid)"

# HF radar totals state their errors without units. Above these limits, operators discard them.
_RADAR_ERROR_LIMITS = {"hdop": 1.25, "dopx": 1.25, "dopy": 1.25, "gdop": 2.0}
_MAX_NORMALISED_ERROR = 0.6


@dataclass(frozen=True, eq=False)
class QualityFlag:
    """A flag variable, still unread, and the rule that interprets its numeric codes."""

    variable: xr.DataArray
    is_bad_code: Callable[[np.ndarray], np.ndarray]

    def find_bad(self, values: np.ndarray) -> np.ndarray:
        """Return True where `values` of the flag, codes or words, reject an observation."""
        is_text = values.dtype.kind not in "biuf"
        if is_text and match_words(values, f"{_GOOD_WORDS}|{_BAD_WORDS}").any():
            return match_words(values, _BAD_WORDS)
        codes = parse_numbers(xr.Variable("value", values.ravel()), self.variable.name)
        return (self.is_bad_code(codes) & np.isfinite(codes)).reshape(values.shape)


def find_quality_flags(dataset: xr.Dataset, variable: xr.DataArray) -> list[QualityFlag]:
    """Find the flags and radar error estimates that apply to a variable, without reading them.

    Args:
        dataset: The file that holds the variable.
        variable: A height, a velocity component, or one of their coordinates.

    Returns:
        The flags whose dimensions are among the variable's.
    """
    names = [*_GLOBAL_FLAG_NAMES, *(text.format(variable.name) for text in _FLAG_NAME_PATTERNS)]
    is_altimeter = str(variable.name).lower().startswith("ssha")
    names += _ALTIMETER_FLAG_NAMES if is_altimeter else []
    names += [
        name
        for name in find_variables(dataset, _list_ancillary_names(variable))
        if re.search("qc|qual|flag", f"{name} {_get_standard_name(dataset[name])}", re.I)
        and name not in find_variables(dataset, ["flag_ice"])
    ]
    claimed = {
        name for other in dataset.variables.values() for name in _list_ancillary_names(other)
    }
    standard_names = (*_FLAG_STANDARD_NAMES, f"{_get_standard_name(variable)} status_flag")
    names += [
        str(name)
        for name, other in dataset.variables.items()
        if _get_standard_name(other) in standard_names and name not in claimed
    ]
    flags = [
        QualityFlag(dataset[name], rule)
        for name in sorted(set(find_variables(dataset, names)))
        if (rule := _build_rule(dataset[name], is_altimeter))
    ]
    flags += _find_radar_errors(dataset, variable)
    # OceanSITES puts the flag of the position on a dimension of its own, as long as time.
    sizes = set(variable.shape)
    return [
        flag
        for flag in flags
        if set(flag.variable.dims) <= set(variable.dims)
        or (str(flag.variable.name).lower() == "position_qc" and flag.variable.size in sizes)
    ]


def match_words(values: np.ndarray, pattern: str) -> np.ndarray:
    """Search `pattern` in each value as lower-case text with spaces for underscores."""
    codes, distinct = pd.factorize(values.ravel(), use_na_sentinel=False)
    words = to_text(np.asarray(distinct)).fillna("").str.lower().str.replace("_", " ")
    is_match = np.array([bool(re.search(pattern, word)) for word in words], bool)
    return is_match[codes].reshape(values.shape)


def parse_flag_codes(flag: xr.DataArray, attribute: str) -> np.ndarray:
    """Parse `flag_values` or `flag_masks`, which some products store as text."""
    declared = " ".join(map(str, np.ravel(flag.attrs.get(attribute, []))))
    return np.array(re.findall(r"(?<![\d.])-?\d+", declared), np.int64)


def _build_rule(flag: xr.DataArray, is_altimeter: bool) -> Callable | None:
    """Build the test for bad codes; None for a flag that describes something other than quality."""
    name = str(flag.name).lower()
    meanings = np.array(str(flag.attrs.get("flag_meanings", "")).split(), object)
    is_bad = match_words(meanings, _BAD_WORDS)
    is_good = match_words(meanings, _GOOD_WORDS) & ~is_bad
    values, masks = (parse_flag_codes(flag, key) for key in ("flag_values", "flag_masks"))
    is_about_quality = is_bad.any() or is_good.any() or re.search("qc|qual", name)
    if masks.size and is_about_quality:
        bits = np.bitwise_or.reduce(masks[~is_good] if masks.size == is_good.size else masks)
        return lambda codes: np.nan_to_num(codes).astype(np.int64) & bits != 0
    count = min(values.size, meanings.size)
    if is_good[:count].any():
        return lambda codes: ~np.isin(codes, values[:count][is_good[:count]])
    if is_bad[:count].any():
        return lambda codes: np.isin(codes, values[:count][is_bad[:count]])
    if re.search(_IN_SITU_NAME, name):
        return lambda codes: np.isin(codes, _IN_SITU_BAD_CODES)
    if re.search(_ZERO_IS_GOOD_NAME, name) or (is_altimeter and name == "quality_flag"):
        return lambda codes: codes != 0
    if meanings.size and not is_about_quality:
        return None

    def apply_both_conventions(codes: np.ndarray) -> np.ndarray:
        if len(ambiguous := codes[np.isin(codes, _IN_SITU_GOOD_CODES)]):
            raise GeoDinoError(
                f"The flag {flag.name!r} has the code {ambiguous[0]:g} and no `flag_meanings`, so "
                "it could be good or bad; add them, or rename it to `qc` (1 is good; 3, 4, 6 and "
                "9 are bad) or to `validation_flag` (only 0 is good)."
            )
        return codes != 0

    return apply_both_conventions


def _find_radar_errors(dataset: xr.Dataset, variable: xr.DataArray) -> list[QualityFlag]:
    limits = {
        name: _RADAR_ERROR_LIMITS[name.lower()]
        for name in find_variables(dataset, list(_RADAR_ERROR_LIMITS))
        if variable.ndim > 2  # a map; the HDOP of a GPS buoy is another quantity
    }
    for name in find_variables(dataset, [f"{variable.name}_err"]):
        if get_units(dataset[name]) == "1":
            limits[name] = _MAX_NORMALISED_ERROR
    return [
        QualityFlag(dataset[name], lambda errors, limit=limit: errors > limit)  # type: ignore[misc]
        for name, limit in limits.items()
    ]


def _list_ancillary_names(variable: xr.DataArray | xr.Variable) -> list[str]:
    listed = (str(variable.attrs.get(key, "")) for key in ("ancillary_variables", "quality_flag"))
    return " ".join(listed).replace(",", " ").split()


def _get_standard_name(variable: xr.DataArray | xr.Variable) -> str:
    return str(variable.attrs.get("standard_name", ""))
