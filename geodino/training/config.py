"""The configuration that every training run shares."""

import math
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from geodino.errors import GeoDinoError
from geodino.runtime import outputs
from geodino.runtime.formats import OCEAN_WEIGHTS, Format
from geodino.training.loop import Schedule


class Optimisation(BaseModel):
    """The [optimisation] table."""

    steps: int = Field(default=500, gt=0)
    minutes: float = Field(default=math.inf, gt=0)  # ends training sooner
    batch: int = Field(default=6, gt=0)
    learning_rate: float = Field(default=5e-4, gt=0, allow_inf_nan=False)
    weight_decay: float = Field(default=0.05, ge=0, allow_inf_nan=False)

    def build_schedule(self, seed: int) -> Schedule:
        """Return the schedule of these settings, whose batches are drawn from `seed`."""
        return Schedule(self.steps, self.minutes, self.learning_rate, self.weight_decay, seed)


def check_output(
    output: Path,
    inputs: Sequence[str | Path],
    overwrite: bool = False,
    file_format: Format = OCEAN_WEIGHTS,
) -> None:
    """Check, before training, that the weights may be written.

    Args:
        output: The weights file.
        inputs: The files that the run reads, which are never replaced.
        overwrite: Also replace a file that is not of `file_format`.
        file_format: The kind of weights that will be written.
    """
    if output.suffix != ".safetensors":
        raise GeoDinoError(f"Cannot write {output}; name a .safetensors file as the output.")
    outputs.check_output(output, file_format, inputs=inputs, overwrite=overwrite)
