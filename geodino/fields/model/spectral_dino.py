"""The structured DINO for one periodic, self-advecting field q:

    ∂q/∂t = -∇⊥(G * q) · ∇q - Λq + F

The integral kernel G, the damping Λ and the source F are learned, from zero velocity and zero
source. Time is in frames. The state is kept on a grid finer than the data's, so that sub-grid
filaments persist from one frame to the next.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from geodino.fields.model.blocks import Conv, pad_field, resize_spectrum, symmetrise_spectrum
from geodino.fields.model.spec import FieldSpec
from geodino.fields.model.stepper import AutoregressiveModel
from geodino.nn.integral import RadialKernels
from geodino.nn.layers import to_channels_last, zero_parameters
from geodino.nn.spectral import compute_wavenumbers

_SOURCE_MAX_WAVENUMBER = 8
_PIVOT_WAVENUMBER = 3  # `strength` is the kernel's value here, whatever its slope
# Cells that the flow may cross in a substep. Runge-Kutta is stable up to 2√2 / π; the short
# rollouts of training tolerate more.
_INFERENCE_COURANT, _TRAINING_COURANT = 0.9, 1.2
_MAX_SUBSTEPS = 200
# Powers of the wavenumber. The flow's damping is the same on every grid; the closure's belongs to
# the latent grid, and grows with the speed at which the flow feeds its smallest scales.
_FLOW_POWERS, _CLOSURE_POWERS = (0, 2), (4, 8, 16)
_INITIAL_LOG_DAMPING = [-6.0, -4.0, -6.0, -3.0, -1.0]  # for each of those powers
# Parameters are stored divided by these scales, so that one learning rate suits them all.
_DAMPING_SCALE, _SOURCE_SCALE, _KERNEL_SHAPE_SCALE = 3, 4, 0.002
_SOURCE_AMPLITUDE = 1e-4
_UNSCREENED_RADIUS_CELLS = 1e5
_VARIANCE_EPSILON = 1e-6


@dataclass(frozen=True)
class _SpectralOperators:
    """The learned terms, as multipliers of half spectra on one latent grid."""

    shape: tuple[int, int]
    factors: Tensor  # velocity along x and y in cells per frame, then the gradients along x and y
    damping: Tensor
    closure: Tensor
    source: Tensor

    def compute_tendency(self, state: Tensor) -> Tensor:
        fields = torch.fft.irfft2(state[:, None] * self.factors, self.shape, norm="forward")
        u, v, gradient_x, gradient_y = fields.unbind(1)
        advection = torch.addcmul(u * gradient_x, v, gradient_y)
        return self.source - torch.fft.rfft2(advection, norm="forward")

    def advance_frame(self, state: Tensor, courant: float) -> Tensor:
        """Integrate over one frame by Runge-Kutta substeps, with an integrating factor."""
        with torch.no_grad():
            velocity = torch.fft.irfft2(
                state[:, None] * self.factors[:2], self.shape, norm="forward"
            )
            speed = velocity.abs().sum(1).amax(dim=(1, 2), keepdim=True).nan_to_num(0, 0)
        substep_count = min(int(speed.max() / courant) + 1, _MAX_SUBSTEPS)
        h = 1 / substep_count
        half_decay = torch.exp(-h / 2 * (self.damping + speed * self.closure)).to(state.dtype)
        for _ in range(substep_count):
            first, midway = half_decay * self.compute_tendency(state), half_decay * state
            second = self.compute_tendency(midway.add(first, alpha=h / 2))
            third = self.compute_tendency(midway.add(second, alpha=h / 2))
            fourth = self.compute_tendency(half_decay * midway.add(third, alpha=h))
            total = midway.add(first.add(second + third, alpha=2), alpha=h / 6)
            state = (half_decay * total).add(fourth, alpha=h / 6)
        return state


class SubgridLift(nn.Module):
    """Maps a field (batch, y, x) to its half spectrum on a grid twice as fine.

    Fourier interpolation of a sub-grid filament rings. A network corrects the new points by gating
    filters of the high wavenumbers, so a smooth field is unchanged.
    """

    def __init__(self, spec: FieldSpec, width: int) -> None:
        super().__init__()
        self.gate_network = nn.Sequential(
            Conv(spec, 2, width, 5),
            nn.GELU(),
            Conv(spec, width, width),
            nn.GELU(),
            Conv(spec, width, width),
        )
        self.filters = Conv(spec, 1, width, 7, bias=False)
        self.mix = zero_parameters(Conv(spec, width, 3, bias=False))

    def forward(self, field: Tensor) -> Tensor:
        rows, columns = field.shape[-2:]
        fine, spectrum = (2 * rows, 2 * columns), torch.fft.rfft2(field, norm="forward")
        k = torch.hypot(*compute_wavenumbers((rows, columns), field.device)) / math.pi
        bands = torch.stack([k, k.clamp(max=1) ** 4])
        detail = torch.fft.irfft2(spectrum[:, None] * bands, (rows, columns), norm="forward")
        local_variance = F.avg_pool2d(pad_field(detail[:, :1].square(), 2, True), 5, stride=1)
        gates = self.gate_network(
            to_channels_last(detail * (local_variance + _VARIANCE_EPSILON).rsqrt())
        )
        new_points = self.mix(gates * self.filters(to_channels_last(detail[:, 1:])))
        smooth = torch.fft.irfft2(resize_spectrum(spectrum, fine), fine, norm="forward")
        nyquist_modes = field[:, None] - smooth[:, None, ::2, ::2]
        correction = F.pixel_shuffle(torch.cat([nyquist_modes, new_points], dim=1), 2)[:, 0]
        return torch.fft.rfft2(smooth + correction, norm="forward")


class SpectralDINO(AutoregressiveModel):
    def __init__(self, spec: FieldSpec, refinement: float = 1.5, width: int = 24) -> None:
        super().__init__()
        self.spec, self.refinement = spec, refinement
        self.green = RadialKernels(
            [_UNSCREENED_RADIUS_CELLS], nn.Parameter(torch.tensor(0.5)), freedom=_KERNEL_SHAPE_SCALE
        )
        self.strength = nn.Parameter(torch.zeros(()))
        self.log_damping = nn.Parameter(torch.tensor(_INITIAL_LOG_DAMPING) / _DAMPING_SCALE)
        self.source = nn.Parameter(
            torch.zeros(2 * _SOURCE_MAX_WAVENUMBER, _SOURCE_MAX_WAVENUMBER + 1, 2)
        )
        self.lift = SubgridLift(spec, width)

    def forward(self, history: Tensor, steps: int) -> Tensor:
        rows, columns = history.shape[-2:]
        operators = self._build_operators(
            *(2 * int(n * self.refinement / 2) for n in (rows, columns))
        )
        state = resize_spectrum(self.lift(history[:, -1, 0]), operators.shape)
        stride = math.ceil(self.refinement)
        fine, frames = (rows * stride, columns * stride), []
        for _ in range(steps):
            state = operators.advance_frame(
                state, _TRAINING_COURANT if self.training else _INFERENCE_COURANT
            )
            field = torch.fft.irfft2(resize_spectrum(state, fine), fine, norm="forward")
            frames.append(field[:, None, ::stride, ::stride].contiguous())
        return torch.stack(frames, dim=1)

    def _build_operators(self, rows: int, columns: int) -> _SpectralOperators:
        shape, cells = (rows, columns), self.spec.shape[1]
        spacing = cells / columns  # in cells of the training grid
        ky, kx = compute_wavenumbers(shape, self.strength.device)
        k = torch.hypot(ky, kx)
        pivot = math.tau * _PIVOT_WAVENUMBER / cells
        kernel = self.green(shape, spacing)[0] * pivot ** (2 * self.green.power - 1)
        stream = torch.sinh(2 * self.strength) * kernel / spacing**2
        factors = 1j * torch.stack(torch.broadcast_tensors(ky * stream, -kx * stream, kx, ky))

        rates = (_DAMPING_SCALE * self.log_damping).exp()
        damping = (k[..., None] / spacing / math.pi) ** k.new_tensor(_FLOW_POWERS) @ rates[:2]
        closure = (k[..., None] / math.pi) ** k.new_tensor(_CLOSURE_POWERS) @ rates[2:]
        # sinh makes the optimiser's steps fine near zero, where most of the source's modes lie.
        source_modes = _SOURCE_AMPLITUDE * torch.view_as_complex(
            torch.sinh(_SOURCE_SCALE * self.source)
        )
        source = resize_spectrum(
            symmetrise_spectrum(source_modes, 2 * _SOURCE_MAX_WAVENUMBER), shape
        )
        return _SpectralOperators(shape, resize_spectrum(factors, shape), damping, closure, source)
