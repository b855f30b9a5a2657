"""Muon (Jordan et al. 2024) for the weight matrices of layers, and Adam for other parameters.

`torch.optim.Muon` refuses convolution kernels, which are most of these networks' weights.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
_ADAM_BETAS = (0.9, 0.98)
_ADAM_UPDATE_RMS = 0.2
_MIN_RANK = 8  # thinner matrices gain nothing from orthogonalisation
_NEWTON_SCHULZ_STEPS = 5
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NORM_EPSILON = 1e-12


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose update is orthogonalised and scaled to the RMS of Adam's."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__([{"params": list(parameters)}], {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            update = _orthogonalise_matrix(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
            step_size = group["lr"] * _ADAM_UPDATE_RMS * max(update.shape) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update.reshape(weight.shape), alpha=step_size)


def _orthogonalise_matrix(matrix: Tensor) -> Tensor:
    """Move all singular values close to 1, by the quintic Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalise_matrix(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + _NORM_EPSILON)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (quintic * gram @ gram + cubic * gram) @ matrix
    return matrix


def build_optimisers(network: nn.Module, weight_decay: float) -> list[torch.optim.Optimizer]:
    """Divide the parameters of a network between Adam and Muon.

    Args:
        network: The network to train.
        weight_decay: Decoupled decay of the parameters that Muon updates.

    Returns:
        Adam and Muon. The caller sets their learning rates.
    """
    layers = [m for m in network.modules() if isinstance(m, nn.Linear | nn.Conv1d | nn.Conv2d)]
    matrices = [layer.weight for layer in layers if min(layer.weight.shape[:2]) >= _MIN_RANK]
    others = [p for p in network.parameters() if not any(p is matrix for matrix in matrices)]
    adam = torch.optim.Adam([{"params": others}], betas=_ADAM_BETAS, foreach=True)
    return [adam, Muon(matrices, weight_decay)]
