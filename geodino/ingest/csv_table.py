"""CSV files and DataFrames as Datasets: points on the dimension `row`, or maps."""

import csv
import itertools
import re
import unicodedata
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.ingest.limits import MAX_TABLE_BYTES, check_size
from geodino.ingest.times import ZONE_ABBREVIATION, decode_times
from geodino.ingest.units import get_units, parse_numbers, to_text
from geodino.ingest.variable_names import find_variables, recognise_variables

_MAX_TITLE_LINES = 200
_DELIMITERS = ",;\t|"
# "EWCT LEVEL2 (meter/second)" and THREDDS's 'u[unit="m/s"]' are a name and a unit.
_HEADING = re.compile(
    r"^[#\s]*(.*?)(?:\s+LEVEL\d+)?\s*(?:[(\[](?:units?=)?\"?(.*?)\"?[)\]])?\s*$", re.I | re.S
)
_UNIT_SUFFIX = re.compile(
    r"(.+?)[_\s]((?:deg|degrees|°)(?:[_\s]?(?:[nsewt]|north|south|east|west|true))?|rad|[cm]?m|ft"
    r"|[cm]?m(?:[_/\s]|p|_per_)?s(?:ec)?(?:[-_]?1)?|knots?|kts?|kn|km[_/]?h|kph|mph)",
    re.I,
)
_TIME_SUFFIX = re.compile(
    rf"(.*(?:time|date|stamp))[_\s]((?:utc|gmt)(?:[-+][\d:]+)?|{ZONE_ABBREVIATION})", re.I
)
_AXIS_SUFFIX = re.compile(
    r"(lat|latitude|lon|long|longitude)[_\s]([nsew]|north|south|east|west)", re.I
)
_ZONE_COLUMNS = ("timezone", "time_zone", "tz", "utc_offset")
_TIME_COLUMNS = ("time", "datetime", "date_time", "timestamp", "date")
_MIN_GRID_CELLS = 6
_MIN_GRID_FILL = 0.1  # fraction of the cells that have a row; land is often omitted


def read_table(path: Path, naming: Mapping[str, str]) -> xr.Dataset:
    """Read a UTF-8 CSV file that has a latitude column.

    Args:
        path: The file. Its header may follow a title, and precede a row of units.
        naming: The user's names for roles, as `parse_naming` returns them.

    Returns:
        What `convert_dataframe` returns for its cells, which are still text.
    """
    check_size(path.stat().st_size, MAX_TABLE_BYTES, f"bytes in {path.name}")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = list(itertools.islice(file, _MAX_TITLE_LINES))
        header_index, delimiter, headings = _find_header(lines, naming, path.name)
        units = _parse_units_row(lines[header_index + 1 : header_index + 2], delimiter)
        file.seek(0)
        for _ in range(header_index + 1 + bool(units)):
            file.readline()
        try:
            with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
                cells = pd.read_csv(
                    file,
                    sep=delimiter,
                    names=range(len(headings)),
                    index_col=False,
                    dtype=object,
                    keep_default_na=False,
                    skipinitialspace=delimiter != "\t",
                )
        except (pd.errors.ParserWarning, pd.errors.ParserError) as error:
            raise GeoDinoError(
                f"{path.name} has rows that do not fit its {len(headings)} headings; close any "
                "open quote, and with decimal commas separate the columns by semicolons."
            ) from error
    cells = cells.fillna("")
    is_repeated_header = (cells == headings).any(axis=1) & (cells[1] == headings[1])
    cells = cells[~is_repeated_header & (cells != "").any(axis=1)]
    return convert_dataframe(cells.set_axis(headings, axis=1), naming, units)


def convert_dataframe(
    frame: pd.DataFrame, naming: Mapping[str, str], units: list[str] | None = None
) -> xr.Dataset:
    """Convert a table to a Dataset with one variable for each column and named index level.

    Args:
        frame: The table. A heading may state units, as in "u (cm/s)" or "u_kt".
        naming: The user's names for roles, as `parse_naming` returns them.
        units: The units of each column, for headings that state none.

    Returns:
        Variables on `row`; or on the table's time, depth, latitude and longitude axes, if its
        rows are the cells of a grid.
    """
    if isinstance(frame.index, pd.DatetimeIndex) and not frame.index.name:
        frame = frame.rename_axis("time")
    frame = frame.reset_index([name for name in frame.index.names if name and name not in frame])
    table = xr.Dataset()
    for (heading, column), row_unit in zip(
        frame.items(), itertools.chain(units or [], itertools.repeat("")), strict=False
    ):
        name, unit = _split_heading(str(heading), naming)
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            column, unit = column.dt.tz_convert(None), "UTC"
        # Of several levels, the first is the top one. A local time yields to any other.
        if name and (name not in table or re.fullmatch(ZONE_ABBREVIATION, table[name].units, re.I)):
            table[name] = "row", column.to_numpy(), {"units": unit or row_unit}
    table = _apply_zone_column(_join_date_and_time(table))
    table = _expand_flag_digits(table, list(map(str, frame.columns)))
    return _pivot_grid_rows(_pivot_long_to_wide(table), naming)


def parse_coordinate(variable: xr.DataArray) -> np.ndarray:
    """Parse latitudes or longitudes to degrees north or east, from units such as °S too."""
    degrees = parse_numbers(variable.variable, variable.name).astype(float)
    units = get_units(variable).lower()
    if not re.fullmatch(r"(°|º|deg|degrees?)?[\s_]*(s|w|south|west)", units):
        return np.degrees(degrees) if units.startswith("rad") else degrees
    if (degrees < 0).any():
        raise GeoDinoError(
            f"{variable.name!r} is in {get_units(variable)!r} and has negative values, so its "
            "sign is ambiguous; give signed degrees north and east."
        )
    return -degrees


def _split_heading(heading: str, naming: Mapping[str, str]) -> tuple[str, str]:
    """Split a heading into its name and unit. A name that is in `naming` keeps its suffix."""
    name, unit = _HEADING.findall(unicodedata.normalize("NFKC", heading.replace("º", "°")))[0]
    matches = (pattern.fullmatch(name) for pattern in (_UNIT_SUFFIX, _TIME_SUFFIX, _AXIS_SUFFIX))
    suffixed = None if unit else next(filter(None, matches), None)
    bare_name, unit = suffixed.groups() if suffixed else (name, unit)
    given = {text.lower() for text in naming.values() if text}
    name = next((text for text in (heading.strip(), name) if text.lower() in given), bare_name)
    return name, re.sub(r"(?i)^km_?h$", "km/h", unit)


def _find_header(
    lines: list[str], naming: Mapping[str, str], file_name: str
) -> tuple[int, str, list[str]]:
    """Find the index, delimiter and headings of the first line that names the position."""
    latitude = {"latitude", "lat", naming.get("latitude", "lat").lower()}
    longitude = {"longitude", "lon", "long", "lng"}
    for (index, line), delimiter in itertools.product(enumerate(lines), _DELIMITERS):
        headings = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        names = {_split_heading(heading, naming)[0].lower() for heading in headings}
        if names & latitude and (len(names) > 2 or names & longitude):
            return index, delimiter, headings
    raise GeoDinoError(
        f"{file_name} has no header with a latitude column; save it as UTF-8 CSV with one, "
        "or name yours with --variables latitude=NAME,longitude=NAME."
    )


def _parse_units_row(lines: list[str], delimiter: str) -> list[str]:
    """Parse ERDDAP's second header row; empty if the row holds data."""
    cells = [cell.strip(" ()[]") for cell in next(csv.reader(lines, delimiter=delimiter), [])]
    is_data = any(re.match(r"[-+−.NSEW]?\d+([^\d\s]?\d|°)", cell) for cell in cells)
    return [] if is_data or not any(cell[:1].isalpha() for cell in cells) else cells


def _join_date_and_time(table: xr.Dataset) -> xr.Dataset:
    names = {str(name).lower(): name for name in table}
    if not {"date", "time"} <= set(names):
        return table
    date, time = table[names["date"]], table[names["time"]]
    clock = to_text(time.values).fillna("")
    if clock.str.match(r"\d\d?:\d\d").any():
        days = np.datetime_as_string(date.values, "D") if date.dtype.kind == "M" else date.values
        joined = to_text(days) + " " + clock
        units = f"{get_units(date)} {get_units(time)}".strip()
        table[time.name] = "row", joined.to_numpy(object), {"units": units}
    return table


def _apply_zone_column(table: xr.Dataset) -> xr.Dataset:
    """Move the zone of a column such as `timezone` into the units of the times that state none."""
    for name in find_variables(table, _ZONE_COLUMNS)[:1]:
        zones = to_text(table[name].values).replace("", pd.NA).dropna().unique()
        if len(zones) > 1:
            raise GeoDinoError(
                f"{name!r} has several time zones ({zones[0]}, {zones[1]}); give times in UTC, or "
                "each with its offset, as in 06:00+09:00, and delete that column."
            )
        for time in find_variables(table, _TIME_COLUMNS)[: len(zones)]:
            if not re.search("utc|gmt|since", table[time].attrs["units"], re.I):
                zone = re.sub(
                    r"^\+?(?=\d)|^(?=-\d)", "UTC" if "-" in zones[0] else "UTC+", zones[0]
                )
                table[time].attrs["units"] += f" {zone}"
    return table


def _expand_flag_digits(table: xr.Dataset, headings: list[str]) -> xr.Dataset:
    """Split the last column of a Coriolis export, QC, which has a digit for each other column."""
    names = [_split_heading(heading, {})[0] for heading in headings if heading.strip()]
    if not names or names[-1].upper() != "QC":
        return table
    digits = to_text(table[names[-1]].values).fillna("")
    if not digits.str.match(r"\d{3}|\d[.,]\d+[eE]").any():
        return table
    if len(invalid := digits[~digits.str.fullmatch(r"\d*")]):
        raise GeoDinoError(
            f"{names[-1]!r} has {invalid.iloc[0]!r}: a spreadsheet has rounded its flags; "
            "use the file as it was downloaded."
        )
    digits = digits.str.zfill(len(names) - 1)  # spreadsheets drop the leading zeros
    flags = {
        f"{name}_QC": ("row", digits.str[names.index(name)].to_numpy(object)) for name in names[:-1]
    }
    return table.drop_vars(names[-1]).assign(flags)


def _pivot_long_to_wide(table: xr.Dataset) -> xr.Dataset:
    """Pivot the Copernicus toolbox's tables, which have a row for each variable of a sample."""
    if not {"variable", "value", "time"} <= set(table):
        return table
    keys = [
        key for key in ("platform_id", "time", "latitude", "longitude", "depth") if key in table
    ]
    rows = table.to_dataframe().drop_duplicates([*keys, "variable"], keep="last")
    wide = rows.set_index([*keys, "variable"]).filter(["value", "value_qc"]).unstack()
    wide.columns = [name + column.removeprefix("value") for column, name in wide.columns]
    return xr.Dataset(
        {name: ("row", cells.to_numpy()) for name, cells in wide.reset_index().items()}
    )


def _pivot_grid_rows(table: xr.Dataset, naming: Mapping[str, str]) -> xr.Dataset:
    """Convert rows that enumerate the cells of a latitude-longitude grid to maps."""
    variables = recognise_variables(table, naming)
    if "id" in variables or not {"latitude", "longitude"} <= set(variables):
        return table
    axes = {role: parse_coordinate(variables[role]) for role in ("latitude", "longitude")}
    sizes = [len(pd.unique(degrees)) for degrees in axes.values()]
    row_count = table.sizes["row"]
    if min(sizes) < 2 or row_count < _MIN_GRID_FILL * np.prod(sizes, dtype=float):
        return table
    if "depth" in variables:
        axes = {"depth": parse_numbers(variables["depth"].variable, "depth"), **axes}
    if "time" in variables:
        axes = {"time": decode_times(variables["time"]).values, **axes}
    keys = pd.DataFrame(axes).dropna().drop_duplicates(keep="last")
    cells_per_map = len(keys) / max(keys.nunique().iloc[:-2].astype(float).prod(), 1)
    if cells_per_map < max(_MIN_GRID_CELLS, 2 * max(sizes), _MIN_GRID_FILL * np.prod(sizes)):
        return table
    columns = {}
    for name in set(table) - {variables[role].name for role in axes}:
        try:
            columns[name] = parse_numbers(table[name].variable, name)[keys.index]
        except GeoDinoError:
            if any(name == variable.name for variable in variables.values()):
                raise
    dims = [variables[role].name for role in axes]
    maps = (
        pd.DataFrame(columns, pd.MultiIndex.from_frame(keys, names=dims)).sort_index().to_xarray()
    )
    for name in [*columns, *(variables[role].name for role in {"depth"} & set(axes))]:
        maps[name].attrs = table[name].attrs
    return maps
