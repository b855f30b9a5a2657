"""`open_fds` against fdsreader: the same values, and the time.

Each reads a case's index, its devices, and every quantity of one plane joined across meshes.
fdsreader unpickles what it finds beside a case, so it is given a copy of FDS's own files, with its
cache off.
"""

import logging
import shutil
import warnings
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import fdsreader
import numpy as np
from timing import time_in_turns

from geodino import open_fds
from geodino.fields.fds.index import read_index
from geodino.fields.fds.planes import Plane, find_planes
from geodino.fields.fds.selection import make_variable_name

HEADER_BYTES = 146


def list_reference_slices(case: fdsreader.Simulation, plane: Plane) -> list:
    files = {mesh_slice.path.name for mesh_slice in plane.mesh_slices}
    return [each for each in case.slices if each.subslices[0].filename in files]


def read_with_fdsreader(directory: Path, plane: Plane) -> None:
    case = fdsreader.Simulation(str(directory))
    for each in list_reference_slices(case, plane):
        each.to_global(return_coordinates=True)
        for component in each.subslices[0].vector_filenames:
            for part in each.subslices:
                part.vector_data[component]
    if any(directory.glob("*_devc.csv")):
        _ = case.devices["Time"].data


def count_equal_values(directory: Path, plane: Plane) -> tuple[int, int]:
    """Return the number of values equal to fdsreader's at the same coordinates, and the total."""
    ours, theirs = open_fds(directory, plane.label), fdsreader.Simulation(str(directory))
    pairs = []
    for each in list_reference_slices(theirs, plane):
        field = ours[make_variable_name(each.quantity.name)]
        np.testing.assert_allclose(ours.time, each.times, atol=1e-3)
        for part in each.subslices:
            positions = {
                axis: at for axis, at in part.get_coordinates().items() if axis in field.dims
            }
            found = field.sel(positions, method="nearest", tolerance=1e-3)
            pairs.append((found.transpose("time", *positions).values, part.data))
    for name in ours.coords.get("device", np.array([])).data:
        pairs.append((ours.device_value.sel(device=name).values, theirs.devices[name].data))
    equal = sum(int((mine.astype("f4") == other).sum()) for mine, other in pairs)
    return equal, sum(other.size for _, other in pairs)


def compare_readers(name: str, directory: Path) -> None:
    for plane in find_planes(read_index(next(directory.glob("*.smv"))).mesh_slices):
        equal, count = count_equal_values(directory, plane)
        print(f"{name} {plane.label}: {equal:,} of {count:,} equal;", end=" ")
        readers = [
            partial(open_fds, directory, plane.label),
            partial(read_with_fdsreader, directory, plane),
        ]
        try:
            ours, theirs = time_in_turns(readers, turn_count=10)
            print(
                f"{1e3 * ours:.1f} ms; fdsreader {1e3 * theirs:.1f} ms ({theirs / ours:.1f} times)"
            )
        except (ValueError, MemoryError) as error:
            (ours,) = time_in_turns(readers[:1], turn_count=10)
            print(f"{1e3 * ours:.1f} ms; fdsreader fails ({error})")


def repeat_frames(path: Path, factor: int) -> None:
    """Repeat a slice file's frames, a second apart."""
    content = path.read_bytes()
    words = np.frombuffer(content, "<i4", (len(content) - HEADER_BYTES) // 4, HEADER_BYTES)
    width = words[3] // 4 + 5
    frames = np.tile(words[: len(words) // width * width].reshape(-1, width), (factor, 1))
    frames[:, 1] = np.arange(len(frames), dtype="<f4").view("<i4")
    path.write_bytes(content[:HEADER_BYTES] + frames.tobytes())


def time_fds_readers(cases: list[Path]) -> None:
    fdsreader.settings.ENABLE_CACHING = False
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for original, factor in product(cases, (1, 10, 100)):
        with TemporaryDirectory() as copy:
            for file in original.iterdir():
                if file.suffix in (".smv", ".sf", ".csv") or (file.suffix, factor) == (".bnd", 1):
                    shutil.copyfile(file, Path(copy, file.name))
            if factor > 1:
                for file in Path(copy).glob("*.sf"):
                    repeat_frames(file, factor)
            compare_readers(f"{original.name} x {factor}", Path(copy))
