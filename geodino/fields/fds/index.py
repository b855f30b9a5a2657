"""The `.smv` file: a case's list of meshes, slice files and devices.

It is text. Each entry is a line that starts with a keyword in capitals, and the lines after it.
"""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from geodino.errors import GeoDinoError
from geodino.fields.fds.selection import convert_units_to_cf, make_variable_name

AXES = "xyz"
MAX_TEXT_BYTES = 500_000_000
_ENTRY = re.compile(r"\n(TITLE|CSVF|DEVICE|GRID|TRN[XYZ]|SLC[FC])\b(.*)((?:\n(?![A-Z]).*+)*+)")
_VERSION = re.compile(r"\nFDSVERSION\s+(.*)")
_OUTSIDE = re.compile(r"^/|^.:|(^|/)\.\.(/|$)|\0")  # a root, a drive, a parent, or no name at all
# FDS's grid is staggered: these quantities are CELL_FACE and CELL_EDGE in its data.f90.
_FACE_QUANTITY = re.compile(r"([UVW])-VELOCITY|(?:F_|.*MASS FLUX )([XYZ])|FV([XYZ])_B")
_EDGE_QUANTITY = re.compile(r"(?:VORTICITY|STRAIN RATE) ([XYZ])")
_SLICE = re.compile(r"\s*(\d+)\s*(?:#\s*(\w+))?.*&([\d\s]+)(?:!\s*(\d+).*)?")


class MeshSlice(NamedTuple):
    """One quantity of one slice in one mesh, which is one `.sf` file."""

    path: Path
    name: str
    quantity: str
    units: str
    cell_centred: bool
    bounds: tuple[tuple[int, int], ...]  # the first and last node along x, y and z
    mesh: list[np.ndarray]  # all of the mesh's nodes along x, y and z
    request: str | None  # the number of the input's &SLCF line, where FDS gives it

    @property
    def flat_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis, (first, last) in enumerate(self.bounds) if first == last)

    @property
    def staggered_axes(self) -> set[int]:
        """The axes along which FDS writes a cell-centred slice's values at the upper cell faces."""
        if not self.cell_centred:
            return set()
        if match := _FACE_QUANTITY.fullmatch(self.quantity):
            return {"UVWXYZ".index(match[match.lastindex or 0]) % 3}
        if match := _EDGE_QUANTITY.fullmatch(self.quantity):
            return {0, 1, 2} - {"XYZ".index(match[1])}
        return set()

    def get_nodes(self, axis: int) -> np.ndarray:
        first, last = self.bounds[axis]
        return self.mesh[axis][first : last + 1]


class Device(NamedTuple):
    quantity: str = ""
    x: float = math.nan
    y: float = math.nan
    z: float = math.nan


@dataclass
class CaseIndex:
    title: str = ""
    version: str = ""
    mesh_slices: list[MeshSlice] = field(default_factory=list)
    devices: dict[str, list[Device]] = field(default_factory=dict)  # names need not be unique
    device_files: list[Path] = field(default_factory=list)
    meshes: list[list[np.ndarray]] = field(default_factory=list)
    cells: list[int] = field(default_factory=list)  # of the latest mesh, along x, y and z


def read_index(path: Path) -> CaseIndex:
    text = "\n" + read_text(path)
    index = CaseIndex(version=found[1].strip() if (found := _VERSION.search(text)) else "")
    for entry in _ENTRY.finditer(text):
        keyword, heading, body = entry.groups()
        try:
            _parse_entry(index, keyword, heading, body.split("\n")[1:], path.parent)
        except (ValueError, IndexError) as error:
            line = text.count("\n", 0, entry.start() + 1)
            raise GeoDinoError(
                f"{path.name} has a {keyword} entry at line {line} that cannot be read; "
                "copy the file again, from FDS 6 or later."
            ) from error
    if not index.meshes:
        raise GeoDinoError(f"{path.name} describes no mesh; give the .smv file that FDS wrote.")
    return index


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise GeoDinoError(f"{path.name} is over the limit of {MAX_TEXT_BYTES:,} bytes; trim it.")
    return path.read_text(encoding="utf-8-sig", errors="replace")


def resolve_member_path(directory: Path, name: str) -> Path:
    """Return `directory / name`, for a name from a case or archive that must not escape it."""
    relative = name.replace("\\", "/")
    if _OUTSIDE.search(relative):
        raise GeoDinoError(f"{name!r} lies outside the case's directory; use a path inside it.")
    return directory / relative


def _parse_entry(
    index: CaseIndex, keyword: str, heading: str, lines: list[str], directory: Path
) -> None:
    match keyword:
        case "TITLE":
            index.title = "".join(lines).strip()
        case "CSVF" if lines[0].strip() == "devc":
            index.device_files.append(resolve_member_path(directory, lines[1].strip()))
        case "DEVICE":
            name, _, quantity = lines[0].partition(" % ")
            x, y, z = map(float, lines[1].split()[:3])
            device = Device(quantity.strip(), x, y, z)
            index.devices.setdefault(name.strip(), []).append(device)
        case "GRID":
            index.cells = [int(count) for count in lines[0].split()[:3]]
            index.meshes.append([])
        case "TRNX" | "TRNY" | "TRNZ":
            axis = len(index.meshes[-1])
            if keyword[-1] != AXES[axis].upper():
                raise ValueError("an axis is missing")
            index.meshes[-1].append(_parse_nodes(lines, index.cells[axis]))
        case "SLCF" | "SLCC":
            index.mesh_slices += _parse_slice(
                keyword == "SLCC", heading, lines, index.meshes, directory
            )


def _parse_nodes(lines: list[str], cells: int) -> np.ndarray:
    """Skip the counted stretching rules, then read each node's index and coordinate."""
    nodes = np.array([*map(float, " ".join(lines[1 + int(lines[0]) :][: cells + 1]).split()[1::2])])
    increasing = (nodes[1:] > nodes[:-1]).all() and abs(nodes[0]) + abs(nodes[-1]) < 1e12
    if cells < 1 or len(nodes) != cells + 1 or not increasing:
        raise ValueError("the nodes are too few or out of order")
    return nodes


def _parse_slice(
    cell_centred: bool,
    heading: str,
    lines: list[str],
    meshes: list[list[np.ndarray]],
    directory: Path,
) -> list[MeshSlice]:
    if not (match := _SLICE.fullmatch(heading)):
        raise ValueError("no bounds")
    number, layout, indices, request = match.groups()
    if layout not in (None, "STRUCTURED"):
        return []  # triangles around immersed geometry, not a grid
    mesh, ends = meshes[int(number) - 1], [int(end) for end in indices.split()]
    bounds = tuple(zip(ends[::2], ends[1::2], strict=True))
    fits = [first <= last < len(nodes) for (first, last), nodes in zip(bounds, mesh, strict=True)]
    file, quantity, _, units = (line.strip() for line in lines[:4])
    name = make_variable_name(quantity)
    if int(number) < 1 or fits != [True] * 3 or name in ("", "time", *AXES):
        raise ValueError("the slice does not fit its mesh")
    path = resolve_member_path(directory, file)
    return [
        MeshSlice(
            path, name, quantity, convert_units_to_cf(units), cell_centred, bounds, mesh, request
        )
    ]
