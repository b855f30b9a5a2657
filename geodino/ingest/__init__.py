"""From files and Datasets as users have them to one canonical Dataset, and windows of it."""

from geodino.ingest.open import normalise, open_observations, open_sample
from geodino.ingest.window import (
    get_output_grid,
    intersect_with_coverage,
    list_observed_days,
    resolve_start_date,
    select,
)

__all__ = [
    "get_output_grid",
    "intersect_with_coverage",
    "list_observed_days",
    "normalise",
    "open_observations",
    "open_sample",
    "resolve_start_date",
    "select",
]
