"""`geodino.DINO`: the field networks as a plain module, for a training loop of one's own."""

from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.errors import GeoDinoError
from geodino.fields.model.advective_dino import AdvectiveDINO
from geodino.fields.model.model import WEIGHTS_SCHEMA, FieldModel
from geodino.fields.model.spec import GRID_MULTIPLE, FieldSpec

PresetName = Literal["dino-multiscale", "dino", "dino-paper"]


class DINO(nn.Module):
    """The differential-integral neural operator, from the last frames to the next.

    It expects values of about unit variance, and starts as the mean of its input frames. Choose
    the preset by the problem:

    - "dino-multiscale" assumes no equation, so start with it for a new problem. It applies
      products of stencils on three scales, and attention on the coarsest. Options: `widths`,
      `depth`, `attention`.
    - "dino" has advection built in. For one periodic channel, it suits only a field that
      determines its own velocity, such as vorticity; it cannot learn a uniform drift or a
      reaction. Options: `refinement`, `width`. For other data it suits fields that an unknown
      flow transports, such as smoke. Options: `width`, `focus_width`, `depth`.
    - "dino-paper" is the published network, for reproducing the paper. It needs far more data
      and training time. Its options are in docs/benchmarks.md.

    Args:
        shape: The cells of the training grid along y and x; multiples of 16 if `periodic`.
        channels: The default of both `in_channels` and `out_channels`.
        in_channels: The channels of each input frame. Any after the first `out_channels` are
            conditions, such as a forcing, which a rollout holds constant.
        out_channels: The channels of the output. Any after the first `in_channels` are
            diagnostics, which a rollout does not feed back.
        history: The frames of the input.
        periodic: Whether both axes wrap around.
        preset: The network.
        **options: The preset's options.
    """

    def __init__(
        self,
        shape: tuple[int, int] = (64, 64),
        channels: int = 1,
        *,
        in_channels: int | None = None,
        out_channels: int | None = None,
        history: int = 1,
        periodic: bool = True,
        preset: PresetName = "dino-paper",
        **options: Any,
    ) -> None:
        super().__init__()
        self.in_channels = channels if in_channels is None else in_channels
        self.out_channels = channels if out_channels is None else out_channels
        counts = {
            "in_channels": self.in_channels,
            "out_channels": self.out_channels,
            "history": history,
        }
        for name, count in counts.items():
            if not isinstance(count, int) or count < 1:
                raise GeoDinoError(f"{name} must be a positive integer, got {count!r}.")
        if not isinstance(shape, tuple | list) or len(shape) != 2 or min(shape) < 1:
            raise GeoDinoError(f"shape must be two positive sizes (y, x), got {shape!r}.")
        if preset not in get_args(PresetName):
            raise GeoDinoError(f"preset must be one of {get_args(PresetName)}, got {preset!r}.")
        channels = max(self.in_channels, self.out_channels)
        spec = FieldSpec((shape[0], shape[1]), channels, history, periodic=periodic)
        if preset == "dino" and spec.is_periodic_scalar and history > 1:
            raise GeoDinoError(
                f"preset='dino' reads one frame of a periodic scalar, got history={history}; "
                "use preset='dino-multiscale'."
            )
        self.model = FieldModel(preset, options, spec, [])
        self.register_load_state_dict_pre_hook(_rename_version_1_keys)

    def forward(self, frames: Tensor) -> Tensor:
        """Predict the next frame, (batch, out_channels, y, x). See `rollout` for `frames`."""
        return self.rollout(frames, 1)[:, 0]

    def rollout(self, frames: Tensor, steps: int) -> Tensor:
        """Predict autoregressively.

        Args:
            frames: (batch, history, in_channels, y, x), oldest first. With `history=1`, also
                (batch, in_channels, y, x). The grid may differ from `shape`, except for "dino"
                on non-periodic or multi-channel data.
            steps: The frames to predict.

        Returns:
            (batch, steps, out_channels, y, x).
        """
        history = self._check_input(frames, steps)
        if self.in_channels == self.out_channels:
            return self.model(history, steps)
        diagnostics = (0, 0, 0, 0, 0, self.model.spec.channels - self.in_channels)
        outputs = []
        for _ in range(steps):
            outputs.append(self.model(F.pad(history, diagnostics), 1)[:, :, : self.out_channels])
            parts = [outputs[-1][:, :, : self.in_channels], history[:, -1:, self.out_channels :]]
            history = torch.cat([history[:, 1:], torch.cat(parts, dim=2)], dim=1)
        return torch.cat(outputs, dim=1)

    def _check_input(self, frames: Tensor, steps: int) -> Tensor:
        spec = self.model.spec
        history = frames[:, None] if frames.ndim == 4 else frames
        grid = tuple(history.shape[3:])
        # A periodic grid cannot be padded, and the advective window belongs to one grid.
        is_valid_grid = len(grid) == 2 and (
            grid == spec.shape
            if isinstance(self.model.dynamics, AdvectiveDINO)
            else not (spec.periodic and any(size % GRID_MULTIPLE for size in grid))
        )
        if history.shape[1:3] != (spec.history, self.in_channels) or not is_valid_grid:
            frame_axis = f"history={spec.history}, " * (spec.history > 1)
            raise GeoDinoError(
                f"frames must have shape (batch, {frame_axis}in_channels={self.in_channels}, "
                f"y={spec.shape[0]}, x={spec.shape[1]}), got {tuple(frames.shape)}."
            )
        if steps < 1:
            raise GeoDinoError(f"steps must be at least 1, got {steps}.")
        return history


def _rename_version_1_keys(
    module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any
) -> None:
    """Let `load_state_dict` accept the keys of the first release."""
    for key in module.state_dict():
        if (old_key := prefix + WEIGHTS_SCHEMA.get_version_1_key(module, key)) in state:
            state[prefix + key] = state.pop(old_key)
