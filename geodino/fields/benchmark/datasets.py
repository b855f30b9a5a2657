"""The benchmarks' data, and how each is scored."""

from dataclasses import dataclass, replace
from pathlib import Path

import xarray as xr

from geodino.errors import GeoDinoError
from geodino.fields.frames import Frames, collect_frames
from geodino.runtime.netcdf import open_netcdf
from geodino.simulate.recipes import RECIPES
from geodino.simulate.turbulence import simulated

NAMES = (*RECIPES, "tunnel", "resolution")
TUNNEL_FRAMES = 50
LONG_STEPS = 1000

_TUNNEL_SPLITS = {
    "validation": ("q08_v0p5", "q16_v2p0"),
    "in-distribution": ("q08_v1p5", "q12_v2p5", "q16_v1p0"),
    "out-of-distribution": ("q20_v1p0", "q20_v1p5", "q20_v2p0", "q20_v2p5", "q20_v3p0"),
}


@dataclass(frozen=True)
class Benchmark:
    """Each of `test_splits` is scored over `steps` frames. The figures show the last split."""

    name: str
    frames: Frames
    test_splits: tuple[str, ...]
    steps: int
    long_steps: int = 0  # of a rollout whose statistics are scored


def load_benchmark(name: str, source: Path | None, size: str, device: str) -> Benchmark:
    """Load the data of a benchmark.

    Args:
        name: One of `NAMES`.
        source: The tunnel's directory, or a file from `geodino simulate` instead of the cache.
        size: The size of the cached simulation, "cpu" or "paper".
        device: Runs that simulation if it is not cached.

    Returns:
        The data, in memory.
    """
    if name not in NAMES:
        raise GeoDinoError(f"There is no benchmark {name!r}; choose from {', '.join(NAMES)}.")
    if name == "tunnel":
        frames = collect_frames(
            _open_tunnel_runs(source), history=TUNNEL_FRAMES, horizon=TUNNEL_FRAMES
        )
        benchmark = Benchmark(name, frames, tuple(_TUNNEL_SPLITS)[1:], TUNNEL_FRAMES)
    else:
        recipe = "mcwilliams" if name == "resolution" else name
        with _open_fields(source) if source else simulated(recipe, size, device) as dataset:
            if dataset.attrs.get("recipe") != recipe:
                raise GeoDinoError(
                    f"{source} is not from `geodino simulate {recipe}`; give such a file."
                )
            frames = (
                _collect_two_resolutions(dataset)
                if name == "resolution"
                else collect_frames([dataset])
            )
            steps = dataset.time.size - 1
        test_splits = ("test", "twice-as-fine") if name == "resolution" else ("test",)
        benchmark = Benchmark(name, frames, test_splits, steps, LONG_STEPS * (name == "kolmogorov"))
    for split in ("train", *benchmark.test_splits):
        if split not in frames.splits or not frames.get_windows(split, benchmark.steps, 1):
            raise GeoDinoError(
                f"{source} has no {split} run of {benchmark.steps} steps; see docs/benchmarks.md."
            )
    return benchmark


def _open_fields(source: Path) -> xr.Dataset:
    try:
        return open_netcdf(source)
    except OSError as error:
        raise GeoDinoError(f"Cannot read {source} as NetCDF ({error}); check it.") from error


def _open_tunnel_runs(directory: Path | None) -> list[xr.Dataset]:
    paths = sorted(directory.glob("q*_v*.nc")) if directory else []
    if not paths:
        raise GeoDinoError("Give --input the directory of the tunnel's runs, such as q08_v1p5.nc.")
    splits = {case: split for split, cases in _TUNNEL_SPLITS.items() for case in cases}
    return [_open_fields(p).assign_coords(split=splits.get(p.stem, "train")) for p in paths]


def _collect_two_resolutions(dataset: xr.Dataset) -> Frames:
    """Subsample by two, and add the test runs at full resolution as another split."""
    coarse = collect_frames([dataset.thin(y=2, x=2)])
    fine = collect_frames([dataset.isel(trajectory=dataset["split"] == "test")])
    return replace(coarse, splits=coarse.splits | {"twice-as-fine": fine.splits["test"]})
