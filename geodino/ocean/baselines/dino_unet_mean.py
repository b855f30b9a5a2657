"""The dynamics named `paired`: the mean of `AdvectionDINO` and a U-Net, which are trained apart.

Their errors differ, and differ more when one of them sees the mirror image.
"""

import torch
from torch import nn

from geodino.nn.spectral import make_indices
from geodino.ocean.baselines.advection_dino import AdvectionConfig, AdvectionDINO
from geodino.ocean.baselines.direct import UNet, UNetConfig
from geodino.ocean.model.state import HORIZON_DAYS, InitialState, LatentForecast

_DECAY_DAYS = 7.0  # past the U-Net's horizon, its last correction decays with this time constant
_STD_FRACTION = 0.92  # the DINO predicts its own error, and the mean has less


class DinoUNetMean(nn.Module):
    def __init__(self, config: AdvectionConfig) -> None:
        super().__init__()
        self.dino, self.unet = AdvectionDINO(config), UNet(UNetConfig())

    def forward(self, state: InitialState, days: int) -> LatentForecast:
        change, std = self.dino(state, days)
        unet_days = min(days, HORIZON_DAYS)
        unet_change = -self.unet(state.mirror_latitude(), unet_days).change.flip(-2)
        correction = (unet_change - change[:, : unet_days + 1]) / 2
        later_days = 1 + make_indices(days - unet_days, change)[:, None, None]
        decaying = correction[:, -1:] * torch.exp(-later_days / _DECAY_DAYS)
        return LatentForecast(change + torch.cat([correction, decaying], 1), _STD_FRACTION * std)
