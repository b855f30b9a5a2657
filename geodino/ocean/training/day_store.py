"""Training days on disk: each is stored once, and memory-mapped, so that decades fit a laptop."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from safetensors.numpy import load_file, save_file

from geodino.geo.geostrophy import add_geostrophic_velocities
from geodino.geo.variables import detect_variable_set
from geodino.runtime.atomic_write import write_atomically

DIMENSIONS = ("time", "latitude", "longitude")


def open_day_store(directory: Path, read_chunks: Callable[[], Iterable[xr.Dataset]]) -> xr.Dataset:
    """Open stored maps, first writing them if `directory` does not exist.

    Args:
        directory: Named by a digest of everything that determines its content.
        read_chunks: Yields canonical maps on one grid, in order of time.

    Returns:
        The maps, with the coordinates `sea` and `rms_speed` (m/s) on (latitude, longitude).
    """
    if not directory.exists():
        with write_atomically(directory) as staged:
            staged.mkdir()
            _write_store(staged, read_chunks())
    axes = load_file(directory / "axes.safetensors")
    shape = tuple(len(axes[name]) for name in DIMENSIONS)
    return xr.Dataset(
        {
            path.stem: (DIMENSIONS, np.asarray(np.memmap(path, np.float32, "r", shape=shape)))
            for path in sorted(directory.glob("*.f32"))
        },
        {"time": pd.to_datetime(axes.pop("time"))}
        | {name: (DIMENSIONS[1:] if a.ndim == 2 else name, a) for name, a in axes.items()},
    )


def _write_store(directory: Path, chunks: Iterable[xr.Dataset]) -> None:
    times, sea, energy = [], np.array(False), np.array(0.0)
    for chunk in chunks:
        variables = detect_variable_set(chunk)
        for name in variables.observed:
            with (directory / f"{name}.f32").open("ab") as file:
                chunk[name].transpose(*DIMENSIONS).values.astype(np.float32).tofile(file)
        times.append(chunk.time.values.astype("datetime64[ns]").astype(np.int64))
        middle = add_geostrophic_velocities(chunk.isel(time=chunk.sizes["time"] // 2))
        energy = (
            energy + (middle[variables.east] ** 2 + middle[variables.north] ** 2).fillna(0).values
        )
        sea = sea | chunk.sea.values
    axes = {name: chunk[name].values for name in DIMENSIONS[1:]}
    axes |= {"time": np.concatenate(times), "sea": sea, "rms_speed": np.sqrt(energy / len(times))}
    contiguous = {name: np.ascontiguousarray(values) for name, values in axes.items()}
    save_file(contiguous, directory / "axes.safetensors")
