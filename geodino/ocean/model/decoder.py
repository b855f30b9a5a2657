"""The decoder: from a change of the latent height to maps on the input's own cells."""

import torch
import xarray as xr
from torch import Tensor, nn

from geodino.geo.geostrophy import add_geostrophic_velocities
from geodino.nn.spectral import apply_gaussian_blur
from geodino.ocean.model.encoder import Encoding
from geodino.ocean.model.model_input import MAP_ERROR, QUANTITIES, ModelInput

# The residual relaxes to its recent mean by this factor a day. In total currents it is mostly
# wind drift; in altimetry, mostly steady detail of the mean surface.
RESIDUAL_DECAY_PER_DAY = {"total": 0.45, "geostrophic": 0.9, "height": 0.9, "points": 0.0}
_COASTAL_CELLS = 1.5
_COASTAL_ERROR_M_S = 0.15  # where half of the surroundings are land


class Decoder(nn.Module):
    """Adds the change to the analysis map, and relaxes the residual. It has no weights."""

    def forward(self, encoding: Encoding, change: Tensor, std: Tensor | None = None) -> xr.Dataset:
        """Return the maps at leads 0, 1, ... from the start day.

        Args:
            encoding: The encoder's output.
            change: (lead, y, x) or (member, lead, y, x): the latent height minus the analysis's.
            std: (lead, 2, y, x): the predicted error of velocity and height, for `<name>_std`.
        """
        model_input, terms = encoding.model_input, encoding.residual
        stacked = model_input.evaluate_height(change)
        observed = stacked[..., model_input.channels, :, :]
        if _has_start_map(model_input):
            stacked[..., 0, :, :, :].masked_fill_(model_input.maps[-1, 0].isfinite(), 0)
        age = model_input.lag_days + torch.arange(change.shape[-3])[:, None, None, None]
        relaxation = 1 - RESIDUAL_DECAY_PER_DAY[model_input.prior_name] ** age
        observed += terms.analysis_map + relaxation * (terms.mean_residual - terms.residual)
        if model_input.auxiliary_height is not None:
            stacked[..., 2, :, :] += terms.auxiliary_height
        stacked.masked_fill_(~encoding.compute_valid_mask(), torch.nan)
        maps = model_input.unstack_maps(stacked)
        if height := model_input.variables.height:
            maps = add_geostrophic_velocities(maps[[height]])
        if std is not None:
            std = _regrid_std(model_input, std)
            if height:
                std[:, :2] = torch.hypot(std[:, :2], _estimate_coastal_error(model_input))
            errors = model_input.unstack_maps(std, suffix="_std")
            for name in model_input.names:
                first_member = maps[name].values.reshape(-1, *errors[f"{name}_std"].shape)[0]
                maps[f"{name}_std"] = errors[f"{name}_std"] + 0 * first_member  # NaN where it is
        return maps


def _has_start_map(model_input: ModelInput) -> bool:
    return model_input.has_maps and not model_input.lag_days


def _estimate_coastal_error(model_input: ModelInput) -> Tensor:
    """Return (latitude, longitude) in m/s: beside land, a slope is one-sided and poorly mapped."""
    land_fraction = apply_gaussian_blur(1.0 - model_input.sea.float(), _COASTAL_CELLS)
    return _COASTAL_ERROR_M_S * (2 * land_fraction).clamp(max=1) ** 2


def _regrid_std(model_input: ModelInput, std: Tensor) -> Tensor:
    """Return (lead, 3, latitude, longitude). At lead 0, observed values have the map's error."""
    errors = model_input.regrid_to_input(std)[:, [0, 0, 1]]
    if _has_start_map(model_input):
        gaps = model_input.maps[-1, :1].isnan().expand(3, -1, -1).clone()
        if model_input.variables.height:  # a velocity is a difference of neighbouring heights
            gaps[:2] = nn.functional.max_pool2d(gaps[:1].float(), 3, stride=1, padding=1) > 0
        map_error = torch.tensor([MAP_ERROR[quantity] for quantity in QUANTITIES])[:, None, None]
        errors[0] = errors[0].where(gaps, errors[0].minimum(map_error))
    return errors
