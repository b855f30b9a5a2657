"""The largest input that is accepted. Sizes are checked before any values are read."""

from geodino.errors import GeoDinoError

MAX_CELLS = 120_000_000  # a global map at 0.0625° has 16.6 million
MAX_POINTS = 50_000_000  # a day of every nadir altimeter has about half a million
MAX_TABLE_BYTES = 500_000_000  # some ten million rows


def check_size(size: int, limit: int, unit: str) -> None:
    """Raise `GeoDinoError` if `size`, counted in `unit` such as "cells", exceeds `limit`."""
    if size > limit:
        raise GeoDinoError(
            f"The input has {size:,} {unit} and the limit is {limit:,}; "
            "cut it to the region and dates that you need."
        )
