"""A field model (encoder, normalisation and dynamics), and its weights file."""

import math
import re
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.errors import GeoDinoError
from geodino.fields.baselines.denoisers import DiT
from geodino.fields.baselines.video import PastNet
from geodino.fields.baselines.vision import UNet
from geodino.fields.model.advective_dino import AdvectiveBranch, AdvectiveDINO
from geodino.fields.model.blocks import ResidualBlock
from geodino.fields.model.encoder import FieldEncoder
from geodino.fields.model.registry import build_dynamics
from geodino.fields.model.spec import GRID_MULTIPLE, POSITION_TOLERANCE, FieldSpec
from geodino.fields.model.spectral_dino import SubgridLift
from geodino.fields.model.stepper import ResidualStepper, compute_channel_std
from geodino.nn.weights import WeightsSchema, load_weights, save_weights

_INTERVAL_TOLERANCE = 0.1  # relative
# Version 1 does not list the non-negative variables, so they are recognised by name.
_CONCENTRATION_NAME = re.compile("(?i)soot|smoke|(fraction|concentration|density|hrrpuv)$")


@dataclass(frozen=True)
class FieldGrid:
    """The training data's two spatial dimensions, their coordinates, and its time step."""

    dims: tuple[str, str]
    coordinates: tuple[list[float], list[float]]
    interval: float

    def is_equivalent(self, other: "FieldGrid") -> bool:
        """Whether `other` has the same cells and, if it has several frames, time step."""
        pairs = zip(self.coordinates, other.coordinates, strict=True)
        return all(
            len(a) == len(b) and np.allclose(a, b, atol=POSITION_TOLERANCE * np.ptp(a))
            for a, b in pairs
        ) and (
            not other.interval
            or math.isclose(self.interval, other.interval, rel_tol=_INTERVAL_TOLERANCE)
        )


class FieldModel(nn.Module):
    """Maps a history (batch, frame, channel, y, x) to the next frames, in the data's units.

    Args:
        network: The name or import path of the dynamics.
        options: Keyword arguments of that network.
        spec: The data's sizes.
        variables: The name of each channel.
        grid: The training grid, which a forecast's input must match.
    """

    mean: Tensor
    std: Tensor
    invalid_cell_mask: Tensor  # (channel, y, x): True where the training data is NaN

    def __init__(
        self,
        network: str,
        options: dict[str, Any],
        spec: FieldSpec,
        variables: list[str],
        grid: FieldGrid | None = None,
    ) -> None:
        super().__init__()
        self.network, self.options, self.spec = network, options, spec
        self.variables, self.grid = variables, grid
        self.non_negative: list[str] = []  # the variables that are never negative in training
        rows, columns = (size + -size % GRID_MULTIPLE for size in spec.shape)
        if spec.periodic and (rows, columns) != spec.shape:
            raise GeoDinoError(
                f"A periodic shape must be multiples of {GRID_MULTIPLE}, got {spec.shape}; "
                "resample the data."
            )
        self.dynamics = build_dynamics(network, replace(spec, shape=(rows, columns)), options)
        self.encoder = FieldEncoder(spec)
        self.register_buffer("mean", torch.zeros(spec.channels, 1, 1))
        self.register_buffer("std", torch.ones(spec.channels, 1, 1))
        self.register_buffer(
            "invalid_cell_mask", torch.zeros(spec.channels, *spec.shape, dtype=torch.bool)
        )

    def calibrate(self, history: Tensor, truth: Tensor) -> None:
        """Set the normalisation and the prior from sample histories and their next frames."""
        self.mean.copy_(history.mean(dim=(0, 1, 3, 4))[:, None, None])
        self.std.copy_(compute_channel_std(history))
        self.dynamics.calibrate(self._normalise_frames(history), self._normalise_frames(truth))
        self.encoder.calibrate(history)

    def forward(self, history: Tensor, steps: int) -> Tensor:
        rows, columns = history.shape[-2:]
        frames = self.dynamics.rollout(self._normalise_frames(history), steps)
        return frames[..., :rows, :columns] * self.std + self.mean

    def compute_loss(self, history: Tensor, truth: Tensor, progress: float) -> Tensor:
        return self.dynamics.compute_loss(
            self._normalise_frames(history), self._normalise_frames(truth), progress
        )

    def _normalise_frames(self, frames: Tensor) -> Tensor:
        rows, columns = frames.shape[-2:]
        padding = (0, -columns % GRID_MULTIPLE, 0, -rows % GRID_MULTIPLE, 0, 0)
        frames = torch.addcmul(-self.mean / self.std, frames, 1 / self.std)
        return F.pad(frames, padding, "replicate") if any(padding) else frames


WEIGHTS_SCHEMA = WeightsSchema(
    "fields",
    attributes={
        FieldModel: {"dynamics": "core", "invalid_cell_mask": "uncovered"},
        FieldEncoder: {"std": "spread"},
        ResidualStepper: {"position_embedding": "places", "increment_std": "spread"},
        ResidualBlock: {"branch": "change"},
        SubgridLift: {"gate_network": "sense"},
        AdvectiveDINO: {
            "global_branch": "whole",
            "local_branch": "focus",
            "window_origin": "corner",
            "blend_weight": "trust",
        },
        AdvectiveBranch: {
            "position_embedding": "places",
            "history_logits": "memory",
            "feature_blocks": "sense",
            "correction": "correct",
            "step_embedding": "pace",
            "velocity": "flow",
            "merge": "join",
        },
        UNet: {"upsample": "widen"},
        DiT: {"time_embedding": "timing"},
        PastNet: {"codebook": "memory"},
    },
    header={"spec": "layout"},
)


def save_field_model(model: FieldModel, path: Path) -> None:
    """Write `model` to the .safetensors file `path`."""
    header = {
        "network": model.network,
        "options": model.options,
        "variables": model.variables,
        "non_negative": model.non_negative,
        "spec": asdict(model.spec),
        "grid": model.grid and asdict(model.grid),
    }
    save_weights(model, header, path, WEIGHTS_SCHEMA)


def load_field_model(path: str | Path) -> FieldModel:
    """Load the .safetensors file `path`, of any version, on the CPU and in evaluation mode."""

    def build_model(header: dict[str, Any]) -> FieldModel:
        module, is_path, _ = header["network"].partition(":")
        if is_path and module not in sys.modules:  # an import runs code, so no file may cause one
            raise GeoDinoError(f"{path} needs {header['network']}; import {module} first.")
        spec = FieldSpec(**header["spec"] | {"shape": tuple(header["spec"]["shape"])})
        grid = header["grid"] and FieldGrid(
            **header["grid"] | {"dims": tuple(header["grid"]["dims"])}
        )
        model = FieldModel(header["network"], header["options"], spec, header["variables"], grid)
        concentrations = list(filter(_CONCENTRATION_NAME.search, model.variables))
        model.non_negative = header.get("non_negative", concentrations)
        return model

    return load_weights(path, build_model, WEIGHTS_SCHEMA).eval()
