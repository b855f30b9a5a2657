import pytest
import torch

from geodino.nn.spectral import apply_gaussian_blur
from geodino.ocean.model.analysis import ObservationBatch, VariationalAnalysis, interpolate_height
from geodino.ocean.model.latent_grid import LatentGrid, evaluate_spline
from geodino.ocean.model.prior import Prior

GRID = LatentGrid(first_row=160, first_column=720, row_count=48, column_count=48)
CHANNEL = {"east": 0, "north": 1, "height": 2}


def make_eddies(seed):
    field = apply_gaussian_blur(
        torch.randn(GRID.shape, generator=torch.Generator().manual_seed(seed)), 3.0
    )
    return 0.1 * (field - field.mean()) / field.std()


def observe_field(field, quantity, count, seed, day=0.0):
    fractions = torch.rand(
        2, count, generator=torch.Generator().manual_seed(seed), dtype=torch.float64
    )
    latitude, longitude = (
        axis[3] + part * (axis[-4] - axis[3])
        for axis, part in zip((GRID.latitude, GRID.longitude), fractions, strict=True)
    )
    value = evaluate_spline(field, *GRID.locate_points(latitude, longitude), latitude)[
        CHANNEL[quantity]
    ]
    value = value.diagonal()[:, None]
    error = torch.full_like(value, 0.002)
    return ObservationBatch(quantity, latitude, longitude, value, error, torch.full((count,), day))


def analyse_points(points, days=(0.0,), prior=None):
    days = torch.tensor(days)
    return VariationalAnalysis(points, GRID, days, (prior or Prior())(GRID.shape, days))


def compute_relative_error(fitted, truth):
    values = interpolate_height(fitted.fields[0, -1:], GRID, torch.zeros(1), truth)
    return float((values - truth.value).norm() / truth.value.norm())


@pytest.mark.parametrize("observed", [["height"], ["east", "north"], ["east", "north", "height"]])
def test_analysis_recovers_currents_from_any_quantity(observed):
    fitted = analyse_points(
        [observe_field(make_eddies(0), name, 600, seed) for seed, name in enumerate(observed)]
    )
    assert (
        compute_relative_error(fitted, observe_field(make_eddies(0), "north", 200, seed=9)) < 0.15
    )


def test_analysis_uses_each_point_at_its_time():
    old, new = (
        observe_field(make_eddies(1), "height", 600, 0, day=-13.0),
        observe_field(make_eddies(2), "height", 600, 1),
    )
    fitted = analyse_points([old, new], days=(-13.0, 0.0))
    assert (
        compute_relative_error(fitted, observe_field(make_eddies(2), "height", 200, seed=9)) < 0.1
    )


def test_analysis_weights_points_by_error():
    good, bad = (
        observe_field(make_eddies(1), "height", 600, 0),
        observe_field(make_eddies(2), "height", 600, 1),
    )
    bad.error.fill_(0.2)
    assert (
        compute_relative_error(
            analyse_points([good, bad]), observe_field(make_eddies(1), "height", 200, seed=9)
        )
        < 0.1
    )


def test_prior_gradient_matches_finite_difference():
    observed, withheld = (
        observe_field(make_eddies(0), "height", 80, 0),
        observe_field(make_eddies(0), "height", 200, 1),
    )
    observed.error.fill_(0.03)
    prior = Prior()
    analyse_points([observed], prior=prior).compute_holdout_loss([withheld]).backward()
    direction = prior.log_parts.grad / prior.log_parts.grad.norm()

    def compute_holdout_loss(step):
        moved = Prior()
        moved.log_parts.data += step * direction
        return analyse_points([observed], prior=moved).compute_holdout_loss([withheld]).item()

    slope = (compute_holdout_loss(0.02) - compute_holdout_loss(-0.02)) / 0.04
    assert slope == pytest.approx(float(prior.log_parts.grad.norm()), rel=0.05)
