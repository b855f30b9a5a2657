import math

import pytest
import torch

from geodino import GeoDinoError
from geodino.simulate.recipes import RECIPES, make_gaussian_field, make_mcwilliams_field
from geodino.simulate.vorticity import Equation, Solver

DOUBLE = torch.float64


def make_grid(cells, extent=2 * math.pi):
    x = torch.arange(cells, dtype=DOUBLE) * extent / cells
    return torch.meshgrid(x, x, indexing="xy")


def make_noise(*shape):
    return torch.randn(shape, dtype=DOUBLE, generator=torch.Generator().manual_seed(0))


def compute_invariants(solver, modes):
    return float((modes * solver.to_velocity).norm() ** 2), float(modes.norm() ** 2)


@pytest.mark.parametrize(("cells", "extent"), [(16, 2 * math.pi), (21, 1.0)])
def test_a_taylor_green_vortex_decays_at_its_analytic_rate(cells, extent):
    x, y = make_grid(cells, extent)
    k = 4 * math.pi / extent
    vortex = torch.sin(k * x) * torch.sin(k * y)
    solver = Solver(Equation(0.002, extent, drag=0.1), cells, dtype=DOUBLE)
    expected = vortex * math.exp(-(2 * 0.002 * k**2 + 0.1) * 1.3)
    torch.testing.assert_close(solver(vortex, 1.3), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize(("name", "k_squared"), [("kolmogorov", 16), ("li", 8 * math.pi**2)])
def test_forcing_builds_the_laminar_flow_from_rest(name, k_squared):
    equation = RECIPES[name].equation
    forcing = equation.forcing(*make_grid(24, equation.domain_extent))
    rate = equation.viscosity * k_squared + equation.drag
    actual = Solver(equation, 24, dtype=DOUBLE)(torch.zeros_like(forcing), 2.0)
    torch.testing.assert_close(actual, forcing * -math.expm1(-2 * rate) / rate, rtol=0, atol=1e-8)


def test_advection_holds_a_manufactured_solution_steady():
    # The stream function cos x + cos 2y has u = -2 sin 2y and v = sin x.
    x, y = make_grid(16)
    vorticity = torch.cos(x) + 4 * torch.cos(2 * y)
    balance = Equation(0, forcing=lambda x, y: -6 * torch.sin(x) * torch.sin(2 * y))
    torch.testing.assert_close(Solver(balance, 16, dtype=DOUBLE)(vorticity, 1.0), vorticity)
    assert (Solver(Equation(0), 16, dtype=DOUBLE)(vorticity, 1.0) - vorticity).abs().max() > 1


@pytest.mark.parametrize("cells", [31, 32, 33])
def test_inviscid_flow_keeps_its_energy_and_enstrophy(cells):
    solver = Solver(Equation(0), cells, dtype=DOUBLE, courant=0.2)
    modes = solver.to_modes(10 * make_noise(cells, cells))  # aliasing would show at once
    later = solver.advance(modes, 0.5)
    assert (later - modes).norm() > 0.5 * modes.norm()
    assert compute_invariants(solver, later) == pytest.approx(
        compute_invariants(solver, modes), rel=1e-7
    )


def test_time_steps_converge_at_fourth_order():
    start = 4 * make_mcwilliams_field(make_noise(32, 32))
    exact, fine, coarse = (
        Solver(Equation(0.02), 32, dtype=DOUBLE, courant=courant)(start, 0.5)
        for courant in (0.15, 0.6, 1.2)
    )
    assert math.log2((coarse - exact).norm() / (fine - exact).norm()) == pytest.approx(4, abs=0.3)


def test_coarse_field_round_trips_through_fine_grid():
    solver, coarse = Solver(Equation(0), 32, dtype=DOUBLE), make_noise(2, 16, 16)
    torch.testing.assert_close(solver(coarse, 0), coarse)
    torch.testing.assert_close(solver.to_grid(solver.to_modes(coarse), 32)[:, ::2, ::2], coarse)


def test_stored_frames_are_subsamples():
    solver = Solver(Equation(0), 32, dtype=DOUBLE)
    modes = solver.to_modes(make_noise(32, 32))
    torch.testing.assert_close(solver.to_grid(modes, 8), solver.to_grid(modes, 32)[::4, ::4])


def test_a_step_differentiates_forwards_and_backwards():
    solver = Solver(RECIPES["kolmogorov"].equation, 16, dtype=DOUBLE)
    start = make_noise(8, 8).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda vorticity: solver(vorticity, 0.1), start, check_forward_ad=True, fast_mode=True
    )


def test_nan_vorticity_is_refused():
    with pytest.raises(GeoDinoError, match="not finite"):
        RECIPES["li"].step(torch.full((64, 64), math.nan))


def test_the_mcwilliams_field_has_its_mean_squared_speed():
    solver = Solver(Equation(0), 128, dtype=DOUBLE)
    for field in make_mcwilliams_field(make_noise(2, 128, 128)):
        energy, _ = compute_invariants(solver, solver.to_modes(field))
        assert energy == pytest.approx(0.5, rel=1e-4)


def test_the_gaussian_field_has_the_variance_of_its_covariance():
    modes = [(i, j) for i in range(-16, 16) for j in range(-16, 16) if i or j]
    variance = sum(2 * 7**3 * (4 * math.pi**2 * (i * i + j * j) + 49) ** -2.5 for i, j in modes)
    assert make_gaussian_field(make_noise(500, 32, 32)).var() == pytest.approx(variance, rel=0.06)


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_every_size_is_solved_at_least_twice_as_finely_as_it_is_stored(recipe):
    assert all(size.solver_cells >= 2 * recipe.cells for size in recipe.sizes.values())
