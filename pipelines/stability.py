"""Theorem 1 of the paper, measured: the growth of small errors under a one-step map."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, eigs
from torch import Tensor

Step = Callable[[Tensor], Tensor]  # maps a batch of states to the next

_PERTURBATION = 3e-3  # of the state's norm: small enough to be linear, and far above rounding
_KRYLOV_DIMENSION = 40
_EIGENVALUE_TOLERANCE = 0.03  # eigenvalues cluster near the unit circle, so ARPACK converges slowly


@torch.no_grad()
def apply_jacobian(step: Step, state: Tensor, direction: Tensor) -> Tensor:
    """Differentiate `step` at `state` by central differences, which any model or solver allows."""
    size = _PERTURBATION * state.norm() / direction.norm()
    forward, backward = step(torch.stack([state + size * direction, state - size * direction]))
    return (forward - backward) / (2 * size)


def estimate_spectral_radius(step: Step, state: Tensor) -> float:
    """Return the largest eigenvalue modulus of the Jacobian at `state`; inf if it is not finite."""
    noise, size = _make_noise(state), state.numel()
    if not apply_jacobian(step, state, noise).isfinite().all():
        return torch.inf

    def multiply_vector(vector: np.ndarray) -> np.ndarray:
        direction = torch.tensor(vector).to(state).view(state.shape)
        return apply_jacobian(step, state, direction).flatten().numpy()

    (eigenvalue, *_) = eigs(
        LinearOperator((size, size), multiply_vector, dtype=np.float32),
        k=1,
        v0=noise.flatten().numpy(),
        ncv=min(_KRYLOV_DIMENSION, size),
        tol=_EIGENVALUE_TOLERANCE,
        return_eigenvectors=False,
    )
    return float(abs(eigenvalue))


@torch.no_grad()
def measure_stability(
    step: Step, state: Tensor, step_count: int, radius_count: int = 4
) -> dict[str, float]:
    """Measure the Jacobian along a rollout.

    Args:
        step: The map.
        state: The initial state, without a batch axis.
        step_count: The length of the rollout.
        radius_count: The evenly spaced states at which the spectral radius is estimated.

    Returns:
        The range of the radius, and the geometric mean growth of an error over the second half of
        the rollout, by when the error has aligned with the leading Lyapunov vector.
    """
    error, log_growths, radii = _make_noise(state), [], []
    radius_indices = torch.linspace(0, step_count - 1, radius_count).round().tolist()
    for index in range(step_count):
        if index in radius_indices:
            radii.append(estimate_spectral_radius(step, state))
        error = apply_jacobian(step, state, error / error.norm())
        log_growths.append(error.norm().log())
        state = step(state[None])[0]
    growth = float(torch.stack(log_growths[step_count // 2 :]).mean().exp())
    return {"least_radius": min(radii), "greatest_radius": max(radii), "growth_per_step": growth}


def _make_noise(state: Tensor) -> Tensor:
    return torch.randn(state.shape, generator=torch.Generator().manual_seed(0)).to(state)
