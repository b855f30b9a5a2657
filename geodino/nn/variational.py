"""Variational analysis (3D-Var) with a control-variable transform, for every encoder.

With a prior covariance B = L Lᵀ, an observation operator H and observation errors R, the analysis
is x = L z, where z minimises

    J(z) = |z|² + (H L z - y)ᵀ R⁻¹ (H L z - y)

L is diagonal in wavenumber, so z is stored as the half spectra of real fields of even width.
"""

import logging
from collections.abc import Callable

import torch
from torch import Tensor

log = logging.getLogger(__name__)

MAX_ITERATIONS = 1500
_AVERAGED_ITERATIONS = 3  # a single iteration can stall before convergence


def solve_variational(
    apply_observation_hessian: Callable[[Tensor], Tensor],
    right_hand_side: Tensor,
    preconditioner: Tensor,
    initial_cost: float,
    tolerance: float,
) -> Tensor:
    """Solve (I + Lᵀ Hᵀ R⁻¹ H L) z = Lᵀ Hᵀ R⁻¹ y by preconditioned conjugate gradients.

    Args:
        apply_observation_hessian: Applies Lᵀ Hᵀ R⁻¹ H L to half spectra.
        right_hand_side: Lᵀ Hᵀ R⁻¹ y, complex, shape (..., y, x // 2 + 1).
        preconditioner: A diagonal approximation of the inverse Hessian, broadcastable to z.
        initial_cost: J(0) = yᵀ R⁻¹ y.
        tolerance: The solver stops once an iteration lowers J by less than this fraction. Unlike
            the residual norm, J also measures the error in directions that no observation sees.

    Returns:
        z, with the shape of `right_hand_side`. A warning is logged if it has not converged.
    """
    solution, residual = torch.zeros_like(right_hand_side), right_hand_side.clone()
    direction = residual * preconditioner
    squared_norm = float(compute_inner_product(residual, direction))
    cost, decreases = initial_cost, []
    for _ in range(MAX_ITERATIONS):
        if squared_norm < torch.finfo(torch.float32).tiny:
            return solution
        image = apply_observation_hessian(direction).add_(direction)
        step = squared_norm / float(compute_inner_product(direction, image))
        solution.add_(direction, alpha=step)
        decreases.append(step * squared_norm)
        cost -= decreases[-1]
        # Rounding can take the running cost of a nearly exact fit below zero.
        threshold = tolerance * max(cost, torch.finfo(torch.float32).eps * initial_cost)
        if sum(decreases[-_AVERAGED_ITERATIONS:]) < _AVERAGED_ITERATIONS * threshold:
            return solution
        preconditioned = residual.sub_(image, alpha=step) * preconditioner
        previous_norm = squared_norm
        squared_norm = float(compute_inner_product(residual, preconditioned))
        direction = preconditioned.add_(direction, alpha=squared_norm / previous_norm)
    log.warning(
        "The analysis did not reach tolerance=%g in %d iterations; gaps may be filled poorly.",
        tolerance,
        MAX_ITERATIONS,
    )
    return solution


def compute_inner_product(left: Tensor, right: Tensor) -> Tensor:
    """Return the inner product of two real fields of even width, given their half spectra."""

    def sum_products(a: Tensor, b: Tensor) -> Tensor:
        return torch.view_as_real(a).flatten() @ torch.view_as_real(b).flatten()

    edges = slice(None, None, left.shape[-1] - 1)  # the two columns that have no mirror image
    return 2 * sum_products(left, right) - sum_products(left[..., edges], right[..., edges])
