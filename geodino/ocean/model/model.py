"""The ocean model: an encoder of observations, latent dynamics, and a decoder to maps."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
import xarray as xr
from torch import Tensor, nn

from geodino.nn.weights import WeightsSchema, load_weights, save_weights
from geodino.ocean.baselines.advection_dino import AdvectionConfig, AdvectionDINO
from geodino.ocean.baselines.classical import Extrapolation, QuasiGeostrophy
from geodino.ocean.baselines.coefficients import CoefficientNetwork
from geodino.ocean.baselines.dino_unet_mean import DinoUNetMean
from geodino.ocean.baselines.direct import GeoFNO, GeoFNOConfig, UNet, UNetConfig
from geodino.ocean.model.decoder import Decoder
from geodino.ocean.model.encoder import Encoder, Encoding
from geodino.ocean.model.model_input import ModelInput
from geodino.ocean.model.multiscale_dynamics import MultiScaleConfig, MultiScaleDynamics
from geodino.ocean.model.perturbations import generate_perturbations
from geodino.ocean.model.state import LATENT_DAYS, InitialState, LatentForecast
from geodino.runtime.paths import ASSETS

DEFAULT_WEIGHTS_PATH = ASSETS / "ocean.safetensors"
# Each module maps (InitialState, days) to a LatentForecast, and is built from its configuration.
DYNAMICS: dict[str, tuple[type[nn.Module], type | None]] = {
    "multiscale": (MultiScaleDynamics, MultiScaleConfig),
    "dino": (AdvectionDINO, AdvectionConfig),
    "paired": (DinoUNetMean, AdvectionConfig),
    "unet": (UNet, UNetConfig),
    "geofno": (GeoFNO, GeoFNOConfig),
    "extrapolation": (Extrapolation, None),
    "qg": (QuasiGeostrophy, None),
}
# Past the horizon, each further run adds this fraction of its error variance to the last one's.
_LATER_VARIANCE_FRACTION = 0.7
# The network underestimates the error of the slope between the cells of a coarse grid.
_COARSE_SLOPE_ERROR_FACTOR = 2.2
_DAILY_ERROR_M_S = 0.03  # assumed of dynamics that predict no error


class OceanModel(nn.Module):
    """An encoder, dynamics and a decoder.

    Args:
        name: The dynamics, a key of `DYNAMICS`.
        options: The fields of its configuration.
    """

    def __init__(self, name: str = "multiscale", options: dict[str, Any] | None = None) -> None:
        super().__init__()
        module, config = DYNAMICS[name]
        arguments = [config(**options or {})] if config else []
        self.name, self.options = name, asdict(*arguments) if config else {}
        self.encoder, self.dynamics, self.decoder = Encoder(), module(*arguments), Decoder()

    def forward(
        self, model_input: ModelInput, days: int, member_count: int = 0, seed: int = 0
    ) -> xr.Dataset:
        """Return daily maps at leads 0 to `days`, with a `member` axis if `member_count` > 0."""
        return self.forecast_from(self.encoder(model_input), days, member_count, seed)

    def forecast_from(
        self, encoding: Encoding, days: int, member_count: int = 0, seed: int = 0
    ) -> xr.Dataset:
        """Do as `forward` does, given the encoder's output."""
        model_input, lag = encoding.model_input, encoding.model_input.lag_days
        has_increment = model_input.has_maps and bool(model_input.points)
        # The dynamics carry the last map to the start day, and one day on for that day's points.
        change, std = self.roll_out(encoding.state, lag + max(days, has_increment))
        if has_increment:
            change[:, lag:] += self._assimilate_points(encoding, change, std)
        change = change[0, lag : lag + days + 1]
        if std is None:
            return self.decoder(encoding, change)
        if model_input.has_coarse_heights:
            std[0, 0, 0] *= _COARSE_SLOPE_ERROR_FACTOR
        std = std[0].cummax(dim=0).values[lag : lag + days + 1]
        if member_count:
            key = [seed, int(model_input.sign > 0)]
            perturbations = generate_perturbations(
                encoding.state, model_input.grid, change, std[:, 0], member_count, key
            )
            # Members share an observed start map: its gaps are too small to hold eddies.
            perturbations[:, 0] *= bool(lag) or not model_input.has_maps
            change = perturbations.add_(change)
        return self.decoder(encoding, change, std)

    def roll_out(self, state: InitialState, days: int) -> LatentForecast:
        """Run the dynamics, restarting them at their horizon. The result is on the CPU."""
        run_days = int(min(days, getattr(self.dynamics, "horizon_days", math.inf)))
        change, std = self.dynamics(state.to(next(self.dynamics.parameters()).device), run_days)
        change, std = change.cpu(), None if std is None else std.cpu()
        if run_days == days:
            return LatentForecast(change, std)
        later, later_std = self.roll_out(state.advance_history(change), days - run_days)
        if std is not None and later_std is not None:
            variance = std[:, -1:] ** 2 + _LATER_VARIANCE_FRACTION * later_std[:, 1:] ** 2
            std = torch.cat([std, variance.sqrt()], dim=1)
        return LatentForecast(torch.cat([change, change[:, -1:] + later[:, 1:]], dim=1), std)

    def _assimilate_points(self, encoding: Encoding, change: Tensor, std: Tensor | None) -> Tensor:
        """Return what the points add to `change` (1, lead, y, x) from the start day on."""
        state, lag = encoding.state, encoding.model_input.lag_days
        background = state.advance_history(change[:, : lag + 1])
        height = torch.cat([background.height[0], state.height[0, -1] + change[0, lag + 1, None]])
        leads = (torch.arange(1 - LATENT_DAYS, 2) + lag).clamp(min=0)
        error = (
            std[0, leads, 0] if std is not None else _DAILY_ERROR_M_S * leads.sqrt()[:, None, None]
        )
        error = error * (1 - (leads == 0)[:, None, None] * state.map_coverage[0, -1])
        increment = self.encoder.analyse_increment(encoding.model_input, height, error)[:-1]
        # The increment evolves as the difference of two runs, so none leaves `change` as it is.
        days = change.shape[1] - 1 - lag
        corrected = background._replace(height=background.height + increment)
        response = self.roll_out(corrected, days).change - self.roll_out(background, days).change
        return increment[-1] + response - response[:, :1]


WEIGHTS_SCHEMA = WeightsSchema(
    "ocean",
    attributes={
        OceanModel: {"dynamics": "core", "encoder": ""},
        DinoUNetMean: {"dino": "operator", "unet": "companion"},
        AdvectionDINO: {
            "feature_filter": "sensing",
            "history_filter": "recalling",
            "history_logits": "recall",
            "coefficient_network": "controller",
        },
        CoefficientNetwork: {
            "statistics_encoder": "read_statistics",
            "history_encoder": "read_history",
            "coverage_encoder": "read_coverage",
            "lead_embedding": "read_lead",
            "local_conv": "near",
            "dilated_conv": "far",
            "forget_gate_logit": "keep",
            "uncertainty_context": "doubt_start",
            "uncertainty_lead": "doubt_lead",
            "uncertainty_state": "doubt_state",
            "uncertainty_head": "doubt",
        },
    },
    header={"dynamics": "core"},
)


def save_model(model: OceanModel, path: Path) -> None:
    """Write `model` as a .safetensors file."""
    save_weights(model, {"dynamics": model.name, "options": model.options}, path, WEIGHTS_SCHEMA)


def load_model(path: str | Path) -> OceanModel:
    """Read ocean weights of any version, on the CPU."""
    return load_weights(
        path, lambda header: OceanModel(header["dynamics"], header["options"]), WEIGHTS_SCHEMA
    )


def extract_unet(pair: OceanModel) -> OceanModel:
    """Return the U-Net of a `paired` model, as a model of its own."""
    model = OceanModel("unet")
    model.encoder, model.dynamics = pair.encoder, pair.dynamics.get_submodule("unet")
    return model
