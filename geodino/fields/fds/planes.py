"""The grouping of slice files into planes, and the selection of one."""

import math
import re
from dataclasses import dataclass

from geodino.errors import GeoDinoError
from geodino.fields.fds.index import AXES, MeshSlice

POSITION_TOLERANCE_M = 1.5e-5  # the .smv file gives five decimals
_POSITION = re.compile(r"([xyz])\s*=\s*([-+]?\d*\.?\d+(?:e[-+]?\d+)?)")

Position = dict[int, float]  # along each axis that a slice is flat in


@dataclass(frozen=True)
class SliceExtent:
    """The position of a slice's values along its flat axes, and the range that they represent."""

    position: Position
    bounds: dict[int, tuple[float, float]]
    cell_centred: bool

    @property
    def thickness(self) -> float:
        return math.prod(high - low for low, high in self.bounds.values())

    def contains_position(self, position: Position) -> bool:
        return position.keys() == self.bounds.keys() and all(
            low - POSITION_TOLERANCE_M <= position[axis] <= high + POSITION_TOLERANCE_M
            for axis, (low, high) in self.bounds.items()
        )

    def covers_extent(self, other: "SliceExtent") -> bool:
        return self.cell_centred == other.cell_centred and self.contains_position(other.position)


@dataclass
class Plane:
    label: str
    extent: SliceExtent  # that of its finest mesh
    mesh_slices: list[MeshSlice]

    @property
    def position(self) -> Position:
        return self.extent.position


def choose_plane(mesh_slices: list[MeshSlice], requested: str | None, name: str) -> Plane:
    """Return the plane labelled `requested`, or else the nearest whose cells contain it."""
    planes = find_planes(mesh_slices)
    if not planes:
        raise GeoDinoError(f"{name} lists no slices; add &SLCF lines to the input and run FDS.")
    if requested is None and len(planes) == 1:
        return planes[0]
    text = str(requested).strip().lower()
    position = {AXES.index(axis): float(coordinate) for axis, coordinate in _POSITION.findall(text)}
    if _POSITION.sub("", text).strip(" ,"):
        position = {}  # such as "y=2,5" or "y=25 cm", which are not y=2 and y=25

    def measure_distance(plane: Plane) -> float:
        return sum(abs(plane.position[axis] - coordinate) for axis, coordinate in position.items())

    candidates = [
        plane for plane in planes if position and plane.extent.contains_position(position)
    ]
    if found := [plane for plane in planes if plane.label == text] or candidates:
        return min(found, key=measure_distance)
    listing = "; ".join(
        f"{plane.label!r} ({', '.join(dict.fromkeys(each.name for each in plane.mesh_slices))})"
        for plane in planes
    )
    problem = "has several planes" if requested is None else f"has no plane {requested!r}"
    raise GeoDinoError(f"{name} {problem}; give `plane` as one of: {listing}.")


def find_planes(mesh_slices: list[MeshSlice]) -> list[Plane]:
    """Group slices by plane. FDS snaps each to its mesh, so the finest mesh locates a plane."""
    extents = [
        (_get_extent(mesh_slice), mesh_slice) for mesh_slice in _drop_degenerate_slices(mesh_slices)
    ]
    planes: dict[str, Plane] = {}
    for extent, _ in sorted(extents, key=lambda pair: (pair[0].cell_centred, pair[0].thickness)):
        if any(extent.covers_extent(plane.extent) for plane in planes.values()):
            continue
        labels = [f"{AXES[axis]}={coordinate:.10g}" for axis, coordinate in extent.position.items()]
        label = " ".join(labels) or "volume"
        label += " cells" * (label in planes)
        members = [mesh_slice for other, mesh_slice in extents if other.covers_extent(extent)]
        planes[label] = Plane(label, extent, members)
    return sorted(planes.values(), key=lambda plane: list(plane.position.items()))


def _drop_degenerate_slices(mesh_slices: list[MeshSlice]) -> list[MeshSlice]:
    """A mesh that a slice only touches writes the edge or face that they share."""
    min_flat_axes: dict[str | None, int] = {}
    for mesh_slice in mesh_slices:
        min_flat_axes[mesh_slice.request] = min(
            len(mesh_slice.flat_axes), min_flat_axes.get(mesh_slice.request, 3)
        )
    return [
        p for p in mesh_slices if p.request is None or len(p.flat_axes) == min_flat_axes[p.request]
    ]


def _get_extent(mesh_slice: MeshSlice) -> SliceExtent:
    position, bounds = {}, {}
    for axis in mesh_slice.flat_axes:
        nodes, node = mesh_slice.mesh[axis], mesh_slice.bounds[axis][0]
        if mesh_slice.cell_centred:  # cell n lies between nodes n - 1 and n
            low, high = nodes[max(node, 1) - 1 :][:2].tolist()
            coordinate = (low + high) / 2
        else:
            coordinate = float(nodes[node])
            low = (coordinate + float(nodes[max(node - 1, 0)])) / 2
            high = (coordinate + float(nodes[min(node + 1, len(nodes) - 1)])) / 2
        position[axis], bounds[axis] = round(coordinate, 6) + 0.0, (low, high)  # + 0.0 removes -0
    return SliceExtent(position, bounds, mesh_slice.cell_centred)
