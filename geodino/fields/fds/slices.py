"""The `.sf` file: Fortran records, each between two copies of its length in bytes.

Three 30-byte strings and six bounds come first. Each frame is then a time, and a block of values
with x changing fastest.
"""

import logging
import math
import mmap
import struct

import numpy as np

from geodino.errors import GeoDinoError
from geodino.fields.fds.index import MeshSlice
from geodino.fields.fds.selection import convert_units_to_cf

_HEADER = struct.Struct("<" + "i30si" * 3 + "i6ii")

log = logging.getLogger(__name__)


def read_times(mesh_slice: MeshSlice) -> np.ndarray:
    """Validate the record markers, and return the times of the complete frames, in seconds."""
    words, leftover = _map_frames(mesh_slice)
    block = 4 * (words.shape[1] - 5)
    is_valid = (words[:, [0, 2, 3, -1]] == (4, 4, block, block)).all(axis=1)
    if not is_valid.all():
        raise _make_damage_error(mesh_slice, f"is damaged in frame {is_valid.argmin() + 1}")
    if leftover:
        start = struct.pack("<3i", 4, 4, block)
        if not start.startswith(leftover[:4] + leftover[8:]):
            raise _make_damage_error(mesh_slice, f"is damaged in or after frame {len(words)}")
        log.warning(
            "%s ends mid-frame; read its %d whole frames.", mesh_slice.path.name, len(words)
        )
    return words[:, 1].view("<f4").copy()


def read_values(mesh_slice: MeshSlice, rows: np.ndarray | slice) -> np.ndarray:
    """Return the frames `rows` on (frame, z, y, x), at the nodes or the cell centres."""
    sizes = [last - first + 1 for first, last in reversed(mesh_slice.bounds)]
    values = _map_frames(mesh_slice)[0][:, 4:-1].view("<f4").reshape(-1, *sizes)[rows]
    for axis in set(range(3)).difference(mesh_slice.flat_axes) if mesh_slice.cell_centred else ():
        # Index 0 is the cell before the slice, whose upper face is the first cell's lower face.
        lower, upper = (values[..., part, *[slice(None)] * axis] for part in np.s_[:-1, 1:])
        values = (lower + upper) / 2 if axis in mesh_slice.staggered_axes else upper
    return values


def _map_frames(mesh_slice: MeshSlice) -> tuple[np.ndarray, bytes]:
    """Return a row of 4-byte words for each complete frame, and the next 16 bytes."""
    try:
        with mesh_slice.path.open("rb", buffering=0) as file:
            _check_header(mesh_slice, file.read(_HEADER.size))
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise _make_damage_error(mesh_slice, f"cannot be read ({error.strerror})") from error
    width = math.prod(last - first + 1 for first, last in mesh_slice.bounds) + 5
    frames = (len(content) - _HEADER.size) // (4 * width)
    if not frames:
        raise _make_damage_error(mesh_slice, "has no whole frame")
    end = _HEADER.size + 4 * width * frames
    return np.ndarray((frames, width), "<i4", content, _HEADER.size), content[end : end + 16]


def _check_header(mesh_slice: MeshSlice, header: bytes) -> None:
    if len(header) < _HEADER.size:
        raise _make_damage_error(mesh_slice, "ends within its header")
    fields = _HEADER.unpack(header)
    if fields[0:9:3] + fields[2:9:3] + fields[9::7] != (30,) * 6 + (24, 24):
        raise _make_damage_error(
            mesh_slice, "does not begin as a little-endian FDS slice file does"
        )
    quantity, _, units = (text.decode(errors="replace").strip() for text in fields[1:9:3])
    same = mesh_slice.quantity.startswith(quantity) and mesh_slice.units == convert_units_to_cf(
        units
    )
    if not same or fields[10:16] != sum(mesh_slice.bounds, ()):
        raise _make_damage_error(mesh_slice, "is not the slice that the .smv file describes")


def _make_damage_error(mesh_slice: MeshSlice, fault: str) -> GeoDinoError:
    return GeoDinoError(
        f"{mesh_slice.path.name} {fault}; copy it again from the run, "
        f"or leave {mesh_slice.name} out of `quantities`."
    )
