"""Train field models at several learning rates, and print their validation errors."""

from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from geodino.fields.benchmark.datasets import load_benchmark
from geodino.fields.metrics import make_predictor, score_windows
from geodino.fields.objective import initialise_model, train_field_model
from geodino.fields.presets import BUILT_IN, load_presets, resolve_hyperparameters
from geodino.nn.device import select_device
from geodino.training.loop import Schedule

ROLLOUT_STEPS = 10


def main(
    benchmark: str = "li",
    models: str = ",".join(BUILT_IN),
    rates: str = "0.003,0.01",
    minutes: float = 5.0,
    tunnel: Path | None = None,
    size: str = "cpu",
    device: str = "auto",
) -> None:
    frames = load_benchmark(benchmark, tunnel, size, device).frames
    lead = max(frames.spec.horizon, ROLLOUT_STEPS)
    windows = frames.get_windows("validation", lead, lead - 1)
    for label, preset in load_presets(models.split(",")).items():
        hyperparameters, results = resolve_hyperparameters(preset, frames.spec, size), []
        for rate in map(float, rates.split(",")):
            model = initialise_model(frames, preset.network or label, hyperparameters, seed=0)
            schedule = Schedule(minutes=minutes, learning_rate=rate)
            model.to(select_device(device))
            with TemporaryDirectory() as directory:
                steps = train_field_model(model, frames, hyperparameters, schedule, Path(directory))
            error = score_windows(make_predictor(model), frames, windows)[0].relative_l2.mean()
            results.append(f"{rate:g}: {float(error):.4f} ({steps} steps)")
        print(label, *results, sep="\t", flush=True)


if __name__ == "__main__":
    typer.run(main)
