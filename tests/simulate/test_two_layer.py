import math

import pytest
import torch

from geodino.simulate.two_layer import TwoLayerOcean

CELLS, DAYS, BETA, RADIUS = 32, 10, 0.05, 3.0


@pytest.mark.parametrize(
    ("lower_amplitude", "screening"),
    [(1.0, 0.0), (-0.25, RADIUS**-2)],
    ids=["barotropic", "baroclinic"],
)
def test_a_rossby_wave_travels_west_at_its_analytic_speed(lower_amplitude, screening):
    k, x = math.tau * 2 / CELLS, torch.arange(CELLS).expand(CELLS, CELLS)
    wave = 0.01 * torch.cos(k * x)
    ocean = TwoLayerOcean(deformation_radius=RADIUS, depth_ratio=0.25, beta=BETA)
    last = ocean.integrate(torch.stack([wave, lower_amplitude * wave]), DAYS)[-1]
    speed = -BETA / (k**2 + screening)
    torch.testing.assert_close(last, 0.01 * torch.cos(k * (x - speed * DAYS)), atol=1e-4, rtol=0)
