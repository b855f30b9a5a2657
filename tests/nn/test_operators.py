import math

import pytest
import torch
from torch.fft import irfft2, rfft2

from geodino.nn.integral import Attention, RadialKernels
from geodino.nn.stencils import Stencils

DERIVATIVES = [(0, 1), (1, 0), (0, 2), (2, 0), (1, 1), (0, 3), (2, 1)]


def randomise_parameters(module, seed=0, scale=1.0):
    torch.manual_seed(seed)
    for parameter in module.parameters():
        parameter.data.normal_(0, scale)
    return module


def compute_stencil_errors(stencils, cells):
    """The largest error of each derivative of sin(2y + 3x + 1), away from the edges."""
    spacing = 1 / cells
    axis = torch.arange(cells, dtype=torch.float64) * spacing
    phase = 2 * axis[:, None] + 3 * axis + 1
    exact = [2**y * 3**x * torch.sin(phase + (y + x) * math.pi / 2) for y, x in DERIVATIVES]
    error = stencils.double()(phase.sin(), spacing) - torch.stack(exact)
    return error[:, 2:-2, 2:-2].abs().amax(dim=(1, 2)).detach()


@pytest.mark.parametrize("seed", range(5))
def test_stencils_converge_at_second_order_for_any_weights(seed):
    stencils = randomise_parameters(Stencils(DERIVATIVES), seed, scale=10)
    coarse, fine = compute_stencil_errors(stencils, 64), compute_stencil_errors(stencils, 256)
    assert (coarse / fine > 13).all()


def test_unconstrained_stencils_diverge():
    stencils = randomise_parameters(Stencils(DERIVATIVES, constrained=False))
    assert (compute_stencil_errors(stencils, 256) > compute_stencil_errors(stencils, 64)).all()


def test_stencil_equals_its_fourier_symbol():
    stencils = randomise_parameters(Stencils(DERIVATIVES))
    field = torch.randn(16, 24)
    spectral = irfft2(rfft2(field) * stencils.compute_symbols((16, 24)))
    inner = (..., slice(2, -2), slice(2, -2))
    torch.testing.assert_close(spectral[inner], stencils(field)[inner], atol=1e-4, rtol=0)


def test_an_untrained_green_kernel_inverts_the_helmholtz_operator():
    k = math.tau * 3 / 32
    wave = torch.cos(k * torch.arange(32.0)).expand(32, 32)
    kernel = RadialKernels([2.0], power=1)((32, 32))[0]
    solution = irfft2(rfft2((k**2 + 1 / 2**2) * wave) * kernel)
    torch.testing.assert_close(solution, wave)


@pytest.mark.parametrize("shape", [(3, 4), (8, 8), (5, 19), (26, 17)])
def test_attention_equals_dense_masked_softmax(shape):
    attention = randomise_parameters(Attention(8, token_cells=1, heads=2), scale=0.3)
    field = torch.randn(2, 8, *shape)
    positions = torch.cartesian_prod(*(torch.arange(float(size)) for size in shape))
    offsets = (positions[:, None] - positions).abs()
    squares = offsets.square().sum(-1).where(offsets.amax(-1) <= 3, torch.inf)
    query, key, value = attention.query_key_value(attention.norm(field.flatten(2).mT)).split(8, -1)
    heads = [
        (query[..., h] @ key[..., h].mT / 2 - squares / 2 / length_scale**2).softmax(-1)
        @ value[..., h]
        for length_scale, h in ((0.7, slice(0, 4)), (1.8, slice(4, 8)))
    ]
    expected = attention.mix(torch.cat(heads, dim=-1)).mT.reshape(field.shape)
    actual = attention(field, attention.compute_distance_penalty(field))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
