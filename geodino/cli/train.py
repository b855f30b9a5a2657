"""`geodino train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from geodino.cli import options


def train(
    config: Annotated[Path, Argument(metavar="CONFIG.toml", help="What to train, and on what.")],
    prepare_only: Annotated[
        bool, Option("--prepare-only", help="Stop once the samples are prepared.")
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Fine-tune the shipped weights on your own files, or train new ones.

    Run it again to resume. Fine-tuned weights are kept only if they validate better.
    With a [fields] table, it trains a model of simulated flows or FDS fires.

    Example: geodino train configs/finetune.toml
    """
    from pydantic import RootModel

    from geodino.fields import training
    from geodino.ocean.training import run
    from geodino.ocean.training.config import Training
    from geodino.runtime.config import load_config

    if "fields" in load_config(config, RootModel[dict]).root:
        result = training.train_fields(
            load_config(config, training.FieldTrainingConfig), prepare_only, overwrite
        )
    else:
        result = run.train(load_config(config, Training), prepare_only, overwrite)
    if result is None:
        return
    before = "" if result.initial_score is None else f", from {result.initial_score:.3f}"
    echo(f"Validation error: {result.score:.3f} of persistence's squared error{before}.")
    if result.output:
        echo(f"Wrote {result.output}")
    else:
        echo("The new weights are no better than the initial ones, so none were written.")
