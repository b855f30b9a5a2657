"""Scoring a forecast against what was observed later."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial

import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box, get_grid_box
from geodino.ingest import intersect_with_coverage, list_observed_days
from geodino.ingest.mean_surface import MeanSurface
from geodino.ingest.times import DateLike
from geodino.ingest.variable_names import Naming
from geodino.ocean.evaluation import DEFAULT_THRESHOLD
from geodino.ocean.evaluation.accumulator import ScoreAccumulator, compute_all_scores
from geodino.ocean.evaluation.compatibility import (
    TruthSource,
    align_reference_surface,
    check_daily_leads,
    find_incompatibility,
    get_comparison_warning,
    open_truth,
    split_forecasts,
)
from geodino.ocean.evaluation.trajectories import accumulate_separation_sums, read_drifter_fixes
from geodino.ocean.evaluation.truth import (
    match_forecast_to_truth,
    read_truths,
    select_example_lead,
)
from geodino.ocean.products.ensemble import compute_ensemble_mean
from geodino.ocean.products.quantities import parse_speed
from geodino.runtime.formats import VERIFICATION
from geodino.runtime.progress import track_progress

logger = logging.getLogger(__name__)

FULL_MAP, LEAD_ZERO = "the full start-day map", "the forecast's lead 0"
WARNING_COVERAGE = 0.95  # two products' coasts differ by a few percent of a small box


def verify_forecast(
    forecast: xr.Dataset,
    truth: TruthSource,
    *,
    variables: Naming | None = None,
    mdt: MeanSurface | None = None,
    date: DateLike | None = None,
    threshold: float | str = DEFAULT_THRESHOLD,
) -> xr.Dataset:
    """Score a forecast against later observations, at their own positions and times.

    Args:
        forecast: One forecast, or a hindcast archive, whose start dates are pooled.
        truth: Maps, tracks or drifters: a Dataset, or paths as for `open_observations`.
        variables: Names in `truth` that are not recognised, as for `open_observations`.
        mdt: A mean dynamic topography, which converts between anomalies and absolute values.
        date: The day of a truth that has no time.
        threshold: The speed of the Brier score, in m/s or as text with a unit, such as "1kn".

    Returns:
        Scores on `lead`, and on `truth` too if there are several kinds. Errors exclude the
        observations that have no forecast, and `coverage` is the fraction that has one.
        `persistence_of` names the map that the reference holds fixed. Drifters that are not
        yet averaged to days by `open_observations` also give `separation_km`.
    """
    threshold = parse_speed(threshold)
    forecasts = split_forecasts(forecast)
    check_daily_leads(forecasts[0])
    observations = open_truth(truth, forecasts[0], variables, mdt, date)
    observed_days = list_observed_days(observations)
    # If no start date has a truth, the first one raises the error that names both periods.
    scorable = [each for each in forecasts if each.indexes["time"].isin(observed_days).any()]
    accumulators: dict[str, ScoreAccumulator] = defaultdict(
        partial(ScoreAccumulator, "lead", threshold=threshold, skip_missing=True)
    )
    labels: dict[str, set[str]] = defaultdict(set)
    read_fixes = cache(partial(read_drifter_fixes, truth, variables))
    for each in scorable or forecasts:
        aligned = align_reference_surface(each, observations, mdt)
        for source, label in _accumulate_forecast(aligned, observations, read_fixes, accumulators):
            labels[source].add(label)

    result = _merge_scores(accumulators, labels)
    warnings = [get_comparison_warning(aligned, observations, source) for source in labels]
    if (coverage := float(result.coverage.min())) < WARNING_COVERAGE:
        warnings.append(
            f"The forecast has values for as little as {coverage:.0%} of the observations in its "
            "box; the errors are of that part only."
        )
    if comment := " ".join(filter(None, warnings)):
        logger.warning(comment)
    starts = [f"{each.indexes['time'][0]:%Y-%m-%d}" for each in scorable]
    subject = f"forecast from {starts[0]}"
    if len(starts) > 1:
        subject = f"{len(starts)} forecasts from {starts[0]} to {starts[-1]}"
    return result.assign_attrs(
        VERIFICATION.attributes,
        title=f"Verification of the {subject}",
        source=observations.attrs["source"],
        credit=observations.attrs["credit"],
        comment=comment,
        threshold=threshold,
    )


def get_comparison_maps(
    flow: xr.Dataset, truth: xr.Dataset, day: int | None, mdt: MeanSurface | None
) -> tuple[int, xr.Dataset, xr.Dataset]:
    """Select one lead of a forecast, and interpolate the true map to its grid.

    Args:
        flow: A forecast's velocity components, on (time, latitude, longitude).
        truth: The result of `open_truth`.
        day: The lead; None for the observed lead nearest to 7.
        mdt: As for `verify_forecast`.

    Returns:
        The lead, the forecast's velocities and the true velocities, in m/s.
    """
    flow = align_reference_surface(flow, truth, mdt)
    dates = _find_common_days(flow, truth)
    if day is None:
        day = select_example_lead(dates)
    if day not in dates:
        raise GeoDinoError(f"The truth lacks day {day}; choose from {', '.join(map(str, dates))}.")
    maps = read_truths(truth, _find_common_box(flow, truth), dates[day]).get("maps")
    if maps is None:
        raise GeoDinoError(f"The truth has no map of day {day}; score points with `verify`.")
    if reason := find_incompatibility(flow, maps):
        raise GeoDinoError(reason)
    flow = flow.sel(time=dates[day])
    return day, flow, match_forecast_to_truth(maps, flow)


def _accumulate_forecast(
    forecast: xr.Dataset,
    observations: xr.Dataset,
    read_fixes: Callable[[], pd.DataFrame],
    accumulators: dict[str, ScoreAccumulator],
) -> set[tuple[str, str]]:
    """Add one forecast's sums to `accumulators`. Return each source with its reference's label."""
    references, labels = {LEAD_ZERO: compute_ensemble_mean(forecast.isel(time=0))}, {}
    for lead, source, observed in _read_comparable_truths(forecast, observations):
        if (lead, source) == (0, "maps"):
            references = {FULL_MAP: observed, **references}
        labels[source] = next(
            key for key in references if not find_incompatibility(references[key], observed)
        )
        accumulators[source].add_comparison(
            (lead,),
            match_forecast_to_truth(forecast, observed),
            observed,
            match_forecast_to_truth(references[labels[source]], observed),
        )
    if "drifters" in labels:
        start_map = references[labels["drifters"]]
        for lead, sums in accumulate_separation_sums(forecast, start_map, read_fixes()).items():
            accumulators["drifters"].add_sums((lead,), sums)
    return set(labels.items())


def _read_comparable_truths(
    forecast: xr.Dataset, truth: xr.Dataset
) -> Iterator[tuple[int, str, xr.Dataset]]:
    """Yield (lead, source, truth), skipping sources of a quantity that the forecast lacks."""
    days, box = _find_common_days(forecast, truth), _find_common_box(forecast, truth)
    reasons = {}
    for lead, day in track_progress(days.items(), "Verifying", total=len(days)):
        for source, observed in read_truths(truth, box, day).items():
            reasons[source] = find_incompatibility(forecast, observed)
            if not reasons[source]:
                yield lead, source, observed
    for source, reason in reasons.items():
        if all(reasons.values()):
            raise GeoDinoError(reason)
        if reason:
            logger.warning("The %s are left out. %s", source, reason)


def _find_common_days(forecast: xr.Dataset, truth: xr.Dataset) -> dict[int, pd.Timestamp]:
    """Return the dates that the forecast and the truth both have, by lead."""
    valid, observed = forecast.indexes["time"], list_observed_days(truth)
    start = pd.Timestamp(forecast.forecast_reference_time.values)
    days = {(day - start).days: day for day in valid.intersection(observed)}
    if not days:
        raise GeoDinoError(
            f"The forecast ({valid[0]:%Y-%m-%d} to {valid[-1]:%Y-%m-%d}) and the truth "
            f"({observed[0]:%Y-%m-%d} to {observed[-1]:%Y-%m-%d}) have no date in common; "
            "give observations of the forecast's days."
        )
    return days


def _find_common_box(forecast: xr.Dataset, truth: xr.Dataset) -> Box:
    box = get_grid_box(forecast)
    if "latitude" in truth.dims:
        intersect_with_coverage(truth, box)  # refuses maps of elsewhere, and logs partial ones
    return box


def _merge_scores(
    accumulators: dict[str, ScoreAccumulator], labels: dict[str, set[str]]
) -> xr.Dataset:
    results = [
        compute_all_scores(sums, source).assign_coords(
            persistence_of=" or ".join(sorted(labels[source]))
        )
        for source, accumulator in accumulators.items()
        if "samples" in (sums := accumulator.to_dataset())
    ]
    if not results:
        raise GeoDinoError("Nothing was observed on the forecast's sea cells; give another truth.")
    if len(results) == 1:
        return results[0]
    return xr.concat(results, "truth", coords="all", join="outer", combine_attrs="drop_conflicts")
