"""The `_devc.csv` files: a row of units, a row of names, then a row for each time."""

import csv
import logging
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.fields.fds.index import AXES, Device, read_text
from geodino.fields.fds.selection import (
    convert_units_to_cf,
    count_common_frames,
    make_variable_name,
    select_latest_frames,
)

_NAMES_ROW = re.compile(r'[\s"]*(?:FDS )?Time[ "]*([,;\t])', re.I)
_FDS_NUMBER = re.compile(r"\s*-?\d\.\d+E[-+]\d{3}\s*")

log = logging.getLogger(__name__)


class DeviceTable(NamedTuple):
    names: list[str]
    units: list[str]
    times: np.ndarray
    values: np.ndarray  # (time, device)


def read_devices(files: list[Path], devices: dict[str, list[Device]]) -> dict[str, xr.Variable]:
    """Return `device_value` on (device_time, device) and its coordinates; empty without files."""
    tables = []
    for file in files:  # FDS can split a wide table
        if file.is_file():
            tables.append(_read_table(file))
        else:
            log.warning("%s is missing, so its devices are left out.", file.name)
    if not tables:
        return {}
    count = count_common_frames([len(table.times) for table in tables])
    times = tables[0].times[:count]
    if any((table.times[:count] != times).any() for table in tables):
        raise GeoDinoError("The _devc.csv files have different times; copy them from one run.")
    names = [name for table in tables for name in table.names]
    unclaimed = {name: iter(entries) for name, entries in devices.items()}
    located = [next(unclaimed.get(name, iter(())), Device()) for name in names]
    values = np.hstack([table.values[:count] for table in tables])
    labels = {
        "device": names,
        "device_quantity": [make_variable_name(device.quantity) for device in located],
        "device_units": [convert_units_to_cf(units) for table in tables for units in table.units],
    }
    return {
        "device_value": xr.Variable(("device_time", "device"), values),
        "device_time": xr.Variable("device_time", times, {"units": "s"}),
        **{name: xr.Variable("device", np.array(texts, str)) for name, texts in labels.items()},
        **{
            f"device_{axis}": xr.Variable(
                "device", np.array([getattr(device, axis) for device in located]), {"units": "m"}
            )
            for axis in AXES
        },
    }


def _read_table(path: Path) -> DeviceTable:
    text = read_text(path)
    lines = [line for line in text.split("\n") if line.strip(' ,;\t"')]
    header = next(
        ((n, m[1]) for n, line in enumerate(lines) if (m := _NAMES_ROW.match(line))), None
    )
    if header is None or header[0] == 0:
        raise _make_damage_error(
            path, "does not begin with a row of units and a row of names from Time on"
        )
    start, delimiter = header
    try:
        units, names = (_split_cells(line, delimiter) for line in lines[start - 1 : start + 1])
    except csv.Error as error:
        raise _make_damage_error(path, "has a damaged header") from error
    if units[:1] not in (["s"], ["S"]) or len(units) > len(names):
        raise _make_damage_error(
            path, "has a row of units that does not start with s, or fit the names"
        )
    units += [""] * (len(names) - len(units))
    rows = [row.rstrip(delimiter + " ") for row in lines[start + 1 :]]
    if rows and not text.endswith("\n") and _is_truncated(rows[-1].split(delimiter), len(names)):
        log.warning("%s ends mid-row; read its %d whole rows.", path.name, len(rows) - 1)
        rows.pop()
    numbers = _parse_numbers(rows, delimiter, len(names), path)
    numbers = numbers[select_latest_frames(numbers[:, 0], path.name)]
    return DeviceTable(names[1:], units[1:], numbers[:, 0], numbers[:, 1:])


def _split_cells(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line.rstrip(delimiter + " ")], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def _is_truncated(cells: list[str], width: int) -> bool:
    """A truncated number still parses, but lacks the format that FDS writes."""
    return len(cells) < width or bool(
        _FDS_NUMBER.fullmatch(cells[0]) and not _FDS_NUMBER.fullmatch(cells[-1])
    )


def _parse_numbers(rows: list[str], delimiter: str, width: int, path: Path) -> np.ndarray:
    if not rows:
        return np.empty((0, width))
    if delimiter != ",":
        rows = [row.replace(",", ".") for row in rows]
    try:
        numbers = np.loadtxt(rows, delimiter=delimiter, quotechar='"', comments=None, ndmin=2)
    except ValueError as error:
        cause = str(error).partition(";")[0].rstrip(".")
        raise _make_damage_error(
            path, f"has a row that is not {width} numbers ({cause})"
        ) from error
    if numbers.shape[1] != width:
        raise _make_damage_error(
            path, f"has {numbers.shape[1]} columns of numbers under {width} names"
        )
    return numbers


def _make_damage_error(path: Path, fault: str) -> GeoDinoError:
    return GeoDinoError(f"{path.name} {fault}; use the file as FDS wrote it, or move it away.")
