"""Score exceedance probabilities on the Gulf Stream, and drift on Brazil-Malvinas drifters."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import shapely
import typer
import xarray as xr
from pyproj import Geod

import geodino  # noqa: F401  (registers Dataset.geodino)
from geodino.ocean.products.areas import compute_areas
from geodino.ocean.products.drift import UNRESOLVED_SPEED, simulate_drift
from geodino.ocean.products.probability import compute_exceedance_probability
from geodino.runtime.figures import REFERENCE_LINE_STYLE, SERIES_COLOURS, NotebookFigure

THRESHOLD = 0.5  # m/s
LEAD_DAYS = 7
DRIFT_DAYS = 5
DRIFT_BBOX = (-64, -36, -54, -26)  # left out of the training data
TUNING_STARTS = ("2019-01-06", "2019-01-26")
SCORING_STARTS = ("2019-02-01", "2019-03-05")
SAMPLE_COUNT = 200
WINDAGES = {"drogued": 0.005, "undrogued": 0.03}  # from --tune
TRIAL_WINDAGES = {"drogued": (0.0025, 0.01), "undrogued": (0.02, 0.025, 0.035)}
TRIAL_SPEEDS = (0.1, 0.12, 0.14)
DOCS = Path(__file__).parents[1] / "docs"


def score_probabilities(data_directory: Path, model: Path | None, every: int) -> pd.DataFrame:
    """Return the probability, persistence, outcome and area weight of each cell and start."""
    maps = xr.open_dataset(data_directory / "gulf_stream_duacs_2011.zarr", engine="zarr")
    maps = maps[["ugos", "vgos"]].transpose("time", ...).load()
    speed, cases = np.hypot(maps.ugos, maps.vgos), []
    for start in pd.date_range("2011-01-14", "2011-12-24", freq=f"{every}D"):
        forecast = maps.geodino.forecast(date=f"{start:%Y-%m-%d}", days=LEAD_DAYS, model=model)
        last = forecast.isel(time=-1)
        columns = {
            "probability": compute_exceedance_probability(last, THRESHOLD).values,
            "persistence": speed.sel(time=start).values,
            "outcome": speed.sel(time=last.time.values).values,
            "weight": (np.cos(np.radians(last.latitude)) * xr.ones_like(last.longitude)).values,
        }
        table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}).dropna()
        table[["persistence", "outcome"]] = 1.0 * (table[["persistence", "outcome"]] > THRESHOLD)
        cases.append(table.assign(start=start))
    return pd.concat(cases)


def draw_reliability(cases: pd.DataFrame, path: Path) -> None:
    """Draw the observed frequency against the forecast probability, in ten bins."""
    bins = np.minimum(cases.probability * 10, 9).astype(int).to_numpy()
    weight, probability, frequency = (
        np.bincount(bins, cases.weight * column) for column in (1, cases.probability, cases.outcome)
    )
    figure = NotebookFigure(4.8, 4.8)
    axes = figure.add_axes((0.14, 0.12, 0.82, 0.78), xlim=(0, 1), ylim=(0, 1))
    axes.axline((0, 0), slope=1, label="Perfect reliability", **REFERENCE_LINE_STYLE)
    axes.plot(
        probability / weight,
        frequency / weight,
        "o-",
        color=SERIES_COLOURS[0],
        label="Geo-DINO",
        clip_on=False,
    )
    axes.bar(
        np.arange(0.05, 1, 0.1),
        weight / weight.sum(),
        0.09,
        color="#ccd5dd",
        label="Fraction of cases",
    )
    axes.set(xlabel="Forecast probability", ylabel="Observed frequency")
    axes.set_title(
        f"Speed above {THRESHOLD} m/s on day {LEAD_DAYS}\nGulf Stream, 2011", fontsize=11
    )
    axes.legend(loc="upper left", fontsize=9)
    figure.savefig(path, dpi=110)


def iterate_drift_cases(
    data_directory: Path, model: Path | None, period: tuple[str, str], every: int
) -> Iterator[tuple[xr.Dataset, str, pd.DataFrame]]:
    """Yield a forecast, a drogue state, and such drifters' positions at its start and its end."""
    west, east, south, north = DRIFT_BBOX
    maps = xr.open_dataset(data_directory / "global_duacs_2019.zarr", engine="zarr")
    maps = maps.sel(longitude=slice(west - 5, east + 5), latitude=slice(south - 5, north + 5))
    maps = maps.transpose("time", ...).load()
    fixes = xr.open_dataset(data_directory / "brazil_malvinas_drifters_2019.nc").to_dataframe()
    fixes = fixes.set_index(["time", "platform"])[["latitude", "longitude", "drogued"]].sort_index()
    for start in pd.date_range(*period, freq=f"{every}D"):
        forecast = maps.geodino.forecast(
            bbox=DRIFT_BBOX, date=f"{start:%Y-%m-%d}", days=DRIFT_DAYS, model=model
        )
        end = fixes.loc[start + pd.Timedelta(days=DRIFT_DAYS)]
        pairs = fixes.loc[start].join(end.add_suffix("_end"), how="inner")
        for is_drogued, group in pairs.groupby("drogued"):
            yield forecast, "drogued" if is_drogued else "undrogued", group


def score_drift(
    forecast: xr.Dataset,
    pairs: pd.DataFrame,
    wind: xr.Dataset,
    windage: float,
    samples: int = 0,
    unresolved_speed: float = UNRESOLVED_SPEED,
) -> pd.DataFrame:
    """Return each drifter's separation in km, and whether each area holds it; NaN if unknown."""
    end = simulate_drift(
        forecast,
        pairs.latitude,
        pairs.longitude,
        wind=wind if windage else None,
        windage=windage,
        samples=samples,
        unresolved_speed=unresolved_speed,
        skip_invalid=True,
    ).isel(time=-1)
    observed = pairs[["longitude_end", "latitude_end"]].to_numpy()
    metres = Geod(ellps="WGS84").inv(end.longitude.values, end.latitude.values, *observed.T)[2]
    scores = pd.DataFrame({"km": metres / 1000, "in 50%": np.nan, "in 90%": np.nan})
    for area in compute_areas(end):
        is_inside = shapely.contains_xy(area.outline, *observed[area.trajectory])
        scores.loc[area.trajectory, f"in {area.probability:.0%}"] = float(is_inside)
    return scores.assign(platform=pairs.index)


def tune_drift(cases: list[tuple[xr.Dataset, str, pd.DataFrame]], wind: xr.Dataset) -> None:
    """Print the separation for each windage, and the areas' coverage for each unresolved speed."""
    rows = []
    for forecast, drogue, pairs in cases:
        trials = [(windage, 0, 0.0) for windage in TRIAL_WINDAGES[drogue]]
        trials += itertools.product((0.0, WINDAGES[drogue]), [SAMPLE_COUNT], TRIAL_SPEEDS)
        for windage, samples, speed in trials:
            scores = score_drift(forecast, pairs, wind, windage, samples, speed)
            rows.append(scores.assign(drogue=drogue, windage=windage, unresolved_speed=speed))
    groups = pd.concat(rows).groupby(["drogue", "windage", "unresolved_speed"])
    print(groups[["km", "in 50%", "in 90%"]].mean().round(3).assign(cases=groups.km.count()))


def tabulate_drift(
    cases: list[tuple[xr.Dataset, str, pd.DataFrame]], wind: xr.Dataset
) -> list[str]:
    """Return the Markdown table of separations and coverage."""
    rows = []
    for forecast, drogue, pairs in cases:
        fixed = forecast.isel(time=[0] * forecast.time.size).assign_coords(time=forecast.time)
        for label, windage in (("no", 0.0), ("yes", WINDAGES[drogue])):
            scores = score_drift(forecast, pairs, wind, windage, SAMPLE_COUNT)
            scores["fixed_km"] = score_drift(fixed, pairs, wind, windage).km
            rows += [scores.assign(drifters=group, wind=label) for group in ("all", drogue)]
    scores = pd.concat(rows).dropna(subset=["km", "fixed_km"])
    lines = [
        "| Drifters | Wind | Cases (drifters) | Separation (km) | Start map held fixed (km) "
        "| In the 50% area | In the 90% area |",
        "|---|---|---|---|---|---|---|",
    ]
    for (drifters, label), group in scores.groupby(["drifters", "wind"]):
        mean = group.mean(numeric_only=True)
        lines.append(
            f"| {drifters} | {label} | {len(group)} ({group.platform.nunique()}) | {mean.km:.1f} "
            f"| {mean.fixed_km:.1f} | {mean['in 50%']:.0%} | {mean['in 90%']:.0%} |"
        )
    return lines


def replace_table(page: Path, lines: list[str]) -> None:
    """Replace the table between a page's `product_skill` comments, and print it."""
    marker = "<!-- product_skill -->\n"
    before, _, after = page.read_text(encoding="utf-8").split(marker)
    page.write_text(marker.join([before, "\n".join(["", *lines, "", ""]), after]), encoding="utf-8")
    print(*lines, sep="\n", flush=True)


def main(
    data_directory: Annotated[Path, typer.Argument(help="Holds the maps, drifters and winds.")],
    model: Annotated[Path | None, typer.Option(help="Weights, if not the bundled ones.")] = None,
    stride: Annotated[int, typer.Option(help="Use every Nth start date.")] = 1,
    tune: Annotated[bool, typer.Option(help="Only print the drift's fit to January.")] = False,
    docs: Annotated[Path, typer.Option(help="Holds site.md and drift.md.")] = DOCS,
) -> None:
    """Rewrite the tables of docs/site.md and docs/drift.md, and the reliability diagram.

    Example: python pipelines/product_skill.py data/ocean
    """
    wind = xr.load_dataset(data_directory / "brazil_malvinas_winds_2019.nc")
    period = TUNING_STARTS if tune else SCORING_STARTS
    drift_cases = list(iterate_drift_cases(data_directory, model, period, 3 * stride))
    if tune:
        tune_drift(drift_cases, wind)
        return
    replace_table(docs / "drift.md", tabulate_drift(drift_cases, wind))

    cases = score_probabilities(data_directory, model, 15 * stride)
    forecasts = cases.probability, cases.probability > 0.5, cases.persistence
    brier = [np.average((each - cases.outcome) ** 2, weights=cases.weight) for each in forecasts]
    replace_table(
        docs / "site.md",
        [
            "| Starts | Brier score | As yes or no | Yes/no persistence | Ratio |",
            "|---|---|---|---|---|",
            f"| {cases.start.nunique()} | {brier[0]:.4f} | {brier[1]:.4f} | {brier[2]:.4f} "
            f"| {brier[0] / brier[2]:.2f} |",
        ],
    )
    draw_reliability(cases, docs / "reliability.webp")


if __name__ == "__main__":
    typer.run(main)
