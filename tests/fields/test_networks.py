import math

import pytest
import torch
from torch import nn

import geodino
from geodino import GeoDinoError
from geodino.fields.baselines.denoisers import AdaptiveLayer, DiT, PDERefiner
from geodino.fields.baselines.manifold import NMO, estimate_intrinsic_dimension
from geodino.fields.baselines.operators import FNO, BandLimitedActivation, LatentSpectralBlock
from geodino.fields.baselines.video import ConvLSTM, PastNet, SimVP
from geodino.fields.baselines.vision import ResNet, UNet, ViT
from geodino.fields.model.advective_dino import AdvectiveBranch, advect_semi_lagrangian
from geodino.fields.model.model import FieldModel, load_field_model, save_field_model
from geodino.fields.model.paper_dino import DerivativeConv
from geodino.fields.model.registry import build_dynamics
from geodino.fields.model.spec import FieldSpec
from geodino.fields.presets import BUILT_IN, load_presets, resolve_hyperparameters

PERIODIC = FieldSpec((16, 16))
NON_PERIODIC = FieldSpec((10, 28), channels=2, history=4, horizon=6, periodic=False)


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def perturb_parameters(module):
    """Add noise, so that no layer is zero."""
    for parameter in module.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return module


def make_wave(cells):
    x = torch.arange(cells) * math.tau / cells
    return (torch.sin(x + 0.3) * torch.cos(x[:, None]) + 0.5 * torch.sin(2 * x[:, None]))[
        None, None
    ]


def get_receptive_field(network, spec):
    """Return the input cells, by channel, on which the first output cell depends."""
    inputs = torch.randn(1, spec.in_channels, *spec.shape, requires_grad=True)
    perturb_parameters(network)(inputs)[0, 0, 0, 0].backward()
    return inputs.grad[0] != 0


@pytest.mark.parametrize("spec", [PERIODIC, NON_PERIODIC], ids=["periodic", "non-periodic"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_all_parameters_get_gradients_and_round_trip(name, spec, tmp_path):
    model = perturb_parameters(FieldModel(name, {}, spec, ["a", "b"][: spec.channels]))
    history, truth = (
        torch.randn(4, frames, spec.channels, *spec.shape)
        for frames in (spec.history, spec.horizon)
    )
    model.calibrate(history, truth)
    for progress in (0.0, 0.5) if name == "nmo" else (0.5,):
        model.compute_loss(history, truth, progress).backward()
    unused = [
        n
        for n, p in model.named_parameters()
        if p.requires_grad and (p.grad is None or not p.grad.any())
    ]
    assert not unused

    save_field_model(model, tmp_path / "model.safetensors")
    forecasts = []
    for each in (model.eval(), load_field_model(tmp_path / "model.safetensors")):
        torch.manual_seed(1)
        forecasts.append(each(history[:1], spec.horizon + 1).detach())
    assert forecasts[0].shape == (1, spec.horizon + 1, spec.channels, *spec.shape)
    torch.testing.assert_close(*forecasts)


def test_paper_size_dino_has_twenty_million_parameters():
    dynamics = build_dynamics(
        "dino-paper", FieldSpec((128, 128)), BUILT_IN["dino-paper"].paper.options
    )
    assert sum(parameter.numel() for parameter in dynamics.parameters()) == pytest.approx(
        20e6, rel=0.1
    )


def test_paper_overrides_take_precedence_over_non_periodic():
    preset = load_presets(["dino-paper"])["dino-paper"]
    rates = [
        resolve_hyperparameters(preset, NON_PERIODIC, size).learning_rate
        for size in ("cpu", "paper")
    ]
    assert rates == [0.01, 0.001]


def test_constrained_convolutions_converge_at_second_order():
    layer = perturb_parameters(DerivativeConv(PERIODIC, 1, 3)).double()
    outputs = [layer(make_wave(16 * n).double())[..., ::n, ::n] for n in (1, 2, 4)]
    coarse, fine = ((a - b).norm() for a, b in ((outputs[0], outputs[1]), (outputs[1], outputs[2])))
    assert (coarse / fine).item() == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize("preset", ["dino", "dino-paper"])
def test_dino_starts_as_persistence_and_reduces_loss(preset):
    dino, field = geodino.DINO((16, 16), preset=preset), make_wave(16)
    torch.testing.assert_close(dino(field), field, atol=0.02, rtol=0)
    optimiser, losses = torch.optim.Adam(dino.parameters(), 3e-3), []
    for _ in range(4):
        loss = (dino(field) - 0.8 * field).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]


def test_spectral_dino_is_resolution_invariant():
    dino = geodino.DINO((16, 16), preset="dino")
    dino.model.dynamics.strength.data.fill_(0.2)
    coarse, fine = dino(make_wave(16)), dino(make_wave(32))[..., ::2, ::2]
    assert (coarse - fine).norm() < 0.02 * (coarse - make_wave(16)).norm()


def test_advection_translates_field_by_shift():
    field, shift = torch.randn(1, 1, 8, 12), torch.tensor([3.0, 1.0]).view(1, 2, 1, 1)
    moved = advect_semi_lagrangian(field, shift.expand(1, 2, 8, 12))
    torch.testing.assert_close(moved[..., 1:, 3:], field[..., :-1, :-3])


def test_calibration_centres_window_on_largest_change():
    dynamics = build_dynamics("dino", FieldSpec((16, 128), 2, periodic=False), {})
    history = torch.zeros(1, 1, 2, 16, 128)
    truth = history.clone()
    truth[..., 70:72] = 1  # a flame, and the weaker plume that it sheds
    truth[..., 72:] = 0.1
    dynamics.calibrate(history, truth)
    assert dynamics.window_origin.tolist() == [0, 63]
    assert dynamics.blend_weight[0, 0, 0, [62, 63, 70]].tolist() == [0, 0.25, 1]


def test_background_does_not_depend_on_assimilated_frame():
    spec = FieldSpec((8, 16), history=6, horizon=2, periodic=False)
    branch = perturb_parameters(AdvectiveBranch(spec, 8, 1, is_local=True))
    history = torch.randn(1, 6, 1, 8, 16, requires_grad=True)
    (gradient,) = torch.autograd.grad(branch(history, 2)[1], history)
    # The last frame is only the target of one of two RMSEs, whose gradient has a known norm.
    assert gradient[:, -1].norm().item() == pytest.approx(1 / 2 / math.sqrt(8 * 16), rel=1e-4)


@pytest.mark.parametrize("history", [1, 2, 3, 9])
def test_short_advective_forecast_is_prefix_of_long_one(history):
    spec = FieldSpec((16, 64), channels=2, history=history, horizon=20, periodic=False)
    model = perturb_parameters(FieldModel("dino", {}, spec, ["a", "b"]))
    past, future = torch.randn(1, history + 20, 2, 16, 64).tensor_split([history], dim=1)
    model.calibrate(past, future)
    long_forecast = model(past, 20)
    for steps in (1, 5, 7):
        torch.testing.assert_close(model(past, steps), long_forecast[:, :steps])


@pytest.mark.parametrize(("network", "shift"), [(FNO, 1), (UNet, 8), (ResNet, 2), (SimVP, 4)])
def test_convolutional_baselines_are_shift_equivariant(network, shift):
    network, inputs = (
        perturb_parameters(network(PERIODIC)),
        torch.randn(1, PERIODIC.in_channels, 16, 16),
    )
    moved = network(inputs.roll(shift, -1))
    torch.testing.assert_close(moved, network(inputs).roll(shift, -1), atol=1e-3, rtol=1e-3)


def test_vit_has_global_receptive_field():
    spec = FieldSpec((16, 64), periodic=False)
    assert get_receptive_field(ViT(spec, layers=1), spec).all()


def test_band_limited_activation_suppresses_aliasing():
    x = torch.arange(32) * math.tau / 32
    field = torch.cos(9 * x).expand(1, 1, 32, 32)  # its second harmonic, 18, aliases to 14
    plain, limited = (
        torch.fft.rfft(activation(field))[0, 0, 0, 14].abs()
        for activation in (nn.LeakyReLU(), BandLimitedActivation(PERIODIC))
    )
    assert limited < plain / 20


def test_lsm_update_has_rank_of_token_count():
    field = torch.randn(1, 12, 4, 4)
    change = (LatentSpectralBlock(12, tokens=3)(field) - field).flatten(2)[0]
    assert torch.linalg.matrix_rank(change, rtol=1e-5) == 3


def test_nmo_estimates_and_enforces_intrinsic_dimension():
    points = torch.tanh(torch.rand(1000, 3) @ torch.randn(3, 20))
    assert estimate_intrinsic_dimension(points) == pytest.approx(3, abs=0.5)
    network, inputs = NMO(PERIODIC), torch.randn(4, PERIODIC.in_channels, 16, 16)
    network.loss(inputs, inputs[:, :1], progress=0.5)
    used = network.project_to_manifold(inputs).abs().sum(dim=(0, 2, 3)).count_nonzero()
    assert 0 < used == network.dimension < 64


def test_pde_refiner_recovers_truth_with_exact_denoiser():
    network, truth = PDERefiner(PERIODIC), make_wave(16)
    network.apply_denoiser = lambda _, noisy, level: (
        (noisy - truth) / network.noise[level] * (level > 0)
    )
    torch.testing.assert_close(network(truth), truth)


def test_dit_starts_each_layer_as_the_identity_and_samples_from_noise():
    tokens = torch.randn(2, 5, 32)
    assert torch.equal(AdaptiveLayer(32).apply_condition(tokens, torch.randn(2, 32)), tokens)
    network, inputs = (
        perturb_parameters(DiT(PERIODIC)),
        torch.randn(1, PERIODIC.in_channels, 16, 16),
    )
    assert not torch.allclose(network(inputs), network(inputs))


@pytest.mark.parametrize("network", [ConvLSTM, SimVP])
def test_video_predictors_depend_on_first_clip(network):
    spec = FieldSpec((16, 16), history=3)
    assert get_receptive_field(network(spec), spec)[0].any()


def test_pastnet_quantises_to_codebook_vectors():
    network = PastNet(PERIODIC)
    vectors = network.quantise_latent(torch.randn(1, 32, 4, 4))[0].flatten(2)[0].T
    assert (vectors[:, None] - network.codebook).norm(dim=2).amin(1).max() < 1e-5


class UserNetwork(nn.Conv2d):
    def __init__(self, inputs, outputs, size=1):
        super().__init__(inputs, outputs, size)


def test_loading_weights_imports_no_module(tmp_path):
    model = FieldModel(f"{__name__}:UserNetwork", {}, PERIODIC, ["a"])
    save_field_model(model, tmp_path / "own.safetensors")
    assert isinstance(load_field_model(tmp_path / "own.safetensors").dynamics.network, UserNetwork)
    model.network = "not_yet_imported:UserNetwork"
    save_field_model(model, tmp_path / "own.safetensors")
    with pytest.raises(GeoDinoError, match="import not_yet_imported first"):
        load_field_model(tmp_path / "own.safetensors")


def test_wrong_output_shape_raises_with_expected_shape():
    model = FieldModel(f"{__name__}:UserNetwork", {"size": 3}, PERIODIC, ["a"])
    with pytest.raises(GeoDinoError, match=r"expected \(1, 1, 16, 16\)"):
        model(make_wave(16)[None], 1)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_model_runs_on_a_grid_twice_as_fine(name):
    with torch.no_grad():
        forecast = perturb_parameters(FieldModel(name, {}, PERIODIC, ["a"])).eval()(
            make_wave(32)[None], 1
        )
    assert forecast.shape == (1, 1, 1, 32, 32)
    assert forecast.isfinite().all()


def test_spectral_dino_stays_bounded_in_fast_jet():
    dino = geodino.DINO((16, 16), preset="dino").eval()
    dino.model.dynamics.strength.data.fill_(1.5)
    dino.model.dynamics.log_damping.data.fill_(-10)
    jet = torch.sin(torch.arange(16)[:, None] * math.tau / 16) + 1e-3 * torch.randn(1, 1, 16, 16)
    with torch.no_grad():
        assert dino.rollout(jet, 4).abs().max() < 1.1


@pytest.mark.parametrize("name", ["dino", "pastnet", "cno"])
def test_inverse_transforms_receive_hermitian_spectra(name, monkeypatch):
    irfft2, errors = torch.fft.irfft2, []

    def check_irfft2(spectrum, s=None, dim=(-2, -1), norm=None):
        field = irfft2(spectrum, s, dim, norm)
        errors.append((torch.fft.rfft2(field, s, dim, norm) - spectrum).norm() / spectrum.norm())
        return field

    monkeypatch.setattr(torch.fft, "irfft2", check_irfft2)
    perturb_parameters(FieldModel(name, {}, PERIODIC, ["a"]))(torch.randn(1, 1, 1, 16, 16), 1)
    assert 0 < max(errors) < 1e-5


@pytest.mark.parametrize("shape", [(16, 16), (16, 80)])
def test_uncalibrated_advective_dino_uses_all_parameters(shape):
    dino = perturb_parameters(geodino.DINO(shape, periodic=False, preset="dino"))
    dino(torch.randn(2, 1, *shape)).square().mean().backward()
    assert [n for n, p in dino.named_parameters() if p.requires_grad and not p.grad.any()] == []
