"""The interface of field dynamics, and its adapter for any image-to-image network."""

import math

import torch
from torch import Tensor, nn

from geodino.errors import GeoDinoError
from geodino.fields.model.blocks import resize_field
from geodino.fields.model.spec import FieldSpec
from geodino.nn.layers import to_channels_last
from geodino.nn.spectral import make_indices


class PositionalEmbedding(nn.Module):
    """Appends learned channels, from which a network can infer a fixed forcing or source."""

    def __init__(self, spec: FieldSpec) -> None:
        super().__init__()
        period = math.tau if spec.periodic else math.pi
        axes = (torch.arange(size) * period / size for size in spec.shape)
        angles = torch.stack(torch.meshgrid(*axes, indexing="ij"))
        self.codes = nn.Parameter(torch.cat([angles.sin(), angles.cos()])[None])

    def forward(self, field: Tensor) -> Tensor:
        codes = resize_field(self.codes, field).expand(len(field), -1, -1, -1)
        return to_channels_last(torch.cat([field, codes], dim=1))


class AutoregressiveModel(nn.Module):
    """Dynamics on normalised frames (batch, frame, channel, y, x).

    `forward(history, steps)` returns between 1 and `steps` frames, and `rollout` exactly `steps`.
    `compute_loss` also takes the frames that follow, and the fraction of training that is done.
    """

    spec: FieldSpec

    def calibrate(self, history: Tensor, truth: Tensor) -> None:
        """Before training, set statistics from sample histories and the frames that follow."""

    def rollout(self, history: Tensor, steps: int) -> Tensor:
        chunks: list[Tensor] = []
        while remaining_steps := steps - sum(frames.shape[1] for frames in chunks):
            if chunks:
                history = torch.cat([history, chunks[-1]], dim=1)[:, -self.spec.history :]
            chunks.append(self(history, remaining_steps))
        return torch.cat(chunks, dim=1)

    def compute_loss(self, history: Tensor, truth: Tensor, progress: float) -> Tensor:
        return compute_frame_loss(self.spec, self.rollout(history, truth.shape[1]), truth)


class ResidualStepper(AutoregressiveModel):
    """Predicts the mean of the history plus a network's increments.

    The network maps `spec.in_channels` to `spec.out_channels`, in units of the increments'
    standard deviation. One with a training objective of its own defines
    `loss(inputs, increments, progress)`.
    """

    increment_std: Tensor

    def __init__(self, spec: FieldSpec, network: nn.Module) -> None:
        super().__init__()
        self.spec, self.network, self.position_embedding = spec, network, PositionalEmbedding(spec)
        self.register_buffer("increment_std", torch.ones(spec.channels, 1, 1))

    def calibrate(self, history: Tensor, truth: Tensor) -> None:
        self.increment_std.copy_(compute_channel_std(truth - history.mean(1, keepdim=True)))

    def forward(self, history: Tensor, steps: int) -> Tensor:
        increments = self.network(self.position_embedding(history.flatten(1, 2)))
        expected = (len(history), self.spec.out_channels, *history.shape[-2:])
        if increments.shape != expected:
            raise GeoDinoError(
                f"The network returns shape {tuple(increments.shape)}; expected {expected}."
            )
        frames = increments.unflatten(1, (self.spec.horizon, -1))
        return history.mean(1, keepdim=True) + self.increment_std * frames[:, :steps]

    def compute_loss(self, history: Tensor, truth: Tensor, progress: float) -> Tensor:
        network_loss = getattr(self.network, "loss", None)
        if network_loss is None:
            return super().compute_loss(history, truth, progress) / self.increment_std.mean()
        increments = (
            truth[:, : self.spec.horizon] - history.mean(1, keepdim=True)
        ) / self.increment_std
        return network_loss(
            self.position_embedding(history.flatten(1, 2)), increments.flatten(1, 2), progress
        )


def compute_channel_std(frames: Tensor) -> Tensor:
    """Return (channel, 1, 1) for (batch, frame, channel, y, x); 1 for a constant channel."""
    std = frames.std(dim=(0, 1, 3, 4))[:, None, None]
    return std.where(std > 0, 1)


def compute_frame_loss(spec: FieldSpec, forecast: Tensor, truth: Tensor) -> Tensor:
    """Compute every model's loss: the RMSE of each frame, averaged with weights of 1 / lead.

    Args:
        spec: Gives the channels of a frame.
        forecast: (batch, frame, channel, y, x), or with frame and channel flattened.
        truth: The same shape as `forecast`.

    Returns:
        A scalar, in the units of the frames.
    """
    value_count = spec.channels * truth.shape[-2] * truth.shape[-1]
    errors = (forecast - truth).reshape(len(truth), -1, value_count).norm(dim=2) / math.sqrt(
        value_count
    )
    weights = 1 / (1 + make_indices(errors.shape[1], errors))
    return (errors @ weights).mean() / weights.sum()
