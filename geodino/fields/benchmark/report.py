"""A benchmark's tables and figures, from the runs in its directory."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.fields.benchmark.plots import (
    CORRELATION_THRESHOLD,
    plot_correlation,
    plot_last_frames,
    plot_spectra,
)
from geodino.runtime.figures import save_figure
from geodino.runtime.formats import BENCHMARK_RUN, BENCHMARK_TABLE, FIGURE
from geodino.runtime.netcdf import open_netcdf
from geodino.runtime.outputs import check_output, write_output

_EARLY_STEPS = 5
_TRAINING_ATTRIBUTES = (
    "parameters",
    "minutes",
    "optimiser_steps",
    "batch",
    "learning_rate",
    "weights",
)


def read_runs(directory: Path) -> dict[str, xr.Dataset]:
    runs = {}
    for path in sorted(directory.glob("*.nc")):
        try:
            with open_netcdf(path) as run:
                runs[run.attrs["model"]] = run.load()
        except (OSError, KeyError) as error:
            raise GeoDinoError(f"{path} is not a benchmark's run; delete or move it.") from error
        BENCHMARK_RUN.check_version(run.attrs, path)
    return runs


def check_report_paths(output: Path, runs: Iterable[xr.Dataset], overwrite: bool) -> None:
    """Apply the output rule to the files of `write_report`, which then replaces them."""
    has_unmarked_figures = any(BENCHMARK_RUN.check_version(r.attrs, output) == 1 for r in runs)
    for name in ("scores.csv", "summary.csv"):
        check_output(output / name, BENCHMARK_TABLE, overwrite=overwrite)
    for name in ("fields.png", "correlation.png", "spectra.png"):
        check_output(output / name, FIGURE, overwrite=overwrite or has_unmarked_figures)


def summarise_run(run: xr.Dataset) -> dict[str, float]:
    """Return the columns of summary.csv for one split of a run."""
    error = run.relative_l2.values
    row = {f"relative_l2_{step}": error[step - 1] for step in (1, 10) if step <= len(error)}
    row |= {
        "relative_l2_last": error[-1],
        "mse_last": run.mse.values[-1],
        f"relative_l2_first_{_EARLY_STEPS}": error[:_EARLY_STEPS].mean(),
        "relative_l2_mean": error.mean(),
        "correlated_steps": int(np.cumprod(run.correlation.values > CORRELATION_THRESHOLD).sum()),
    }
    if "stable_steps" in run:
        resolved = (run.mean_spectrum / run.true_mean_spectrum)[: 2 * run.wavenumber.size // 3]
        row["stable_steps"] = int(run.stable_steps)
        row["spectrum_error"] = np.abs(resolved.values - 1).max()
    return row


def write_report(runs: Mapping[str, xr.Dataset], output: Path) -> pd.DataFrame:
    """Write the tables and figures of `runs`, by model, to `output`. Returns the summary."""
    columns = ["relative_l2", "mse", "correlation"]
    steps = {label: run[columns].to_dataframe(["split", "step"]) for label, run in runs.items()}
    summary = pd.DataFrame(
        {"model": label, "split": split}
        | summarise_run(run.sel(split=split))
        | {name: run.attrs.get(name) for name in _TRAINING_ATTRIBUTES}
        for label, run in runs.items()
        for split in run.split.values
    )
    summary = summary.astype(dict.fromkeys(["parameters", "optimiser_steps", "batch"], "Int64"))
    summary = summary.sort_values(["split", "relative_l2_mean"], ignore_index=True)
    tables = {"scores": pd.concat(steps, names=["model"]).reset_index(), "summary": summary}
    for name, table in tables.items():
        with write_output(output / f"{name}.csv", BENCHMARK_TABLE, overwrite=True) as staged:
            table.to_csv(staged, index=False, float_format="%.6g")

    ranked = {label: runs[label] for label in summary.model.unique()}
    save_figure(plot_last_frames(ranked), output / "fields.png", overwrite=True)
    save_figure(plot_correlation(ranked), output / "correlation.png", overwrite=True)
    if all("spectrum" in run for run in runs.values()):
        save_figure(plot_spectra(ranked), output / "spectra.png", overwrite=True)
    return summary
