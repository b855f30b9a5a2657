"""Geo-DINO and its ocean baselines, by name. Each is imported only when it is requested."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from geodino.errors import GeoDinoError
from geodino.ocean.inference.forecaster import Forecaster
from geodino.ocean.inference.options import ForecastOptions
from geodino.runtime.paths import ASSETS

if TYPE_CHECKING:
    import torch

    from geodino.ocean.model.model import OceanModel

METHODS = ("geodino", "persistence", "extrapolation", "qg", "paired", "unet", "geofno", "oi")


def load_forecaster(
    name: str = ForecastOptions.method,
    model: str | Path | None = None,
    device: str = ForecastOptions.device,
    members: int = ForecastOptions.members,
    seed: int = ForecastOptions.seed,
) -> Forecaster:
    """Return the forecaster `name`, one of `METHODS`.

    The other arguments are those of `ForecastOptions`. `model` applies only to "geodino".
    """
    if name not in METHODS:
        raise GeoDinoError(f"Unknown method {name!r}; choose from {', '.join(METHODS)}.")
    ForecastOptions(members=members, seed=seed)  # validates them
    if name == "persistence":
        from geodino.ocean.baselines.persistence import InterpolatedPersistence

        return InterpolatedPersistence()
    if name == "oi":
        from geodino.ocean.baselines.optimal_interpolation import OptimalInterpolation

        return OptimalInterpolation()

    from geodino.nn.device import select_device
    from geodino.ocean.inference.model_forecaster import ModelForecaster
    from geodino.ocean.model.model import DEFAULT_WEIGHTS_PATH

    paths = {"geodino": Path(model or DEFAULT_WEIGHTS_PATH), "unet": ASSETS / "paired.safetensors"}
    path = paths.get(name, ASSETS / f"{name}.safetensors").expanduser().resolve()
    target = select_device(device)
    modified_ns = path.stat().st_mtime_ns if path.exists() else 0
    return ModelForecaster(_load_model(name, path, modified_ns, target), members, seed)


@lru_cache(maxsize=8)
def _load_model(name: str, path: Path, modified_ns: int, device: "torch.device") -> "OceanModel":
    """`modified_ns` is part of the cache's key, so that retrained weights are read again."""
    from geodino.ocean.model.model import extract_unet, load_model

    model = extract_unet(load_model(path)) if name == "unet" else load_model(path)
    model.dynamics.to(device)
    return model.eval().requires_grad_(False)
