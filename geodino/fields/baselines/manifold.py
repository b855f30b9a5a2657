"""The neural manifold operator."""

import torch
from torch import Tensor, nn

from geodino.fields.model.blocks import Conv, ResidualBlock, build_upsampler
from geodino.fields.model.spec import POSITION_CHANNEL_COUNT, FieldSpec
from geodino.fields.model.stepper import compute_frame_loss
from geodino.nn.layers import zero_parameters

_AUTOENCODER_FRACTION = 0.1  # of training, before the dimension is estimated
_MIN_DISTANCE = 1e-12
_NEIGHBOUR_COUNT = 20
_SAMPLE_COUNT = 2000


def estimate_intrinsic_dimension(points: Tensor) -> float:
    """Return Levina and Bickel's maximum likelihood estimate for distinct (point, coordinate)."""
    distances = torch.cdist(points.double(), points.double()).sort().values
    nearest = distances[:, 1 : _NEIGHBOUR_COUNT + 1].clamp(min=_MIN_DISTANCE)
    return float(1 / (nearest[:, -1:] / nearest[:, :-1]).log().mean())


class NMO(nn.Module):
    """Wu et al. 2024: an autoencoder's latent vectors are projected to their intrinsic dimension,
    and the evolution is learned there. Training first reconstructs, then forecasts.
    """

    dimension: Tensor

    def __init__(self, spec: FieldSpec, width: int = 64, blocks: int = 4) -> None:
        super().__init__()
        self.spec = spec
        self.encode = nn.Sequential(
            Conv(spec, spec.in_channels, width // 2, stride=2),
            nn.GELU(),
            Conv(spec, width // 2, width, stride=2),
            nn.GELU(),
        )
        self.project = nn.Conv2d(width, width, 1)
        self.evolve = nn.Sequential(*(ResidualBlock(spec, width) for _ in range(blocks)))
        self.decode = nn.Sequential(
            build_upsampler(width, width // 2),
            nn.GELU(),
            Conv(spec, width // 2, width // 2),
            nn.GELU(),
        )
        self.reconstruct = build_upsampler(width // 2, spec.in_channels - POSITION_CHANNEL_COUNT)
        self.forecast = nn.Sequential(
            zero_parameters(nn.Conv2d(width // 2, 4 * spec.out_channels, 1)), nn.PixelShuffle(2)
        )
        self.register_buffer("dimension", torch.tensor(0))  # 0 until it is estimated

    def project_to_manifold(self, inputs: Tensor) -> Tensor:
        latent = self.project(self.encode(inputs))
        is_retained = torch.arange(latent.shape[1], device=latent.device) < self.dimension
        return latent * (is_retained | (self.dimension == 0))[:, None, None]

    def forward(self, inputs: Tensor) -> Tensor:
        return self.forecast(self.decode(self.evolve(self.project_to_manifold(inputs))))

    def loss(self, inputs: Tensor, increments: Tensor, progress: float) -> Tensor:
        if progress < _AUTOENCODER_FRACTION:
            restored = self.reconstruct(self.decode(self.project_to_manifold(inputs)))
            return (restored - inputs[:, :-POSITION_CHANNEL_COUNT]).square().mean()
        if not self.dimension:
            vectors = (
                self.project_to_manifold(inputs).detach().movedim(1, -1).flatten(0, 2).unique(dim=0)
            )
            estimate = estimate_intrinsic_dimension(
                vectors[torch.randperm(len(vectors))[:_SAMPLE_COUNT]]
            )
            self.dimension.fill_(round(min(estimate + 0.5, vectors.shape[1])))
        return compute_frame_loss(self.spec, self(inputs), increments)
