import math

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from geodino.nn.weights import hash_weights
from geodino.training import loop
from geodino.training.driver import TrainingResult, accept_weights, train_network
from geodino.training.loop import DivergenceError, Schedule, fit_network
from geodino.training.optimiser import MOMENTUM, Muon


def compute_regression_loss(network, progress, rng):
    inputs = torch.tensor(rng.standard_normal((32, 8))).float()
    return (network(inputs) - inputs.flip(1)).square().mean()


def build_linear():
    torch.manual_seed(0)
    return nn.Linear(8, 8)


def test_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    def interrupt_halfway(network, progress, rng):
        if progress > 0.5:
            raise KeyboardInterrupt
        return compute_regression_loss(network, progress, rng)

    schedule, whole, resumed = (
        Schedule(steps=150, learning_rate=0.1),
        build_linear(),
        build_linear(),
    )
    assert fit_network(whole, compute_regression_loss, schedule, tmp_path / "whole") == 150
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_CHECKPOINT_SECONDS", -1)
        fit_network(build_linear(), interrupt_halfway, schedule, tmp_path / "resumed")
    assert load_file(tmp_path / "resumed")["step"] == 76
    fit_network(resumed, compute_regression_loss, schedule, tmp_path / "resumed")
    assert hash_weights(resumed) == hash_weights(whole)
    torch.testing.assert_close(whole.weight, torch.eye(8).flip(0), atol=0.02, rtol=0)


def test_time_limit_ends_training_and_global_generator_is_restored(tmp_path):
    network, state = build_linear(), torch.get_rng_state()
    fit_network(network, compute_regression_loss, Schedule(minutes=0.001), tmp_path / "checkpoint")
    assert load_file(tmp_path / "checkpoint")["seconds"] >= 0.06
    assert torch.equal(torch.get_rng_state(), state)


def test_checkpoint_is_resumed_only_under_the_same_key(tmp_path):
    calls = []

    def count_calls(*arguments):
        calls.append(1)
        return compute_regression_loss(*arguments)

    for data, expected_call_count in [("a", 3), ("a", 3), ("b", 6)]:
        train_network(build_linear(), count_calls, Schedule(steps=3), tmp_path, {"data": data})
        assert len(calls) == expected_call_count


def test_non_finite_gradients_raise(tmp_path):
    def compute_nan_loss(*arguments):
        return compute_regression_loss(*arguments) * math.nan

    with pytest.raises(DivergenceError, match="20 non-finite gradients"):
        fit_network(build_linear(), compute_nan_loss, Schedule(steps=100), tmp_path / "checkpoint")


@pytest.mark.parametrize("score", [math.nan, math.inf, 30.0])
def test_diverged_weights_are_not_written(tmp_path, score):
    with pytest.raises(DivergenceError, match="lower learning_rate"):
        accept_weights(lambda path: path.touch(), tmp_path / "weights", score)
    assert not (tmp_path / "weights").exists()


@pytest.mark.parametrize(("score", "is_written"), [(0.4, True), (0.6, False)])
def test_fine_tuned_weights_are_written_only_if_better(tmp_path, score, is_written):
    output = tmp_path / "weights"
    result = accept_weights(lambda path: path.touch(), output, score, 0.5, is_fine_tuning=True)
    assert result == TrainingResult(score, 0.5, output if is_written else None)
    assert output.exists() == is_written


@pytest.mark.parametrize("shape", [(12, 20), (20, 12)])
def test_muon_matches_torch_on_a_matrix(shape):
    torch.manual_seed(0)
    initial = torch.randn(shape)
    actual, expected = nn.Parameter(initial.clone()), nn.Parameter(initial.clone())
    ours = Muon([actual], weight_decay=0.05)
    ours.param_groups[0]["lr"] = 0.1
    reference = torch.optim.Muon([expected], 0.1, 0.05, MOMENTUM, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(5, *shape):
        actual.grad, expected.grad = gradient.clone(), gradient.clone()
        ours.step()
        reference.step()
    assert (actual - expected).norm() < 0.02 * (expected - initial).norm()  # torch uses bfloat16
