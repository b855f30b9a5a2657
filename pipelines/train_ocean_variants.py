"""Train a baseline or an ablation on the data of configs/ocean.toml."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from geodino.ocean.training.config import ScratchConfig, Training
from geodino.ocean.training.run import train
from geodino.runtime.config import load_config

CONFIG_PATH = Path(__file__).parents[1] / "configs" / "ocean.toml"

# The dynamics, and the changes to [optimisation]. Networks keep the bundled model's time limit;
# the dozen constants of the other two settle early.
VARIANTS: dict[str, tuple[ScratchConfig, dict[str, Any]]] = {
    "extrapolation": (ScratchConfig(core="extrapolation"), {"steps": 400, "learning_rate": 3e-2}),
    "qg": (ScratchConfig(core="qg"), {"steps": 150, "learning_rate": 5e-2}),
    "geofno": (ScratchConfig(core="geofno"), {"learning_rate": 8e-3}),
    "unet": (ScratchConfig(core="unet"), {"learning_rate": 2e-3}),
    "dino": (ScratchConfig(core="dino"), {"learning_rate": 6e-3}),
    "no-attention": (ScratchConfig(core="multiscale", options={"attention": False}), {}),
}


def build_config(name: str) -> Training:
    if name not in VARIANTS:
        raise typer.BadParameter(f"Choose from {', '.join(VARIANTS)}, not {name}.")
    config = load_config(CONFIG_PATH, Training)
    config.scratch, changes = VARIANTS[name]
    config.optimisation = config.optimisation.model_copy(update=changes)
    config.output = config.work / f"{name}.safetensors"
    return config


def main(
    names: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
) -> None:
    """Example: python pipelines/train_ocean_variants.py geofno no-attention"""
    logging.basicConfig(format="%(message)s", level="INFO")
    for config in [build_config(name) for name in names or VARIANTS]:
        print(train(config))


if __name__ == "__main__":
    typer.run(main)
