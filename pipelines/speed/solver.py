"""The vorticity solver against exponax and torch-cfd, at equal accuracy.

All start from a developed field on the solver's grid and keep the same modes. Errors are against
exponax with very short steps. exponax is compiled beforehand, and each reference is given the step
that reaches our error soonest.
"""

import math
from collections.abc import Callable
from functools import partial

import exponax
import jax
import numpy as np
import torch
from timing import time_in_turns
from torch_cfd import grids, spectral

from geodino.simulate.recipes import RECIPES, FlowConfig
from geodino.simulate.turbulence import make_white_noise
from geodino.simulate.vorticity import Equation, Solver

CELLS = 256
START_AND_DURATION = {"mcwilliams": (4.5, 0.55), "kolmogorov": (10.0, 0.3), "li": (12.0, 1.0)}


def compute_forcing(equation: Equation) -> torch.Tensor:
    x = torch.arange(CELLS) * equation.domain_extent / CELLS
    positions = torch.meshgrid(x, x, indexing="xy")
    return equation.forcing(*positions) if equation.forcing else torch.zeros(CELLS, CELLS)


def build_torch_cfd_run(
    recipe: FlowConfig, start: np.ndarray, duration: float, steps: int
) -> Callable[[], np.ndarray]:
    """Its five-stage Runge-Kutta scheme, on its (x, y) axes."""
    equation, source = recipe.equation, torch.fft.rfft2(compute_forcing(recipe.equation).T)
    grid = grids.Grid((CELLS, CELLS), domain=((0, equation.domain_extent),) * 2)
    flow = spectral.NavierStokes2DSpectral(equation.viscosity, grid, equation.drag)
    kept = torch.fft.fftfreq(CELLS, 1 / CELLS).abs() <= (CELLS - 1) // 3
    flow.filter = (kept[:, None] & kept[: CELLS // 2 + 1]).float()
    flow.explicit_terms = lambda modes, _: flow._explicit_terms(modes) + source
    stepper = spectral.RK4CrankNicolsonStepper()

    def run_steps() -> np.ndarray:
        modes = torch.fft.rfft2(torch.from_numpy(start).T)
        for _ in range(steps):
            modes = stepper(modes, duration / steps, flow)
        return torch.fft.irfft2(modes).T.numpy()

    return run_steps


def build_exponax_run(
    recipe: FlowConfig, start: np.ndarray, duration: float, steps: int, order: int
) -> Callable[[], np.ndarray]:
    equation = recipe.equation
    stepper = exponax.stepper.NavierStokesVorticity(
        2,
        equation.domain_extent,
        CELLS,
        duration / steps,
        diffusivity=equation.viscosity,
        drag=-equation.drag,
        order=order,
        dealiasing_fraction=((CELLS - 1) // 3 + 1.5) / (CELLS // 2),
    )
    if equation.forcing:
        # Its ForcedStepper is of first order, so the forcing joins the nonlinear term instead.
        source = exponax.fft(compute_forcing(equation).numpy()[None])
        advection = stepper._integrator._nonlinear_fun
        object.__setattr__(stepper._integrator, "_nonlinear_fun", lambda w: advection(w) + source)
    repeated = exponax.RepeatedStepper(stepper, steps)  # stays in Fourier space between steps
    compiled = jax.jit(lambda vorticity: repeated(vorticity))
    # Its vorticity has the opposite sign on (x, y) axes, and so the standard one on (y, x).
    return lambda: np.asarray(compiled(start[None]))[0]


@torch.inference_mode()
def compare_solvers(recipe: FlowConfig, warm_up: float, duration: float) -> None:
    solver = Solver(recipe.equation, CELLS)
    noise = torch.from_numpy(make_white_noise(recipe, ("train", 0), CELLS))
    start = solver(recipe.initial(noise), warm_up)
    steps = math.ceil(duration / solver._get_max_time_step(solver.to_modes(start)))
    reference = build_exponax_run(recipe, start.numpy(), duration, 3 * steps, order=4)()

    def compute_error(result: np.ndarray) -> float:
        return float(np.linalg.norm(result - reference) / np.linalg.norm(reference))

    def run_ours() -> np.ndarray:
        return solver(start, duration).numpy()

    short = compute_error(Solver(recipe.equation, CELLS, courant=0.8)(start, duration).numpy())
    our_error = compute_error(run_ours())
    print(f"{recipe.name}: error {short:.1e} with short steps, {our_error:.1e} with our {steps}")
    references = {
        "exponax, order 4": (4, partial(build_exponax_run, order=4)),
        "exponax, order 3": (3, partial(build_exponax_run, order=3)),
        "torch-cfd": (5, build_torch_cfd_run),
    }
    for name, (stages, build) in references.items():
        for cost in (0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.25, 1.5):  # in evaluations, relative to ours
            count = round(cost * steps * 4 / stages)
            theirs = build(recipe, start.numpy(), duration, count)
            if (their_error := compute_error(theirs())) <= 1.1 * our_error:
                our_seconds, seconds = time_in_turns([run_ours, theirs], turn_count=7)
                print(
                    f"  {name}, {count} steps: error {their_error:.1e}, {seconds:.3f} s, "
                    f"ours {our_seconds:.3f} s ({seconds / our_seconds:.1f} times)"
                )
                break


def time_solvers() -> None:
    for name, times in START_AND_DURATION.items():
        compare_solvers(RECIPES[name], *times)
