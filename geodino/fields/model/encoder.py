"""The sparse-to-grid encoder for fields: 3D-Var with a prior estimated from the training data.

The prior is each cell's mean and standard deviation, and the variance of the standardised field
for each wavenumber and temporal mode. A non-periodic grid is extended, to decouple its edges.
"""

import torch
from torch import Tensor, nn

from geodino.fields.model.spec import FieldSpec
from geodino.nn.spectral import compute_time_modes
from geodino.nn.variational import solve_variational

_MARGIN_CELLS = 16
_OBSERVATION_ERROR = 0.02  # as a fraction of the local standard deviation
_MIN_RELATIVE_STD = 0.02  # of the maximum: new data may vary where the training data did not
_TOLERANCE = 1e-5


class FieldEncoder(nn.Module):
    mean: Tensor
    std: Tensor
    variance: Tensor

    def __init__(self, spec: FieldSpec) -> None:
        super().__init__()
        self.spec = spec
        margin = 0 if spec.periodic else _MARGIN_CELLS
        self.shape = rows, columns = tuple(size + size % 2 + margin for size in spec.shape)
        self.register_buffer("mean", torch.zeros(spec.channels, *spec.shape))
        self.register_buffer("std", torch.ones(spec.channels, *spec.shape))
        self.register_buffer(
            "variance", torch.ones(spec.history, spec.channels, rows, columns // 2 + 1)
        )

    def calibrate(self, history: Tensor) -> None:
        """Estimate the prior from (batch, frame, channel, y, x); homogeneous if periodic."""
        reduced_dims = (0, 1, 3, 4) if self.spec.periodic else (0, 1)
        self.mean.copy_(history.mean(reduced_dims, keepdim=True)[0, 0])
        std = history.std(reduced_dims, keepdim=True, correction=0)[0, 0]
        floor = _MIN_RELATIVE_STD * std.amax(dim=(1, 2), keepdim=True)
        self.std.copy_(std.maximum(floor).clamp(min=1e-30))
        spectra = self._compute_spectra((history - self.mean) / self.std)
        self.variance.copy_(spectra.abs().square().mean(0))

    def forward(self, rows: Tensor, columns: Tensor, values: Tensor) -> Tensor:
        """Compute the analysis of point observations.

        Args:
            rows: The fractional row index of each point, (point,).
            columns: The fractional column index of each point, (point,).
            values: (frame, channel, point), in the data's units. NaN where not observed.

        Returns:
            The most probable history, (frame, channel, y, x).
        """
        nodes, weights = self._get_bilinear_stencil(rows, columns)

        def apply_observation_operator(fields: Tensor) -> Tensor:
            return (fields.flatten(-2)[..., nodes] * weights).sum(-2)

        point_std, spectral_std = apply_observation_operator(self.std), self.variance.sqrt()
        precision = values.isfinite() / (_OBSERVATION_ERROR * point_std) ** 2

        def apply_prior_sqrt(control: Tensor) -> Tensor:
            by_mode = torch.fft.irfft2(control * spectral_std, self.shape, norm="ortho")
            by_mode = by_mode[..., : self.spec.shape[0], : self.spec.shape[1]]
            return torch.einsum("tm,mcyx->tcyx", self._get_time_modes(), by_mode) * self.std

        def apply_weighted_adjoint(innovations: Tensor) -> Tensor:
            contributions = ((innovations * precision)[..., None, :] * weights).flatten(-2)
            cells = contributions.new_zeros(*values.shape[:2], self.mean[0].numel())
            cells = cells.index_add_(-1, nodes.flatten(), contributions).unflatten(
                -1, self.spec.shape
            )
            return self._compute_spectra(cells * self.std) * spectral_std

        density = values.isfinite().sum() / (len(values) * self.mean.numel())
        preconditioner = 1 / (1 + density * self.variance / _OBSERVATION_ERROR**2)
        innovations = (values - apply_observation_operator(self.mean)).nan_to_num(0, 0, 0)
        control = solve_variational(
            lambda z: apply_weighted_adjoint(apply_observation_operator(apply_prior_sqrt(z))),
            apply_weighted_adjoint(innovations),
            preconditioner,
            float((precision * innovations**2).sum()),
            _TOLERANCE,
        )
        return self.mean + apply_prior_sqrt(control)

    def _get_time_modes(self) -> Tensor:
        return compute_time_modes(torch.arange(self.spec.history)).to(self.mean)

    def _compute_spectra(self, frames: Tensor) -> Tensor:
        by_mode = torch.einsum("tm,...tcyx->...mcyx", self._get_time_modes(), frames)
        return torch.fft.rfft2(by_mode, self.shape, norm="ortho")

    def _get_bilinear_stencil(self, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Return the flat cell indices and the weights, both (corner, point)."""
        width = self.spec.shape[1]
        y, x = (torch.stack([along.floor(), along.ceil()]).long() for along in (rows, columns))
        dy, dx = (torch.stack([1 - along.frac(), along.frac()]) for along in (rows, columns))
        return (y[:, None] * width + x).flatten(0, 1), (dy[:, None] * dx).flatten(0, 1)
