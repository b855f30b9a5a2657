"""Print the fraction of each clean series that the quality control rejects, and its CPU time.

python pipelines/measure_quality_control.py SERIES...
"""

import logging
import sys
import time
from collections import Counter
from pathlib import Path

import pandas as pd
import xarray as xr

from geodino.geo.variables import HISTORY_DAYS, detect_variable_set
from geodino.ingest import intersect_with_coverage, list_observed_days, normalise, select
from geodino.ingest.csv_table import convert_dataframe
from geodino.ingest.quality_control import screen_observations
from geodino.ingest.rejections import RejectionCounter, describe_rejections


def measure_series(path: Path) -> str:
    """Screen a series in consecutive windows of `HISTORY_DAYS`, and format a row of the table."""
    is_table = path.suffix == ".csv"
    dataset = convert_dataframe(pd.read_csv(path), {}) if is_table else xr.load_dataset(path)
    observations = normalise(dataset)
    at_reading = RejectionCounter()
    at_reading.update(observations.attrs)
    counts = Counter(rejected_outlier=at_reading.get_totals()["outlier"])
    box, days = intersect_with_coverage(observations, None), list_observed_days(observations)
    name = detect_variable_set(observations).observed[0]
    observation_count, seconds = counts.total(), 0.0
    for end in pd.date_range(days[-1], days[0], freq=f"-{HISTORY_DAYS}D"):
        window = select(observations, box, end, screen=False)
        observation_count += int(window[name].count()) if name in window else window.sizes["obs"]
        began = time.process_time()
        attrs = screen_observations(window).attrs
        seconds += time.process_time() - began
        counts.update({key: count for key, count in attrs.items() if key.startswith("rejected_")})
    return (
        f"| {path.stem} | {observation_count:,} | {describe_rejections(counts) or 0} "
        f"| {counts.total() / observation_count:.4%} | {seconds:.2f} s |"
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for argument in sys.argv[1:]:
        print(measure_series(Path(argument)), flush=True)
