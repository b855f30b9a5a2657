"""The video predictors ConvLSTM, SimVP and PastNet. They read long histories in clips."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.fields.model.blocks import (
    Conv,
    PatchEmbedding,
    build_conv_block,
    build_mlp,
    build_upsampler,
    symmetrise_spectrum,
)
from geodino.fields.model.spec import POSITION_CHANNEL_COUNT, FieldSpec
from geodino.fields.model.stepper import compute_frame_loss
from geodino.nn.layers import to_channels_last, zero_parameters

_CLIP_FRAMES = 10
_COMMITMENT_WEIGHT = 0.25
_QUANTISATION_WEIGHT = 0.1


class _ClipModel(nn.Module):
    def __init__(self, spec: FieldSpec) -> None:
        super().__init__()
        frames = math.gcd(spec.history, spec.horizon, _CLIP_FRAMES)
        self.spec, self.clip_channels = spec, frames * spec.channels
        self.clips_in, self.clips_out = spec.history // frames, spec.horizon // frames

    def split_clips(self, inputs: Tensor) -> Tensor:
        """Return (batch × clip, channel, y, x), each clip with the position channels."""
        clips = inputs[:, :-POSITION_CHANNEL_COUNT].unflatten(1, (self.clips_in, -1))
        positions = inputs[:, None, -POSITION_CHANNEL_COUNT:].expand(-1, self.clips_in, -1, -1, -1)
        return to_channels_last(torch.cat([clips, positions], dim=2).flatten(0, 1))


class _ConvLSTMCell(nn.Module):
    def __init__(self, spec: FieldSpec, width: int) -> None:
        super().__init__()
        self.gates = Conv(spec, 2 * width, 4 * width)

    def forward(self, signal: Tensor, hidden: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        input_gate, forget_gate, output_gate, candidate = self.gates(
            torch.cat([signal, hidden], dim=1)
        ).chunk(4, dim=1)
        memory = (forget_gate + 1).sigmoid() * memory + input_gate.sigmoid() * candidate.tanh()
        return output_gate.sigmoid() * memory.tanh(), memory


class ConvLSTM(_ClipModel):
    """Shi et al. 2015: stacked LSTMs with convolutional gates, on patches, encode then forecast."""

    def __init__(self, spec: FieldSpec, width: int = 32, layers: int = 2, side: int = 4) -> None:
        super().__init__(spec)
        self.side = side
        self.embed = nn.Conv2d(
            self.clip_channels + POSITION_CHANNEL_COUNT, width, side, stride=side
        )
        self.encoder = nn.ModuleList(_ConvLSTMCell(spec, width) for _ in range(layers))
        self.forecaster = nn.ModuleList(_ConvLSTMCell(spec, width) for _ in range(layers))
        self.project = zero_parameters(nn.Conv2d(layers * width, self.clip_channels * side**2, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        signals = self.embed(self.split_clips(inputs)).unflatten(0, (len(inputs), -1)).unbind(1)
        states = [(torch.zeros_like(signals[0]),) * 2 for _ in self.encoder]

        def advance_cells(cells: nn.ModuleList, signal: Tensor) -> Tensor:
            for layer, cell in enumerate(cells):
                states[layer] = cell(signal, *states[layer])
                signal = states[layer][0]
            return torch.cat([hidden for hidden, _ in states], dim=1)

        for signal in signals:
            advance_cells(self.encoder, signal)
        clips = [
            self.project(advance_cells(self.forecaster, signals[-1])) for _ in range(self.clips_out)
        ]
        return F.pixel_shuffle(torch.cat(clips, dim=1), self.side)


class _Inception(nn.Module):
    """A bottleneck, then grouped convolutions of several sizes in parallel."""

    def __init__(self, spec: FieldSpec, width: int) -> None:
        super().__init__()
        self.squeeze = nn.Conv2d(width, width // 2, 1)
        self.branches = nn.ModuleList(
            build_conv_block(spec, width // 2, width, size, groups=2) for size in (3, 5, 7)
        )

    def forward(self, field: Tensor) -> Tensor:
        squeezed = self.squeeze(field)
        return sum((branch(squeezed) for branch in self.branches), field)


class SimVP(_ClipModel):
    """Gao et al. 2022: a spatial encoder, an Inception translator across time, and a decoder."""

    def __init__(self, spec: FieldSpec, width: int = 16, hidden: int = 64, layers: int = 3) -> None:
        super().__init__(spec)
        self.first = build_conv_block(spec, self.clip_channels + POSITION_CHANNEL_COUNT, width)
        self.encode = nn.Sequential(
            build_conv_block(spec, width, 2 * width, stride=2),
            build_conv_block(spec, 2 * width, 2 * width, stride=2),
        )
        self.translate = nn.Sequential(
            nn.Conv2d(self.clips_in * 2 * width, hidden, 1),
            *(_Inception(spec, hidden) for _ in range(layers)),
            nn.Conv2d(hidden, self.clips_out * 2 * width, 1),
        )
        self.decode = nn.Sequential(
            build_upsampler(2 * width, width),
            build_conv_block(spec, width, width),
            build_upsampler(width, width),
        )
        self.last = nn.Sequential(
            build_conv_block(spec, 2 * width, width),
            zero_parameters(nn.Conv2d(width, self.clip_channels, 1)),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        detail = self.first(self.split_clips(inputs))
        return self.predict_clips(self.encode(detail), detail)

    def predict_clips(self, latent: Tensor, detail: Tensor) -> Tensor:
        """Both are (batch × clip, channel, y, x). The last clip's detail skips the translator."""
        past = latent.unflatten(0, (-1, self.clips_in)).flatten(1, 2)
        future = (
            self.translate(to_channels_last(past)).unflatten(1, (self.clips_out, -1)).flatten(0, 1)
        )
        skip = detail[self.clips_in - 1 :: self.clips_in].repeat_interleave(self.clips_out, dim=0)
        clips = self.last(
            to_channels_last(torch.cat([self.decode(to_channels_last(future)), skip], 1))
        )
        return clips.unflatten(0, (-1, self.clips_out)).flatten(1, 2)


class _FourierFilter(nn.Module):
    """Mixes tokens (batch, y, x, width) by an MLP on their Fourier coefficients."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.mlp = nn.LayerNorm(width, elementwise_affine=False), build_mlp(width)
        self.filter = nn.Sequential(
            nn.Linear(2 * width, 2 * width), nn.ReLU(), nn.Linear(2 * width, 2 * width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        waves = torch.view_as_real(torch.fft.rfft2(self.norm(tokens), dim=(1, 2), norm="ortho"))
        waves = torch.view_as_complex(self.filter(waves.flatten(-2)).unflatten(-1, (-1, 2)))
        waves = symmetrise_spectrum(waves.movedim(-1, 1), tokens.shape[2]).movedim(1, -1)
        tokens = tokens + torch.fft.irfft2(waves, tokens.shape[1:3], dim=(1, 2), norm="ortho")
        return tokens + self.mlp(self.norm(tokens))


class PastNet(nn.Module):
    """Wu et al. 2024: a Fourier branch, plus a video predictor on vector-quantised features."""

    def __init__(
        self,
        spec: FieldSpec,
        width: int = 16,
        hidden: int = 64,
        layers: int = 2,
        codes: int = 256,
        tokens: int = 256,
    ) -> None:
        super().__init__()
        self.spec, self.video = spec, SimVP(spec, width, hidden, layers)
        self.codebook = nn.Parameter(0.5 * torch.randn(codes, 2 * width))
        self.patches = PatchEmbedding(spec, spec.in_channels, hidden, spec.out_channels, tokens)
        self.fourier = nn.Sequential(*(_FourierFilter(hidden) for _ in range(layers)))

    def quantise_latent(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """Return each cell's nearest codebook vector, and the vector quantisation loss."""
        vectors = latent.movedim(1, -1)
        nearest = self.codebook[
            torch.cdist(vectors.detach().flatten(0, 2), self.codebook).argmin(1)
        ]
        nearest = nearest.view(vectors.shape)
        loss = F.mse_loss(nearest, vectors.detach()) + _COMMITMENT_WEIGHT * F.mse_loss(
            vectors, nearest.detach()
        )
        return latent + (nearest - vectors).detach().movedim(-1, 1), loss

    def forward(self, inputs: Tensor) -> Tensor:
        return self._predict_with_loss(inputs)[0]

    def loss(self, inputs: Tensor, increments: Tensor, progress: float) -> Tensor:
        forecast, quantisation = self._predict_with_loss(inputs)
        return (
            compute_frame_loss(self.spec, forecast, increments)
            + _QUANTISATION_WEIGHT * quantisation
        )

    def _predict_with_loss(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        detail = self.video.first(self.video.split_clips(inputs))
        latent, quantisation = self.quantise_latent(self.video.encode(detail))
        tokens = self.patches.embed_patches(inputs).unflatten(
            1, (inputs.shape[-2] // self.patches.side, -1)
        )
        waves = self.patches.restore_field(self.fourier(tokens).flatten(1, 2), inputs)
        return waves + self.video.predict_clips(latent, detail), quantisation
