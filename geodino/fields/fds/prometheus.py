"""The Prometheus tunnel fires: `.npy` arrays on (event, time, channel, height, width)."""

import re
import tokenize
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.fields.fds.selection import choose_quantities

CHANNELS = ("temperature", "soot")
LENGTH, HEIGHT = 100.0, 6.0  # of the tunnel, in metres


def open_prometheus(
    files: list[Path], quantities: Sequence[str] | None, frames: slice
) -> xr.Dataset:
    """No values are read: one file is memory-mapped, and several are joined by dask."""
    files = sorted(files, key=lambda file: [int(n) for n in re.findall(r"\d+", file.stem)])
    arrays = [_map_array(file) for file in files]
    for array, file in zip(arrays, files, strict=True):
        if array.shape[1:] != arrays[0].shape[1:]:
            raise GeoDinoError(f"{file.name} and {files[0].name} differ in shape; open just one.")
    values = arrays[0] if len(files) == 1 else _concatenate_lazily(files, arrays)
    _, times, _, rows, columns = values.shape
    events = [
        f"{file.stem}/{event}"
        for array, file in zip(arrays, files, strict=True)
        for event in range(len(array))
    ]
    return xr.Dataset(
        {
            name: (("trajectory", "time", "z", "x"), values[:, frames, CHANNELS.index(name)])
            for name in choose_quantities(CHANNELS, quantities)
        },
        coords={
            "trajectory": events,
            "time": ("time", np.arange(float(times))[frames], {"long_name": "frame number"}),
            "z": ("z", (np.arange(rows) + 0.5) * HEIGHT / rows, {"units": "m"}),
            "x": ("x", (np.arange(columns) + 0.5) * LENGTH / columns, {"units": "m"}),
        },
        attrs={"source": "Prometheus"},
    )


def _map_array(file: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(file, mode="r")
    except (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise GeoDinoError(
            f"{file.name} is cut short, damaged or not a plain array of numbers; fetch it again."
        ) from error
    fits = array.ndim == 5 and array.shape[2] == len(CHANNELS) and array.shape[3] < array.shape[4]
    if not fits or not array.size or array.dtype.kind != "f":
        raise GeoDinoError(
            f"{file.name} holds {array.dtype} of shape {array.shape}; the Prometheus layout is "
            f"floats on (event, time, {len(CHANNELS)} channels, height, width), wider than high."
        )
    return array


def _concatenate_lazily(files: list[Path], arrays: list[np.ndarray]) -> Any:
    import dask.array

    # Each task maps the file anew, since `from_array` would copy all of it.
    return dask.array.concatenate(
        [
            dask.array.map_blocks(
                partial(_read_event, file.resolve()),
                chunks=((1,) * len(array), *((size,) for size in array.shape[1:])),
                meta=np.empty((0,) * array.ndim, array.dtype),
            )
            for file, array in zip(files, arrays, strict=True)
        ]
    )


def _read_event(file: Path, block_id: tuple[int, ...]) -> np.ndarray:
    return np.asarray(_map_array(file)[block_id[0], None])
