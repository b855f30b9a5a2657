"""Colour scales. By default each saturates at the rarest values, which are often noise."""

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize
from numpy.typing import ArrayLike

# Lightness falls monotonically. Calm water is pale blue, which is distinct from land and no data.
SPEED_COLORMAP = LinearSegmentedColormap.from_list(
    "geodino_speed", ["#dceffa", "#a3d5ee", "#56b0d8", "#2b7bba", "#33439b", "#3a0f5e"]
)
SATURATION_PERCENTILE = 99.7
MIN_UPPER_LIMIT = 0.01


def build_scale(
    values: ArrayLike,
    colormap: str | Colormap,
    vmax: float | None = None,
    centre: float | None = None,
) -> ScalarMappable:
    """Build a linear colour scale.

    Args:
        values: The values to colour; NaN is ignored.
        colormap: A matplotlib colormap or its name.
        vmax: The upper limit; by default the `SATURATION_PERCENTILE` of `values`.
        centre: The middle of a symmetric scale; None for a scale from zero.
    """
    origin = centre or 0
    upper = origin + find_upper_limit(np.abs(np.asarray(values) - origin)) if vmax is None else vmax
    lower = 0 if centre is None else min(2 * centre - upper, upper - MIN_UPPER_LIMIT)
    return ScalarMappable(Normalize(lower, upper), colormap)


def build_speed_scale(speed: ArrayLike) -> ScalarMappable:
    """Return the default scale for `speed`."""
    return build_scale(speed, SPEED_COLORMAP)


def find_upper_limit(values: ArrayLike) -> float:
    """Return the `SATURATION_PERCENTILE` of the finite `values`, at least `MIN_UPPER_LIMIT`."""
    finite = np.asarray(values)[np.isfinite(np.asarray(values))]
    percentile = float(np.percentile(finite, SATURATION_PERCENTILE)) if finite.size else 0
    return max(percentile, MIN_UPPER_LIMIT)
