"""Forecasts from one past date, at each density, scored against the later observations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import pandas as pd
import xarray as xr

from geodino.geo.sampling import sparsify_observations
from geodino.geo.variables import ATTRIBUTES
from geodino.ocean.evaluation import DEFAULT_THRESHOLD
from geodino.ocean.evaluation.accumulator import ScoreAccumulator
from geodino.ocean.evaluation.cases import HindcastCase, HindcastDataset
from geodino.ocean.evaluation.truth import (
    EXAMPLE_DENSITY,
    EXAMPLE_LEAD,
    match_forecast_to_truth,
    select_example_lead,
)
from geodino.ocean.inference.forecaster import Forecaster
from geodino.ocean.products.ensemble import compute_ensemble_mean


@dataclass(frozen=True)
class Hindcast:
    """Runs every forecaster on the same thinned observations."""

    forecasters: Mapping[str, Forecaster]
    samplings: Sequence[str] = ("random",)
    densities: Sequence[float] = (1.0,)
    seed: int = 0
    threshold: float = DEFAULT_THRESHOLD

    def score_case(self, case: HindcastCase) -> xr.Dataset:
        """Return partial sums on (forecaster, sampling, density, lead), with attribute `start`."""
        accumulator = ScoreAccumulator(
            "forecaster", "sampling", "density", "lead", threshold=self.threshold
        )
        has_points = "obs" in case.truths[0].dims
        start_map = case.truths[0]
        if has_points:  # there is no map to persist, so the first forecaster makes one
            start_map = compute_ensemble_mean(next(iter(self.forecasters.values()))(case.window, 0))
        persistence = {
            lead: match_forecast_to_truth(start_map, truth) for lead, truth in case.truths.items()
        }
        days = max(case.truths) + has_points  # a point lies between its day's map and the next
        for sampling, density in product(self.samplings, self.densities):
            window = sparsify_observations(case.window, density, sampling, self.seed)
            for method, forecast in self._run_forecasters(window, days):
                for lead, truth in case.truths.items():
                    accumulator.add_comparison(
                        (method, sampling, density, lead),
                        match_forecast_to_truth(forecast, truth),
                        truth,
                        persistence[lead],
                    )
        sums = accumulator.to_dataset()
        if sums:
            sums["starts"] = xr.ones_like(sums.lead)
        return sums.assign_attrs(start=case.window.indexes["time"][-1])

    def _run_forecasters(self, window: xr.Dataset, days: int) -> Iterator[tuple[str, xr.Dataset]]:
        """Yield each method's forecast. Models with equal encoders share one encoding."""
        encodings = {}
        forecaster: Any
        for method, forecaster in self.forecasters.items():
            if (key := getattr(forecaster, "encoder_key", None)) is None:
                yield method, forecaster(window, days)
                continue
            if key not in encodings:
                encodings[key] = forecaster.encode(window)
            yield method, forecaster.forecast_from(encodings[key], days)

    def build_example(self, dataset: HindcastDataset, starts: pd.DatetimeIndex) -> xr.Dataset:
        """Return one forecast of the first method and its truth, as `case_<role>_<variable>`.

        Its lead and density are the nearest to `EXAMPLE_LEAD` and `EXAMPLE_DENSITY`. Of equally
        near start dates it takes the latest, which has the most history, regardless of skill.
        """

        def get_lead_offset(start: pd.Timestamp) -> int:
            return abs(select_example_lead(dataset.list_leads(start)) - EXAMPLE_LEAD)

        case = next(
            dataset.read_cases(sorted(starts.sort_values(ascending=False), key=get_lead_offset))
        )
        lead = select_example_lead(case.truths)
        density = min(self.densities, key=lambda density: abs(density - EXAMPLE_DENSITY))
        method, truth = next(iter(self.forecasters)), case.truths[lead]
        window = sparsify_observations(case.window, density, self.samplings[0], self.seed)
        forecast = match_forecast_to_truth(self.forecasters[method](window, lead), truth)
        labels = {"forecaster": method, "density": density, "lead": lead}
        return xr.Dataset(
            {
                f"case_{role}_{name}": flow[name].assign_attrs(ATTRIBUTES[str(name)] | labels)
                for role, flow in (("forecast", compute_ensemble_mean(forecast)), ("truth", truth))
                for name in truth
            }
        ).rename(time="case_time")
