"""`geodino benchmark`: train and score each model that a directory lacks, then tabulate all."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
import torch
import xarray as xr
from filelock import FileLock

from geodino.errors import GeoDinoError
from geodino.fields.benchmark.datasets import Benchmark, load_benchmark
from geodino.fields.benchmark.migration import hash_version_1_run, matches_version_1_data
from geodino.fields.benchmark.report import check_report_paths, read_runs, write_report
from geodino.fields.benchmark.scoring import score_benchmark
from geodino.fields.metrics import make_predictor, predict_persistence, predict_time_mean
from geodino.fields.model.model import save_field_model
from geodino.fields.model.registry import hash_network_source
from geodino.fields.objective import compute_score, hash_frames, initialise_model, train_field_model
from geodino.fields.presets import BUILT_IN, Preset, load_presets, resolve_hyperparameters
from geodino.nn.device import select_device
from geodino.runtime.atomic_write import write_atomically
from geodino.runtime.formats import BENCHMARK_RUN
from geodino.runtime.hashing import hash_json
from geodino.training.driver import accept_weights
from geodino.training.loop import DivergenceError, Schedule

log = logging.getLogger(__name__)

REFERENCES = {"persistence": predict_persistence, "time-mean": predict_time_mean}


def run_benchmark(
    name: str,
    output: Path,
    models: Sequence[str] | None = None,
    minutes: float = 5.0,
    source: Path | None = None,
    size: str = "cpu",
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Train and score the models that `output` lacks, and write its tables and figures.

    Args:
        name: The benchmark.
        output: The directory of the results.
        models: Names, import paths or TOML files. By default, every built-in model.
        minutes: The training time of each model.
        source: The tunnel's directory, or a file from `geodino simulate`.
        size: Of the data and the models, "cpu" or "paper".
        device: Where the models train.
        seed: Of the initial weights and the batches.
        overwrite: Also replace tables and figures in `output` that no benchmark wrote.

    Returns:
        A row for each model and split in `output`.
    """
    if not 0 < minutes < math.inf:
        raise GeoDinoError(f"Cannot train for {minutes} minutes; give a time above 0.")
    if size not in ("cpu", "paper"):
        raise GeoDinoError(f"There is no size {size!r}; choose from cpu, paper.")
    if seed < 0:
        raise GeoDinoError(f"The seed is {seed}; give 0 or more.")
    presets = load_presets([model for model in models or BUILT_IN if model not in REFERENCES])
    torch_device = select_device(device)
    runs = read_runs(output / "runs").values()
    check_report_paths(output, runs, overwrite)
    data = load_benchmark(name, source, size, device)
    directory = RunDirectory(output / "runs", data, hash_frames(data.frames))
    if not all(map(directory.has_same_data, runs)):
        raise GeoDinoError(f"{output} holds runs on other data; choose another output directory.")

    for label in list(REFERENCES)[: 1 + (data.frames.spec.history > 1)]:
        if not directory.get_scores_path(label).exists():
            directory.save_scores(label, score_benchmark(REFERENCES[label], data))
    failures = []
    for label, preset in presets.items():
        try:
            directory.train_model(label, preset, size, minutes, seed, torch_device)
        except DivergenceError as error:  # the other models still train
            failures.append(f"{label}: {error}")
        summary = directory.update_report()
    if failures:
        raise GeoDinoError(" ".join(failures))
    return summary if presets else directory.update_report()


@dataclass(frozen=True)
class RunDirectory:
    """Scores by model. A run that differs replaces its model's scores, but not its weights."""

    path: Path
    data: Benchmark
    data_hash: str

    def has_same_data(self, run: xr.Dataset) -> bool:
        if BENCHMARK_RUN.check_version(run.attrs, self.path) == 1:
            return matches_version_1_data(run, self.data)
        return run.attrs["data"] == self.data_hash

    def get_scores_path(self, label: str) -> Path:
        return self.path / (re.sub(r"[^\w.-]", "-", label) + ".nc")

    def save_scores(self, label: str, scores: xr.Dataset) -> None:
        identity = {"model": label, "benchmark": self.data.name, "data": self.data_hash}
        with write_atomically(self.get_scores_path(label)) as staged:
            scores.assign_attrs(identity | BENCHMARK_RUN.attributes).to_netcdf(staged)

    def train_model(
        self, label: str, preset: Preset, size: str, minutes: float, seed: int, device: torch.device
    ) -> None:
        frames, network = self.data.frames, preset.network or label
        hyperparameters = resolve_hyperparameters(preset, frames.spec, size)
        source_hash = hash_network_source(network)
        key = network, source_hash, hyperparameters.model_dump(mode="json"), float(minutes), seed
        scores_path = self.get_scores_path(label)
        weights_path = self.path / f"{scores_path.stem}-{hash_json(*key)}.safetensors"
        suffixes = [weights_path.name]
        if source_hash is None:  # version 1 did not record the code of a user's network
            suffixes.append(
                f"{hash_version_1_run(network, hyperparameters, minutes, seed)}.safetensors"
            )
        with FileLock(scores_path.with_suffix(".lock")):
            previous = read_runs(self.path).get(label, xr.Dataset())
            if previous.attrs.get("weights", "").endswith(tuple(suffixes)):
                log.info("%s is done already.", label)
                return
            log.info("Training %s for %g minutes.", label, minutes)
            model = initialise_model(frames, network, hyperparameters, seed).to(device)
            schedule = Schedule(math.inf, minutes, hyperparameters.learning_rate, seed=seed)
            # Only single calls decide whether training diverged; unstable rollouts are a result.
            score_model = partial(compute_score, model, frames, "train", frames.spec.horizon)
            initial_score = score_model()
            step_count = train_field_model(model, frames, hyperparameters, schedule, self.path)
            save_model = partial(save_field_model, model)
            accept_weights(save_model, weights_path, score_model(), initial_score)
            scores = score_benchmark(make_predictor(model, seed), self.data).assign_attrs(
                parameters=sum(parameter.numel() for parameter in model.parameters()),
                minutes=minutes,
                optimiser_steps=step_count,
                batch=hyperparameters.batch,
                learning_rate=hyperparameters.learning_rate,
                weights=weights_path.name,
            )
            self.save_scores(label, scores)

    def update_report(self) -> pd.DataFrame:
        with FileLock(self.path / ".report.lock"):
            return write_report(read_runs(self.path), self.path.parent)
