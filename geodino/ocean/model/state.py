"""The input and the output of the dynamics, on the latent grid."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from geodino.geo.earth import EQUATORIAL_LATITUDE
from geodino.nn.spectral import make_indices

LATENT_DAYS = 8
HORIZON_DAYS = 10  # of the networks that forecast all leads at once
NOISE_FLOOR_M_S = 0.004
_EDGE_CELLS = 4
_DYNAMICS_ONSET = 0.8  # of EQUATORIAL_LATITUDE


class InitialState(NamedTuple):
    """A batch of encoded observations. Days run up to the start day.

    Attributes:
        height: (batch, LATENT_DAYS, y, x) in m. Days before the first observed one repeat it.
        map_coverage: (batch, LATENT_DAYS, y, x): the fraction of map cells observed.
        point_coverage: (batch, 2, y, x) in [0, 1): the weight of recent points, and of all.
        map_detail: (batch, 2, y, x): the RMS speed in m/s that the height leaves unexplained in
            the maps, and the maps' cells per node.
        product: (batch, 3, y, x): 1 for anomalies; 1 for total currents; and, only where there
            are no maps, the climatological RMS speed in m/s.
        sea: (batch, 1, y, x) in [0, 1].
        latitude: (batch, 1, y, 1) in degrees.
        tendency_mask: (batch, LATENT_DAYS - 1, 1, 1): 1 where the daily change is known.
    """

    height: Tensor
    map_coverage: Tensor
    point_coverage: Tensor
    map_detail: Tensor
    product: Tensor
    sea: Tensor
    latitude: Tensor
    tendency_mask: Tensor

    def to(self, device: torch.device | str) -> "InitialState":
        return InitialState(*(tensor.to(device) for tensor in self))

    def mirror_latitude(self) -> "InitialState":
        """Exchange north and south and negate the height: a symmetry of quasi-geostrophy."""
        flipped = InitialState(*(tensor.flip(-2) for tensor in self))
        return flipped._replace(height=-flipped.height)

    def advance_history(self, change: Tensor) -> "InitialState":
        """Append forecast days to the history, given `change` (batch, lead 0.., y, x) in m."""
        height = torch.cat([self.height[:, :-1], self.height[:, -1:] + change], dim=1)
        new_days = torch.ones_like(change[:, 1:, :1, :1])
        return self._replace(
            height=height[:, -LATENT_DAYS:],
            tendency_mask=torch.cat([self.tendency_mask, new_days], dim=1)[:, 1 - LATENT_DAYS :],
        )

    def compute_edge_taper(self) -> Tensor:
        """Return (y, x): 1 inside, falling to 0 at the edges, which makes fields periodic."""

        def make_ramp(size: int) -> Tensor:
            index = make_indices(size, self.sea)
            return ((torch.minimum(index, size - 1 - index) - 1) / _EDGE_CELLS).clamp(0, 1)

        return make_ramp(self.sea.shape[-2])[:, None] * make_ramp(self.sea.shape[-1])

    def compute_geostrophic_weight(self) -> Tensor:
        """Return (batch, 1, y, 1): 1 where geostrophy holds, falling to 0 near the equator."""
        return (self.latitude / EQUATORIAL_LATITUDE - _DYNAMICS_ONSET).clamp(0, 1)

    def normalise_latitude(self) -> Tensor:
        """Return the latitude as a network input: 0 at 35°, and 1 for each further 20°."""
        return self.latitude / 20 - 1.75


class LatentForecast(NamedTuple):
    """The output of the dynamics.

    Attributes:
        change: (batch, lead 0.., y, x): the height minus that of the analysis, in m. Lead 0 is a
            correction of the analysis.
        predicted_std: (batch, lead 0.., 2, y, x): the 68.3rd percentile of the absolute error of
            a velocity component in m/s, and of the height in m. Baselines have none.
    """

    change: Tensor
    predicted_std: Tensor | None = None


def accumulate_changes(daily: Tensor) -> Tensor:
    """Turn the changes of days 1, 2, ... into a `LatentForecast.change` whose lead 0 is zero."""
    return F.pad(daily, (0, 0, 0, 0, 1, 0)).cumsum(dim=1)
