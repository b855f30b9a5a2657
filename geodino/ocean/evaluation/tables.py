"""The scores of `verify` and `sweep` as tables, files and text."""

from pathlib import Path

import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.runtime.datasets import open_dataset, write_dataset
from geodino.runtime.formats import SWEEP, VERIFICATION
from geodino.runtime.outputs import write_output


def build_score_table(scores: xr.Dataset) -> pd.DataFrame:
    """Return the scalar scores of `verify` or `sweep`, with one row for each scored lead."""
    row_dims = scores.mse.dims
    scores = scores.drop_dims(set(scores.dims) - set(row_dims))
    table = scores.drop_vars("case_time", errors="ignore").to_dataframe(row_dims).reset_index()
    counts = table.filter(["samples", "trajectory_count"]).fillna(0).astype(int)
    return table.assign(**counts)[counts.any(axis="columns")]


def write_scores(scores: xr.Dataset, path: str | Path, overwrite: bool = False) -> None:
    """Write scores under the output rule: their table to .csv, or all of them to .nc or .zarr."""
    file_format = SWEEP if "density" in scores.dims else VERIFICATION
    if Path(path).suffix.lower() != ".csv":
        write_dataset(scores, path, file_format, overwrite=overwrite)
        return
    with write_output(path, file_format, overwrite=overwrite) as staged:
        build_score_table(scores).to_csv(staged, index=False, float_format="%.6g")


def open_scores(path: Path) -> xr.Dataset:
    """Open the scores that `write_scores` wrote, except for a sweep's table."""
    if path.suffix.lower() != ".csv":
        return open_dataset(path)
    table = pd.read_csv(path)
    if "density" in table:
        raise GeoDinoError(f"{path} has only part of a sweep; give the sweep's NetCDF file.")
    return table.set_index(["truth", "lead"]).to_xarray().assign_attrs(VERIFICATION.attributes)


def describe_scored_dates(sweep: xr.Dataset) -> str:
    """Return one line with a sweep's start dates and its number of independent blocks."""
    start_count, block_count = int(sweep.starts.max()), int(sweep.blocks.max())
    return (
        f"{'Bundled sample; ' if sweep.sample else ''}"
        f"{start_count} start date{'s' * (start_count > 1)}, "
        f"{sweep.first_start} to {sweep.last_start}, "
        f"in {block_count} independent block{'s' * (block_count > 1)}"
        f"{': too few for confidence intervals' if sweep.mse_low.isnull().all() else ''}"
    )
