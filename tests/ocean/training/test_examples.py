import numpy as np
import pytest
import torch

from geodino.nn.spectral import apply_gaussian_blur
from geodino.ocean.model.latent_grid import convert_row_to_latitude
from geodino.ocean.model.model import DEFAULT_WEIGHTS_PATH, load_model
from geodino.ocean.model.state import InitialState, LatentForecast
from geodino.ocean.training.config import DataConfig
from geodino.ocean.training.examples import (
    Example,
    build_example,
    concatenate_examples,
    crop_example,
)
from geodino.ocean.training.loss import compute_loss, evaluate_at_cells
from geodino.ocean.training.series import Series
from geodino.ocean.training.sources import ExampleSource
from geodino.ocean.training.windows import WindowSampler


def make_doubling_example(shape):
    """Return an example whose truth, at leads 1 and 2, is twice its start."""
    torch.manual_seed(0)
    ones = torch.ones(1, 8, *shape)
    state = InitialState(
        apply_gaussian_blur(torch.randn(shape), 3.0) * ones,
        *(ones[:, :count] for count in (8, 2, 2, 3, 1)),
        convert_row_to_latitude(torch.arange(shape[0]) + 160.0)[None, None, :, None],
        ones[:, 1:, :1, :1],
    )
    rows, columns = (torch.arange(6, size - 7, 1.25)[None] for size in shape)
    example = Example(state, rows, columns, None, torch.ones(1, 3, 3))
    target = evaluate_at_cells(state.height[:, :3], example)
    target[:, 0] = torch.nan
    return example._replace(target=target)


@pytest.mark.parametrize("shape", [(40, 64), (72, 128)])
def test_crop_keeps_target_aligned_with_state(shape):
    example, rng = make_doubling_example(shape), np.random.default_rng(0)
    batch = concatenate_examples([crop_example(example, rng) for _ in range(12)])
    expected = evaluate_at_cells(batch.state.height[:, :2], batch)
    torch.testing.assert_close(batch.target[:, 1:], expected, atol=1e-4, rtol=0)
    assert set(batch.state.latitude.diff(dim=2).sum(dim=(1, 2, 3)).sign().tolist()) == {-1, 1}


@pytest.mark.parametrize(
    ("fraction", "energy_weight", "expected"),
    [(1, 1, 0), (0, 0, 1), (0.5, 0, 0.25), (0, 1, 1 + 0.75**2 * 2 / 2.3)],
)
def test_loss_is_relative_error_plus_energy_shortfall(fraction, energy_weight, expected):
    example = make_doubling_example((64, 64))
    forecast = LatentForecast(fraction * example.state.height[:, :3])
    assert compute_loss(forecast, example, energy_weight) == pytest.approx(expected, abs=0.02)


def test_loss_is_least_where_std_holds_68_percent_of_errors():
    example = make_doubling_example((64, 64))
    best = example.target[:, 1:, :2].abs().quantile(0.683)

    def compute_loss_at(std):
        predicted = torch.tensor([std, 1.0])[:, None, None].expand(1, 3, 2, 64, 64)
        return compute_loss(LatentForecast(torch.zeros(1, 3, 64, 64), predicted), example, 0)

    assert compute_loss_at(best) < min(compute_loss_at(0.9 * best), compute_loss_at(1.1 * best))


@pytest.mark.parametrize("emulate", [None, "real-time", "tracks", "drifters"])
def test_emulated_input_depends_on_no_later_map(series, tmp_path, emulate):
    maps = Series(DataConfig(files=[series], validation=False)).open_training_part(tmp_path)
    maps = maps.rename(adt="sla")

    def draw_pair(maps):
        source = ExampleSource("", [WindowSampler(maps)], [0], 1, 1, emulate, reversible=False)
        return source.draw_pair(np.random.default_rng(3))

    pair = draw_pair(maps)
    # The start day's points lie between its map and the next.
    known = maps.time <= pair.past.time[-1] + np.timedelta64(emulate in ("tracks", "drifters"), "D")
    assert pair.past.equals(draw_pair(maps.where(known, -maps)).past)
    example = build_example(load_model(DEFAULT_WEIGHTS_PATH), pair)
    assert 0.005 < example.target[0, 1:, :2].square().nanmean().sqrt() < 0.2
