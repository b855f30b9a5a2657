"""Measure the figures of docs/skill.md, on the validation parts of the series in a directory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
import xarray as xr
from scipy.interpolate import griddata

import geodino
from geodino.geo.regions import REGIONS, resolve_box
from geodino.geo.sampling import sparsify_observations
from geodino.geo.variables import detect_variable_set
from geodino.ingest import intersect_with_coverage, select
from geodino.ocean.evaluation.sweep import run_sweep
from geodino.ocean.inference.registry import load_forecaster

# The file, and the start dates and area that no training saw.
SERIES: dict[str, tuple[str, dict[str, Any]]] = {
    "NOAA": ("gulf_of_mexico_noaa_2026.nc", {"start": "2026-08-11", "every": 2}),
    "Loop Current": ("gulf_of_mexico_duacs_2025.nc", {"bbox": (-91, -82, 18, 32), "every": 1}),
    "Kuroshio": ("kuroshio_duacs_2019.nc", {"region": "kuroshio", "every": 5}),
    "Gulf Stream": ("gulf_stream_duacs_2011.zarr", {"start": "2011-01-14", "every": 28}),
    "Mediterranean": ("dt_med_allsat_phy_l4_2005T2.nc", {"start": "2005-06-01", "every": 4}),
    "North Indian": ("north_indian_duacs_2023.zarr", {"start": "2024-09-01", "every": 21}),
    "Weekly": ("global_sla_weekly_1992.nc", {"region": "kuroshio", "every": 14}),
    "JMA": (
        "kuroshio_jma_2026_autumn.nc",
        {"region": "kuroshio", "start": "2026-10-06", "every": 4},
    ),
    "Agulhas": ("agulhas_globcurrent_2002.nc", {"start": "2002-11-01", "every": 5}),
}
MAIN_SERIES = ("NOAA", "Loop Current", "Kuroshio")


@dataclass(frozen=True)
class Study:
    data_directory: Path
    model: Path | None

    def open_series(self, name: str) -> xr.Dataset:
        return geodino.open_observations(self.data_directory / SERIES[name][0])

    def score_series(self, names: Iterable[str], **options: Any) -> xr.Dataset:
        options = {"methods": ["geodino", "paired"], "model": self.model} | options
        results = {
            name: run_sweep(self.open_series(name), **SERIES[name][1] | options) for name in names
        }
        scores = [result.drop_dims(["latitude", "longitude"]) for result in results.values()]
        series = pd.Index(list(results), name="series")
        return xr.concat(scores, series, join="outer", coords="different", compat="equals")


def print_table(title: str, values: xr.DataArray, columns: str) -> None:
    table = values.squeeze(drop=True).to_series().unstack(columns, sort=False)
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def print_skill(study: Study) -> None:
    scores = study.score_series(SERIES, densities=(0.1, 0.5, 1.0))
    ours, day_7 = scores.sel(forecaster="geodino"), scores.rmse.sel(lead=7)
    print_table("RMSE over persistence's", ours.rmse_ratio.sel(lead=[1, 3, 7, 10]), "lead")
    ratio = day_7.sel(forecaster="geodino") / day_7.sel(forecaster="paired")
    print_table("Day-7 RMSE over that of `paired`", ratio, "density")
    names = ["starts", "persistence_rmse", "energy_ratio", "extreme_speed_ratio"]
    print_table("Day 7", ours[names].sel(lead=7, density=0.5).to_dataarray(), "variable")
    print_table("Errors within one std", ours.within_std.sel(lead=[1, 7]), "density")


def print_single_map_skill(study: Study) -> None:
    scores = study.score_series(MAIN_SERIES, densities=1, history_days=1)
    print_table("From one map: day-7 RMSE ratio", scores.rmse_ratio.sel(lead=7), "forecaster")


def print_baselines(study: Study) -> None:
    methods = ["geodino", "paired", "unet", "geofno", "qg", "extrapolation", "persistence"]
    scores = study.score_series(MAIN_SERIES, densities=0.5, methods=methods, days=7)
    print_table("Day-7 RMSE ratio at density 0.5", scores.rmse_ratio.sel(lead=7), "series")


def print_ensemble_scores(study: Study) -> None:
    scores = study.score_series(MAIN_SERIES, densities=0.5, methods="geodino", members=10, days=7)
    scores["crps_ratio"] = scores.crps / scores.persistence_crps
    scores = scores[["spread_error_ratio", "crps_ratio", "brier_ratio"]].sel(lead=[1, 7])
    print_table("Ten members", scores.to_dataarray(), "variable")


def print_reconstruction(study: Study) -> None:
    """Print the error at the withheld cells of the last map, over that of cubic `griddata`."""
    forecaster = load_forecaster(model=study.model)
    for name, (_, options) in SERIES.items():
        observations = study.open_series(name)
        box = resolve_box(options.get("region"), options.get("bbox"))
        box = intersect_with_coverage(observations, box)
        full = select(observations, box, observations.indexes["time"][-1])
        names = list(detect_variable_set(full).observed)
        cells = np.stack(np.meshgrid(full.latitude, full.longitude, indexing="ij"), axis=-1)
        ratios = []
        for density in (0.1, 0.5):
            thinned = sparsify_observations(full, density)
            maps = full, thinned, forecaster(thinned, 0), forecaster(thinned.isel(time=[-1]), 0)
            truth, observed, *fits = (np.stack([m[n][-1] for n in names], -1) for m in maps)
            kept = np.isfinite(observed).all(-1)
            cubic = griddata(cells[kept], observed[kept], cells, "cubic")
            scored = ~kept & np.isfinite(truth + cubic + sum(fits)).all(-1)
            *errors, cubic_error = (np.linalg.norm((x - truth)[scored]) for x in (*fits, cubic))
            ratios.append(
                f"{density}: {errors[0] / cubic_error:.2f} ({errors[1] / cubic_error:.2f})"
            )
        print(f"{name}, by density (from one map):", *ratios, flush=True)


def print_long_rollouts(study: Study) -> None:
    for region in (name for name in REGIONS if name != "global"):
        maps = geodino.open_sample().geodino.forecast(region, days=30, model=study.model)
        energy = (maps.ugos**2 + maps.vgos**2).mean(["latitude", "longitude"])
        is_finite = (maps.ugos.notnull() == maps.ugos[0].notnull()).all().item()
        print(f"{region}: finite {is_finite}, energy", (energy / energy[0])[::10].values.round(2))


PARTS: dict[str, Callable[[Study], None]] = {
    "skill": print_skill,
    "single-map": print_single_map_skill,
    "baselines": print_baselines,
    "ensemble": print_ensemble_scores,
    "reconstruction": print_reconstruction,
    "long-rollouts": print_long_rollouts,
}


def main(
    data: Annotated[Path, typer.Argument(help="The directory of series; see docs/training.md.")],
    parts: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(PARTS)}.")] = None,
    model: Annotated[Path | None, typer.Option(help="Weights, if not the bundled ones.")] = None,
) -> None:
    """Example: python pipelines/ocean_skill.py data skill baselines"""
    for part in parts or PARTS:
        PARTS[part](Study(data, model))


if __name__ == "__main__":
    typer.run(main)
