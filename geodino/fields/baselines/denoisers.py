"""The baselines that forecast by denoising: PDE-Refiner and DiT."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.fields.baselines.vision import UNet
from geodino.fields.model.blocks import PatchEmbedding, TransformerLayer
from geodino.fields.model.spec import FieldSpec
from geodino.fields.model.stepper import compute_frame_loss
from geodino.nn.layers import to_channels_last, zero_parameters

_TIME_FREQUENCIES = 8


class PDERefiner(nn.Module):
    """Lippe et al. 2023: one U-Net forecasts, then removes ever smaller noise from its forecast."""

    def __init__(
        self,
        spec: FieldSpec,
        widths: Sequence[int] = (16, 32, 64, 96),
        refinements: int = 3,
        least_noise: float = 0.01,
    ) -> None:
        super().__init__()
        self.spec = spec
        self.noise = [least_noise ** (k / refinements) for k in range(refinements + 1)]
        self.unet = UNet(spec, widths, extra_inputs=spec.out_channels + len(self.noise))

    def apply_denoiser(self, inputs: Tensor, estimate: Tensor, level: Tensor) -> Tensor:
        """Predict the increments at level 0, and the noise in `estimate` at the others."""
        code = F.one_hot(level, len(self.noise)).to(inputs)[..., None, None]
        code = code.expand(len(inputs), -1, *inputs.shape[-2:])
        return self.unet(to_channels_last(torch.cat([inputs, estimate, code], dim=1)))

    def forward(self, inputs: Tensor) -> Tensor:
        zeros = inputs.new_zeros(len(inputs), self.spec.out_channels, *inputs.shape[-2:])
        estimate = self.apply_denoiser(inputs, zeros, torch.tensor([0]))
        for level, noise in enumerate(self.noise[1:], 1):
            noisy = estimate + noise * torch.randn_like(estimate)
            estimate = noisy - noise * self.apply_denoiser(inputs, noisy, torch.tensor([level]))
        return estimate

    def loss(self, inputs: Tensor, increments: Tensor, progress: float) -> Tensor:
        level = (torch.arange(len(inputs)) + torch.randint(len(self.noise), ())) % len(self.noise)
        size = torch.tensor(self.noise)[level, None, None, None].to(inputs)
        noise, is_refining = torch.randn_like(increments), size < 1
        estimate = self.apply_denoiser(inputs, (increments + size * noise) * is_refining, level)
        return compute_frame_loss(self.spec, estimate, noise.where(is_refining, increments))


class AdaptiveLayer(TransformerLayer):
    """adaLN-Zero: a condition shifts, scales and gates each half, whose gate starts at zero."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.modulation = zero_parameters(nn.Linear(width, 6 * width))

    def apply_condition(self, tokens: Tensor, condition: Tensor) -> Tensor:
        shift, scale, gate = self.modulation(condition).view(-1, 1, 3, 2, tokens.shape[2]).unbind(2)
        for half, part in enumerate([self.apply_attention, self.mlp.forward]):
            modulated = self.norm(tokens) * (1 + scale[:, :, half]) + shift[:, :, half]
            tokens = tokens + gate[:, :, half] * part(modulated)
        return tokens


class DiT(nn.Module):
    """Peebles and Xie 2023: a diffusion model whose denoiser is a transformer over patches."""

    def __init__(
        self,
        spec: FieldSpec,
        width: int = 128,
        layers: int = 4,
        tokens: int = 256,
        steps: int = 3,
    ) -> None:
        super().__init__()
        self.spec, self.steps = spec, steps
        self.patches = PatchEmbedding(
            spec, spec.in_channels + spec.out_channels, width, spec.out_channels, tokens
        )
        self.time_embedding = nn.Sequential(nn.Linear(2 * _TIME_FREQUENCIES, width), nn.SiLU())
        self.layers = nn.ModuleList(AdaptiveLayer(width) for _ in range(layers))

    def apply_denoiser(self, inputs: Tensor, noisy: Tensor, angle: Tensor) -> Tensor:
        """Predict `clean` from noisy = cos(angle) clean + sin(angle) noise."""
        phases = angle.view(-1, 1) * torch.arange(1, _TIME_FREQUENCIES + 1).to(angle)
        condition = self.time_embedding(torch.cat([phases.sin(), phases.cos()], dim=1))
        tokens = self.patches.embed_patches(torch.cat([inputs, noisy * angle.cos()], dim=1))
        for layer in self.layers:
            tokens = layer.apply_condition(tokens, condition)  # type: ignore[operator]
        return self.patches.restore_field(tokens, inputs)

    def forward(self, inputs: Tensor) -> Tensor:
        noise = torch.randn(len(inputs), self.spec.out_channels, *inputs.shape[-2:]).to(inputs)
        clean = torch.zeros_like(noise)
        for angle in torch.linspace(math.pi / 2, 0, self.steps + 1).to(inputs)[:-1]:  # DDIM
            noisy = angle.cos() * clean + angle.sin() * noise
            clean = self.apply_denoiser(inputs, noisy, angle)
            noise = (noisy - angle.cos() * clean) / angle.sin()
        return clean

    def loss(self, inputs: Tensor, increments: Tensor, progress: float) -> Tensor:
        # Mostly high noise, where the forecast is made.
        angle = torch.rand(len(inputs), 1, 1, 1).to(inputs) ** (1 / 3) * math.pi / 2
        noisy = angle.cos() * increments + angle.sin() * torch.randn_like(increments)
        return compute_frame_loss(self.spec, self.apply_denoiser(inputs, noisy, angle), increments)
