"""Every field network, by its name or its import path."""

import inspect
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import nn

from geodino.errors import GeoDinoError
from geodino.fields.baselines import denoisers, manifold, operators, video, vision
from geodino.fields.model.advective_dino import AdvectiveDINO
from geodino.fields.model.paper_dino import PaperDINO
from geodino.fields.model.spec import FieldSpec
from geodino.fields.model.spectral_dino import SpectralDINO
from geodino.fields.model.stepper import AutoregressiveModel, ResidualStepper
from geodino.nn.multiscale import MultiScaleDINO
from geodino.runtime.hashing import hash_file, hash_json


def build_multiscale_dino(spec: FieldSpec, **options: Any) -> nn.Module:
    return MultiScaleDINO(spec.in_channels, spec.out_channels, periodic=spec.periodic, **options)


# The image-to-image networks, each built as network(spec, **options).
NETWORKS: dict[str, Callable[..., nn.Module]] = {
    "dino-multiscale": build_multiscale_dino,
    "dino-paper": PaperDINO,
    "fno": operators.FNO,
    "cno": operators.CNO,
    "lsm": operators.LSM,
    "nmo": manifold.NMO,
    "pde-refiner": denoisers.PDERefiner,
    "unet": vision.UNet,
    "resnet": vision.ResNet,
    "vit": vision.ViT,
    "dit": denoisers.DiT,
    "convlstm": video.ConvLSTM,
    "simvp": video.SimVP,
    "pastnet": video.PastNet,
}


def build_dynamics(network: str, spec: FieldSpec, options: dict[str, Any]) -> AutoregressiveModel:
    """Build an untrained network.

    Args:
        network: "dino", a key of `NETWORKS`, or the import path `package.module:Class` of a class
            that is built as `Class(in_channels, out_channels, **options)`.
        spec: The data's sizes. Its shape is a multiple of `GRID_MULTIPLE`.
        options: Keyword arguments of the network's constructor.

    Returns:
        The network, as dynamics on normalised frames.
    """
    try:
        if network == "dino":
            return (SpectralDINO if spec.is_periodic_scalar else AdvectiveDINO)(spec, **options)
        if network in NETWORKS:
            return ResidualStepper(spec, NETWORKS[network](spec, **options))
        network_class = import_network_class(network)
        return ResidualStepper(spec, network_class(spec.in_channels, spec.out_channels, **options))
    except (TypeError, ValueError) as error:
        raise GeoDinoError(f"Cannot build {network}: {error}; see docs/benchmarks.md.") from error


def import_network_class(path: str) -> type[nn.Module]:
    """Import the subclass of `torch.nn.Module` at `path`, which is `package.module:Class`."""
    if ":" not in path:
        raise GeoDinoError(
            f"There is no model {path!r}; choose from dino, {', '.join(NETWORKS)}, "
            "or give an import path such as my_models:Net."
        )
    try:
        target = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise GeoDinoError(f"Cannot import {path} ({error}); check it, and PYTHONPATH.") from error
    if not (isinstance(target, type) and issubclass(target, nn.Module)):
        raise GeoDinoError(f"{path} is not a subclass of torch.nn.Module; name one.")
    return target


def hash_network_source(network: str) -> str | None:
    """Hash the code of a user's network, so that an edit invalidates checkpoints and scores.

    Args:
        network: A name or an import path.

    Returns:
        A hash of the class's module and, recursively, of the user's modules that it refers to.
        None for a built-in network.
    """
    if ":" not in network:
        return None
    root = inspect.getmodule(import_network_class(network))
    pending, digests = [root], {}
    while pending:
        module = pending.pop()
        file = Path(getattr(module, "__file__", None) or "")
        if module is None or module.__name__ in digests or not file.is_file():
            continue
        package = module.__name__.partition(".")[0]
        is_library = package in (*sys.stdlib_module_names, "geodino") or (
            not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
        )
        if module is root or not is_library or network.startswith(f"{package}."):
            digests[module.__name__] = hash_file(file)
            pending += map(inspect.getmodule, list(vars(module).values()))
    return hash_json(digests)
