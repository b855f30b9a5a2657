"""`geodino train` for a configuration with a [fields] table: simulated flows and FDS fires."""

import math
from dataclasses import replace
from functools import partial
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from geodino.errors import GeoDinoError
from geodino.fields.fds import open_fds
from geodino.fields.frames import Frames, collect_frames
from geodino.fields.model.model import save_field_model
from geodino.fields.objective import compute_score, initialise_model, train_field_model
from geodino.fields.presets import Preset, resolve_hyperparameters
from geodino.nn.device import select_device
from geodino.runtime.config import ConfigPath
from geodino.runtime.formats import FIELD_WEIGHTS
from geodino.runtime.paths import expand_paths
from geodino.simulate.turbulence import simulated
from geodino.training.config import Optimisation, check_output
from geodino.training.distributed import get_rank, join_process_group
from geodino.training.driver import TrainingResult, accept_weights

_VALIDATION_STEPS = 10
_VALIDATION_ONE_IN = 5  # of the runs, or of the frames of a single run


class FieldsConfig(BaseModel):
    """The [fields] table, which docs/fields.md describes."""

    files: list[ConfigPath] = []  # paths or globs of whatever `open_fds` reads
    validation: list[ConfigPath] = []
    recipe: str | None = None  # instead of files
    size: Literal["cpu", "paper"] = "cpu"
    plane: str | None = None
    variables: list[str] = []
    history: int = Field(1, gt=0)
    horizon: int = Field(1, gt=0)
    model: str = "dino"
    options: dict[str, object] = {}

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if bool(self.files) == bool(self.recipe):
            raise ValueError("give either files or a recipe")
        return self


class FieldTrainingConfig(BaseModel):
    output: ConfigPath
    work: ConfigPath
    device: str = "auto"
    seed: int = Field(0, ge=0)
    fields: FieldsConfig
    optimisation: Optimisation = Optimisation()


def train_fields(
    config: FieldTrainingConfig, prepare_only: bool = False, overwrite: bool = False
) -> TrainingResult | None:
    """Train and validate a field model, and write it to `config.output`.

    Args:
        config: The configuration file's content.
        prepare_only: Stop once the data is read and the model is built.
        overwrite: Also replace an output that is not the weights of a field model.

    Returns:
        The validation score. None with `prepare_only`, and in all but process 0 of torchrun.
    """
    fields, explicit = config.fields, config.optimisation.model_dump(exclude_unset=True)
    check_output(config.output, fields.files + fields.validation, overwrite, FIELD_WEIGHTS)
    device = join_process_group(select_device(config.device))
    frames = _split_validation(_read_frames(fields, config.device))
    preset = Preset.model_validate(explicit | {"network": fields.model, "options": fields.options})
    hyperparameters = resolve_hyperparameters(preset, frames.spec, fields.size)
    model = initialise_model(frames, fields.model, hyperparameters, config.seed).to(device)
    if prepare_only:
        return None

    schedule = replace(
        config.optimisation.build_schedule(config.seed), learning_rate=hyperparameters.learning_rate
    )
    if "minutes" in explicit and "steps" not in explicit:
        schedule = replace(schedule, steps=math.inf)
    max_steps = max(map(len, frames.splits["validation"])) - fields.history
    steps = min(max(fields.horizon, _VALIDATION_STEPS), max_steps)
    initial_score = compute_score(model, frames, "validation", steps)
    train_field_model(model, frames, hyperparameters, schedule, config.work)
    if get_rank():
        return None
    score = compute_score(model, frames, "validation", steps)
    return accept_weights(partial(save_field_model, model), config.output, score, initial_score)


def _read_frames(fields: FieldsConfig, device: str) -> Frames:
    paths, validation_paths = (
        [path.resolve() for path in expand_paths(patterns)] if patterns else []
        for patterns in (fields.files, fields.validation)
    )
    datasets = [open_fds(path, fields.plane) for path in paths if path not in validation_paths]
    if fields.recipe:
        datasets.append(simulated(fields.recipe, fields.size, device))
    datasets += [
        open_fds(path, fields.plane).assign_coords(split="validation") for path in validation_paths
    ]
    return collect_frames(datasets, fields.variables, fields.history, fields.horizon)


def _split_validation(frames: Frames) -> Frames:
    """Without a validation split, hold out the last runs, or the last frames of a single run."""
    splits, history = dict(frames.splits), frames.spec.history
    if "validation" not in splits and (runs := splits.get("train")):
        count = len(runs) if len(runs) > 1 else len(runs[0])
        cut = count - math.ceil(count / _VALIDATION_ONE_IN)
        splits["train"], splits["validation"] = (
            (runs[:cut], runs[cut:])
            if len(runs) > 1
            else ([runs[0][:cut]], [runs[0][max(cut - history, 0) :]])
        )
    if max(map(len, splits.get("validation", [])), default=0) <= history:
        raise GeoDinoError(f"Validation needs a run of over {history} frames; give longer runs.")
    return replace(frames, splits=splits)
