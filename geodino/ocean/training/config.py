"""The training configuration."""

import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from geodino.runtime.config import ConfigPath
from geodino.training.config import Optimisation

Bounds = tuple[float, float, float, float]


class DataConfig(BaseModel):
    """One series of maps or points. With no split given, its last fifth validates."""

    files: list[ConfigPath] = Field(min_length=1)  # globs too
    region: str | None = None
    bbox: Bounds | None = None
    train_until: datetime.date | None = None  # the last day that training may see
    validate_from: datetime.date | None = None  # the first start that is validated
    held_out: Bounds | None = None  # a split by position: every date trains outside this box
    validation: bool = True  # false: every date and position trains
    gap_days: int = Field(default=10, ge=0)  # between the two, where one's date is not given
    weight: float = Field(default=1.0, gt=0)  # its fraction of the crops
    samples: int = Field(default=200, gt=0)  # distinct examples
    emulate: Literal["tracks", "drifters", "real-time"] | None = None  # made from the maps
    reversible: bool = True  # false: never run backwards in time, as a real-time product cannot
    validation_samples: int = Field(default=12, gt=0)


class SimulationConfig(BaseModel):
    runs: int = Field(gt=0)
    weight: float = Field(default=1.0, gt=0)
    tracks: bool = False  # seen by altimeters, and not as maps


class OceanOptimisation(Optimisation):
    energy_weight: float = Field(default=1.0, ge=0)


class ScratchConfig(BaseModel):
    """New dynamics, which replace those of the initial weights."""

    core: Literal["multiscale", "dino", "extrapolation", "qg", "unet", "geofno"] = "dino"
    options: dict[str, Any] = {}
    prior_steps: int = Field(default=0, ge=0)  # 0 keeps the initial weights' encoder
    companion: OceanOptimisation | None = None  # trains a U-Net too, and pairs the DINO with it

    @model_validator(mode="after")
    def _check_companion(self) -> Self:
        if self.companion and self.core != "dino":
            raise ValueError("only the dino core takes a companion, so remove one of the two")
        return self


class Training(BaseModel):
    output: ConfigPath  # the weights
    work: ConfigPath  # a directory for stored days and checkpoints
    initial: ConfigPath | None = None  # by default, the bundled weights
    scratch: ScratchConfig | None = None
    device: str = "auto"
    seed: int = Field(default=0, ge=0)
    data: list[DataConfig] = Field(min_length=1)
    simulation: list[SimulationConfig] = []
    optimisation: OceanOptimisation = OceanOptimisation()
