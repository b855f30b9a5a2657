"""The structured DINO for non-periodic or multi-channel fields, whose velocity is unknown.

A latent state is lifted from the history, and corrected globally by attention. Each step infers a
velocity from the state, advects the fields and the state, and refines both locally.

Most of the short-lead error lies in a small part of the domain, such as a flame. A local branch
forecasts only that window, and so trains on many more samples. It first predicts the last frames
of the history, and assimilates the innovations into its state.
"""

import bisect
import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.fields.model.blocks import Conv, GatedBlock, ResidualBlock, resize_field
from geodino.fields.model.paper_dino import GlobalCorrector
from geodino.fields.model.spec import POSITION_CHANNEL_COUNT, FieldSpec
from geodino.fields.model.stepper import (
    AutoregressiveModel,
    PositionalEmbedding,
    compute_frame_loss,
)
from geodino.nn.layers import to_channels_last, zero_parameters

_RECENT_FRAMES = 4  # input as they are, not averaged
_HISTORY_MEANS = 4  # learned averages over the whole history
_ASSIMILATED_FRAMES = 2
_SINGLE_STEPS = 5
_WINDOW_CELLS = 56
_TAPER_CELLS = 4
_LOCAL_SAMPLES_PER_GLOBAL = 6  # in a training batch
_DISPLACEMENT_SCALE_CELLS = 4.0  # per frame
_LEAD_GROWTH = 1.8
_ATTENTION_WIDTH, _ATTENTION_LAYERS, _ATTENTION_TOKENS = 64, 2, 64


def advect_semi_lagrangian(field: Tensor, shift: Tensor) -> Tensor:
    """Advect a field, holding its boundary values.

    Args:
        field: (batch, channel, y, x).
        shift: The displacement (batch, 2, y, x), in cells along x and y.

    Returns:
        The bilinear interpolation of `field` at the departure points.
    """
    rows, columns = field.shape[-2:]
    identity = torch.eye(2, 3).to(field)[None]
    grid = F.affine_grid(identity, [1, 1, rows, columns], align_corners=False)
    departure_points = grid - shift.permute(0, 2, 3, 1) * field.new_tensor([2 / columns, 2 / rows])
    return F.grid_sample(field, departure_points, padding_mode="border", align_corners=False)


def get_step_leads(horizon: int) -> list[int]:
    """Return the leads, in frames, of the model's steps, which lengthen as predictability falls."""
    frames = list(range(1, min(horizon, _SINGLE_STEPS) + 1))
    while frames[-1] < horizon:
        frames.append(min(math.ceil(frames[-1] * _LEAD_GROWTH), horizon))
    return frames


def _make_taper(cells: int) -> Tensor:
    """Return weights that fall towards the edges of the window, where it has less context."""
    edge_distance = torch.arange(cells) + 1
    return (torch.minimum(edge_distance, edge_distance.flip(0)) / (2 * _TAPER_CELLS)).clamp(max=1)


class AdvectiveBranch(nn.Module):
    """One branch. The local one assimilates frames, has gated blocks, and has no attention."""

    interpolation_weights: Tensor

    def __init__(self, spec: FieldSpec, width: int, depth: int, is_local: bool) -> None:
        super().__init__()
        self.spec, self.leads = spec, get_step_leads(spec.horizon)
        self.assimilated_count = min(_ASSIMILATED_FRAMES, spec.history - 1) if is_local else 0
        # Gated blocks make the velocity diverge over the global branch's long steps.
        block = GatedBlock if is_local else ResidualBlock
        channels, earlier = spec.channels, spec.history - self.assimilated_count
        self.position_embedding = PositionalEmbedding(spec)
        age = torch.arange(earlier).flip(0)
        self.history_logits = nn.Parameter(
            -age / torch.logspace(0.5, 2, _HISTORY_MEANS)[:, None], requires_grad=earlier > 1
        )
        self.lift = Conv(
            spec,
            4
            * ((min(_RECENT_FRAMES, earlier) + _HISTORY_MEANS) * channels + POSITION_CHANNEL_COUNT),
            width,
        )
        halved = FieldSpec((spec.shape[0] // 2, spec.shape[1] // 2))
        self.integral = (
            None
            if is_local
            else GlobalCorrector(
                halved, width, _ATTENTION_WIDTH, _ATTENTION_LAYERS, _ATTENTION_TOKENS
            )
        )
        self.feature_blocks = nn.Sequential(*(block(spec, width) for _ in range(depth)))
        self.correction = (
            Conv(spec, 8 * channels, width) if self.assimilated_count else nn.Identity()
        )

        self.step_embedding = nn.Parameter(torch.zeros(len(self.leads), width, 1, 1))
        self.velocity = zero_parameters(nn.Conv2d(width, 2, 1))
        self.merge = nn.Conv2d(2 * width + 4 * channels, width, 1)
        self.differential = block(spec, width)
        self.project = zero_parameters(nn.Conv2d(width, 8 * channels, 1))
        all_leads, unit_vectors = np.arange(spec.horizon) + 1, np.eye(len(self.leads))
        weights = np.stack([np.interp(all_leads, self.leads, one) for one in unit_vectors], axis=1)
        self.register_buffer(
            "interpolation_weights", torch.from_numpy(weights).float(), persistent=False
        )

    def forward(self, history: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """Return `steps` frames, and the mean background error of the assimilated frames."""
        earlier, assimilated = history.tensor_split(
            [history.shape[1] - self.assimilated_count], dim=1
        )
        means = torch.einsum("mt,btcyx->bmcyx", self.history_logits.softmax(1), earlier)
        features = torch.cat([earlier[:, -_RECENT_FRAMES:], means], dim=1).flatten(1, 2)
        start = self.lift(F.pixel_unshuffle(self.position_embedding(features.asinh()), 2))
        if self.integral:
            start = start + self.integral(start)

        def advance_state(
            state: Tensor, field: Tensor, step_embedding: Tensor
        ) -> tuple[Tensor, Tensor]:
            shift = _DISPLACEMENT_SCALE_CELLS * self.velocity(state)
            field = advect_semi_lagrangian(field, resize_field(shift, field))
            parts = [
                advect_semi_lagrangian(state, shift / 2),
                start,
                F.pixel_unshuffle(field, 2).asinh(),
            ]
            state = self.differential(
                self.merge(to_channels_last(torch.cat(parts, dim=1))) + step_embedding
            )
            source, relaxation = F.pixel_shuffle(self.project(state), 2).chunk(2, dim=1)
            return state, field.lerp(means[:, 1], relaxation.sigmoid()) + source

        state, field, background_loss = (
            self.feature_blocks(start),
            earlier[:, -1],
            history.new_zeros(()),
        )
        for observed in assimilated.unbind(1):
            state, background = advance_state(state, field, self.step_embedding[0])
            innovation = torch.cat([observed.asinh(), observed.asinh() - background.asinh()], dim=1)
            state = self.feature_blocks(
                state + self.correction(to_channels_last(F.pixel_unshuffle(innovation, 2)))
            )
            field, background_loss = (
                observed,
                background_loss
                + compute_frame_loss(self.spec, background, observed) / self.assimilated_count,
            )

        frames = []
        for step_embedding in self.step_embedding[: bisect.bisect_left(self.leads, steps) + 1]:
            state, field = advance_state(state, field, step_embedding)
            frames.append(field)
        weights = self.interpolation_weights[:steps, : len(frames)]
        return torch.einsum("hl,blcyx->bhcyx", weights, torch.stack(frames, dim=1)), background_loss


class AdvectiveDINO(AutoregressiveModel):
    window_origin: Tensor  # of the window in which the training data changes most
    blend_weight: Tensor  # (frame, 1, y, x): the weight of the local branch

    def __init__(
        self, spec: FieldSpec, width: int = 32, focus_width: int = 48, depth: int = 2
    ) -> None:
        super().__init__()
        rows, columns = (min(size, _WINDOW_CELLS) for size in spec.shape)
        frames = min(spec.horizon, _SINGLE_STEPS)
        self.spec = spec
        self.window_spec = replace(spec, shape=(rows, columns), horizon=frames, periodic=False)
        self.global_branch = AdvectiveBranch(spec, width, depth, is_local=False)
        widened = replace(self.window_spec, shape=(rows, columns + 2))
        self.local_branch = AdvectiveBranch(widened, focus_width, depth=1, is_local=True)
        margins = torch.tensor(spec.shape) - torch.tensor(self.window_spec.shape)
        self.register_buffer("window_origin", margins // 2)
        self.register_buffer("blend_weight", torch.zeros(spec.horizon, 1, *spec.shape))
        # Until it is calibrated, the window is central, and both branches contribute to it.
        self._fill_blend_weight(0.5)

    def calibrate(self, history: Tensor, truth: Tensor) -> None:
        change = (truth[:, 0] - history[:, -1]).square().mean(dim=(0, 1))
        along_y, along_x = (_make_taper(size) for size in self.window_spec.shape)
        window_change = F.conv2d(change[None], (along_y[:, None] * along_x)[None, None])[0]
        self.window_origin.copy_(
            torch.stack(torch.unravel_index(window_change.argmax(), window_change.shape))
        )
        self._fill_blend_weight(1)

    def _fill_blend_weight(self, peak: float) -> None:
        outside = self.blend_weight.new_ones(1, *self.spec.shape)
        self._crop_window(outside).zero_()
        dilations = [F.max_pool2d(outside, 2 * n + 1, 1, n) for n in range(_TAPER_CELLS)]
        self.blend_weight[: self.window_spec.horizon] = peak * (1 - torch.stack(dilations).mean(0))

    def forward(self, history: Tensor, steps: int) -> Tensor:
        frames = self.global_branch(history, steps)[0]
        even, odd = (
            self._forecast_window(self._crop_window(history), steps, offset)[0] for offset in (0, 1)
        )
        local_frames = frames.detach().clone()
        self._crop_window(local_frames)[:, : self.window_spec.horizon] = (even + odd) / 2
        return frames.lerp(local_frames, self.blend_weight[:steps])

    def compute_loss(self, history: Tensor, truth: Tensor, progress: float) -> Tensor:
        global_count = math.ceil(len(history) / _LOCAL_SAMPLES_PER_GLOBAL)
        return self._compute_global_loss(
            history[:global_count], truth[:global_count]
        ) + self._compute_local_loss(history, truth, progress)

    def _compute_global_loss(self, history: Tensor, truth: Tensor) -> Tensor:
        steps = min(truth.shape[1], self.spec.horizon)
        frames = self.global_branch(history, steps)[0].lerp(
            truth[:, :steps], self.blend_weight[:steps]
        )
        return compute_frame_loss(self.spec, frames, truth[:, :steps])

    def _compute_local_loss(self, history: Tensor, truth: Tensor, progress: float) -> Tensor:
        """The rollouts lengthen with `progress`, and start at a random frame of the sample."""
        steps = min(2 + int(progress * _SINGLE_STEPS), self.window_spec.horizon, truth.shape[1])
        sample = torch.cat([self._crop_window(history), self._crop_window(truth)], dim=1)
        start, offset = (int(torch.randint(n, ())) for n in (truth.shape[1] - steps + 1, 2))
        end = start + history.shape[1]
        frames, background_loss = self._forecast_window(sample[:, start:end], steps, offset)
        return (
            compute_frame_loss(self.window_spec, frames, sample[:, end : end + steps])
            + background_loss
        )

    def _forecast_window(self, history: Tensor, steps: int, offset: int) -> tuple[Tensor, Tensor]:
        """A latent cell covers two columns; `offset` selects one of the two alignments."""
        widened = F.pad(history, (offset, 2 - offset, 0, 0, 0, 0), "replicate")
        frames, background_loss = self.local_branch(widened, steps)
        return frames.narrow(-1, offset, history.shape[-1]), background_loss

    def _crop_window(self, frames: Tensor) -> Tensor:
        (top, left), (rows, columns) = self.window_origin.tolist(), self.window_spec.shape
        return frames[..., top : top + rows, left : left + columns]
