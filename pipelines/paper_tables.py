"""Rebuild every table of docs/benchmark-results.md. Run it again to resume.

python pipelines/paper_tables.py --tunnel data/tunnel --output runs/benchmarks
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import pandas as pd
import torch
import typer
from stability import measure_stability

from geodino.fields.metrics import make_predictor
from geodino.fields.model.model import load_field_model
from geodino.fields.presets import BUILT_IN
from geodino.nn.device import select_device
from geodino.runtime.atomic_write import write_atomically
from geodino.simulate.recipes import RECIPES
from geodino.simulate.turbulence import simulated

CONFIGS = Path(__file__).parents[1] / "configs"
PARTS = ("table1", "table2", "table3", "resolution", "theorem")
DINOS = ("dino", "dino-paper")
BASELINES = [model for model in BUILT_IN if not model.startswith("dino")]
ABLATED = ("mcwilliams", "li", "tunnel")


@dataclass(frozen=True)
class Job:
    directory: str
    benchmark: str
    models: str


def list_jobs(parts: list[str]) -> list[Job]:
    """Both DINOs come first, since every table needs them."""
    models = [*DINOS, *BASELINES] if "table1" in parts else DINOS
    jobs = [Job(name, name, model) for model in models for name in (*RECIPES, "tunnel")]
    if "resolution" in parts:
        jobs.append(Job("resolution", "resolution", str(CONFIGS / "resolution.toml")))
    for table in sorted({"table2", "table3"}.intersection(parts)):
        jobs += [Job(f"{name}-{table}", name, str(CONFIGS / f"{table}.toml")) for name in ABLATED]
    return jobs


def run_job(job: Job, output: Path, tunnel: Path, options: list[str]) -> bool:
    """Run a job in a single-threaded process of its own. Returns whether it succeeded."""
    command = [sys.executable, "-m", "geodino", "benchmark", job.benchmark, *options]
    command += ["--models", job.models, "--output", str(output / job.directory)]
    command += ["--input", str(tunnel)] if job.benchmark == "tunnel" else []
    threads = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    process = subprocess.run(command, env=os.environ | threads, capture_output=True, text=True)
    print(
        job.directory,
        job.models,
        f"failed:\n{process.stderr}" if process.returncode else "done",
        flush=True,
    )
    return not process.returncode


def measure_theorem(name: str, output: Path, size: str, device: str) -> None:
    """Along the rollout from the first test trajectory's start, for the solver and both DINOs."""
    summary, path = output / name / "summary.csv", output / name / "theorem.csv"
    if path.exists() and path.stat().st_mtime > max(
        weights.stat().st_mtime for weights in (output / name / "runs").glob("dino*.safetensors")
    ):
        return
    data, target = simulated(name, size, device), select_device(device)
    start = torch.from_numpy(data.vorticity[data.split == "test"][0, :1].values)
    steps = {"solver": lambda states: RECIPES[name].step(states.to(target), size).cpu()}
    for model, weights in pd.read_csv(summary, index_col="model").weights[list(DINOS)].items():
        forecast = make_predictor(load_field_model(output / name / "runs" / weights).to(target))
        steps[model] = lambda states, forecast=forecast: forecast(states[:, None], 1)[:, 0]
    rows = [
        {"model": m} | measure_stability(step, start, data.time.size - 1)
        for m, step in steps.items()
    ]
    with write_atomically(path) as staged:
        pd.DataFrame(rows).to_csv(staged, index=False)


def format_markdown(table: pd.DataFrame) -> str:
    def format_cell(value: object) -> str:
        if not isinstance(value, float):
            return str(value)
        return "" if pd.isna(value) else f"{value:,.0f}" if 1e3 <= value < 1e9 else f"{value:.3g}"

    rows = [table.columns, ["---"] * table.shape[1], *table.map(format_cell).to_numpy()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def compare_with_best_baseline(summary: pd.DataFrame) -> pd.DataFrame:
    """Divide each DINO's scores by the best of any baseline in the same column."""
    scores = summary.set_index(["model", "split"]).filter(regex="relative_l2|mse|correlated")
    models = scores.index.get_level_values("model")
    baselines = scores[models.isin(BASELINES)].groupby("split")
    best = baselines.min().assign(correlated_steps=baselines.correlated_steps.max())
    return scores[models.isin(DINOS)].div(best, level="split").reset_index()


def write_tables(output: Path) -> None:
    sections = []
    for path in sorted(output.glob("*/summary.csv")):
        name, summary = path.parent.name, pd.read_csv(path)
        standard = output / name.partition("-")[0] / "summary.csv"
        if standard != path and standard.exists():
            summary = pd.concat([pd.read_csv(standard).query("model == 'dino-paper'"), summary])
        sections += [f"## {name}", format_markdown(summary.drop(columns="weights"))]
        if baselines := summary.model[summary.model.isin(BASELINES)].nunique():
            sections += [f"Over the best of {baselines} baselines:"]
            sections += [format_markdown(compare_with_best_baseline(summary))]
        if (theorem := path.with_name("theorem.csv")).exists():
            sections += ["Theorem 1:", format_markdown(pd.read_csv(theorem))]
    with write_atomically(output / "tables.md") as staged:
        staged.write_text("\n\n".join(sections) + "\n")


def main(
    tunnel: Annotated[Path, typer.Option(exists=True, help="The directory of the tunnel's runs.")],
    output: Path = Path("runs/benchmarks"),
    parts: Annotated[str, typer.Option(help="Which to build; none only tabulates.")] = ",".join(
        PARTS
    ),
    minutes: Annotated[float, typer.Option(help="Of each model on each data set.")] = 5.0,
    size: Annotated[str, typer.Option(metavar="cpu|paper")] = "cpu",
    device: str = "auto",
    processes: Annotated[int, typer.Option(min=1, help="No more than there are idle cores.")] = 2,
) -> None:
    selected_parts = [] if parts == "none" else parts.split(",")
    if set(selected_parts) - set(PARTS):
        raise typer.BadParameter(f"choose from {', '.join(PARTS)}", param_hint="--parts")
    options = ["--minutes", str(minutes), "--size", size, "--device", device]
    run = partial(run_job, output=output, tunnel=tunnel, options=options)
    if select_device(device).type != "cpu":
        processes = 1  # models that shared a GPU would not get the same time
    with ThreadPoolExecutor(processes) as pool:
        failures = list(pool.map(run, list_jobs(selected_parts) if selected_parts else [])).count(
            False
        )
    write_tables(output)
    if failures:
        sys.exit(f"{failures} jobs failed; fix them and run this again.")
    if "theorem" in selected_parts:
        for name in RECIPES:
            measure_theorem(name, output, size, device)
        write_tables(output)
    print(f"Wrote {output / 'tables.md'}")


if __name__ == "__main__":
    typer.run(main)
