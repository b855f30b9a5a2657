import pytest
import torch

from geodino import DINO, GeoDinoError
from geodino.fields.model.model import WEIGHTS_SCHEMA


def build_dino(**arguments):
    torch.manual_seed(0)
    dino = DINO((16, 16), preset="dino-multiscale", widths=(8, 8), **arguments)
    for parameter in dino.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return dino


def test_rollout_holds_conditions_and_shifts_history():
    dino, frames = (
        build_dino(in_channels=3, out_channels=1, history=2),
        torch.randn(2, 2, 3, 16, 16),
    )
    rollout = dino.rollout(frames, 2)
    assert rollout.shape == (2, 2, 1, 16, 16)
    next_frame = torch.cat([dino(frames), frames[:, -1, 1:]], dim=1)
    torch.testing.assert_close(rollout[:, 1], dino(torch.stack([frames[:, -1], next_frame], 1)))


def test_rollout_does_not_feed_diagnostics_back():
    dino, frames = build_dino(in_channels=1, out_channels=2), torch.randn(2, 1, 16, 16)
    torch.testing.assert_close(dino.rollout(frames, 2)[:, 1], dino(dino(frames)[:, :1]))


def test_multiscale_preset_learns_uniform_advection():
    torch.manual_seed(0)
    dino = DINO((16, 16), preset="dino-multiscale", widths=(24,), attention=False)
    optimiser = torch.optim.Adam(dino.parameters(), 0.02)
    for frames in torch.randn(100, 4, 1, 16, 16):
        loss = (dino(frames) - frames.roll(1, -1)).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert loss < 0.2  # persistence has 2


@pytest.mark.parametrize(
    ("arguments", "shape", "message"),
    [
        ({}, (1, 2, 16, 16), r"in_channels=1, y=16, x=16\), got \(1, 2, 16, 16\)"),
        ({}, (1, 16, 16), "frames must have shape"),
        ({}, (1, 1, 16, 20), "frames must have shape"),
        ({"history": 3}, (1, 1, 16, 16), "history=3"),
        ({"out_channels": 0}, (1, 1, 16, 16), "out_channels must be a positive integer, got 0"),
        ({"preset": "fno"}, (1, 1, 16, 16), "preset must be one of"),
        ({"preset": "dino", "history": 2}, (1, 2, 1, 16, 16), "reads one frame"),
        ({"preset": "dino", "periodic": False}, (1, 1, 32, 32), "y=16, x=16"),
    ],
)
def test_invalid_arguments_and_shapes_raise(arguments, shape, message):
    with pytest.raises(GeoDinoError, match=message):
        DINO((16, 16), **arguments)(torch.zeros(shape))


def test_state_dict_of_first_release_loads():
    source, target = build_dino(), DINO((16, 16), preset="dino-multiscale", widths=(8, 8))
    state = {WEIGHTS_SCHEMA.get_version_1_key(source, k): v for k, v in source.state_dict().items()}
    assert "model.core.places.codes" in state
    target.load_state_dict(state)
    torch.testing.assert_close(target.state_dict(), source.state_dict())
