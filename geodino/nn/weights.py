"""Weights as one safetensors file, with a JSON header that names its kind and version."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from geodino.errors import GeoDinoError
from geodino.runtime.atomic_write import write_atomically
from geodino.runtime.formats import FIELD_WEIGHTS, OCEAN_WEIGHTS, identify_format
from geodino.runtime.hashing import DIGEST_LENGTH

_FORMATS = {"ocean": OCEAN_WEIGHTS, "fields": FIELD_WEIGHTS}
_REMEDY = "give a .safetensors file that `geodino train` wrote"
_KIND_MISMATCH = {
    "ocean": "forecasts ocean currents, not fields; train a model with a [fields] table",
    "fields": "forecasts fields, not ocean currents; apply it to an FDS case or a simulation",
}


@dataclass(frozen=True)
class WeightsSchema:
    """One product's kind of weights file, and the names that it had in version 1.

    Attributes:
        kind: The product, whose format name is stored in the header.
        attributes: For each module class, its renamed attributes as {current: version 1}. A
            version-1 name is dotted where a level was removed, and "" where one was added.
        header: The renamed header entries, as {current: version 1}.
    """

    kind: Literal["ocean", "fields"]
    attributes: Mapping[type[nn.Module], Mapping[str, str]] = field(default_factory=dict)
    header: Mapping[str, str] = field(default_factory=dict)

    def get_version_1_key(self, module: nn.Module, key: str) -> str:
        """Translate `key` of the state dict of `module` to its spelling in version 1."""
        parts = []
        for name in key.split("."):
            renames = [names for cls, names in self.attributes.items() if isinstance(module, cls)]
            parts.append(next((names[name] for names in renames if name in names), name))
            module = getattr(module, name)
        return ".".join(filter(None, parts))


def hash_weights(module: nn.Module, schema: WeightsSchema | None = None) -> str:
    """Hash the tensors of a module.

    Args:
        module: A model, or any submodule of one.
        schema: Orders the tensors by their version-1 keys, so that no rename changes the hash.

    Returns:
        Twelve hexadecimal digits.
    """
    tensors, digest = module.state_dict(), hashlib.sha256()
    for key in sorted(tensors, key=lambda k: schema.get_version_1_key(module, k) if schema else k):
        digest.update(tensors[key].detach().cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()[:DIGEST_LENGTH]


def save_weights(
    model: nn.Module, header: dict[str, Any], path: Path, schema: WeightsSchema
) -> None:
    """Write a model atomically.

    Args:
        model: The module whose state dict is stored.
        header: JSON values from which `load_weights` can build the module again.
        path: The .safetensors file.
        schema: The product's schema.
    """
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    metadata = {"geodino": json.dumps(_FORMATS[schema.kind].attributes | header)}
    with write_atomically(path, follow_symlinks=True) as staged:
        staged.write_bytes(save(tensors, metadata))  # save_file creates an owner-only file


def read_weights_header(path: str | Path) -> dict[str, Any]:
    """Read the header of a weights file, without its tensors.

    Args:
        path: A .safetensors file of any version.

    Returns:
        The stored entries, with `version` and `kind` ("ocean" or "fields").
    """
    try:
        with safe_open(Path(path).expanduser(), "numpy") as file:
            header = json.loads((file.metadata() or {})["geodino"])
        (kind,) = (kind for kind, each in _FORMATS.items() if each == identify_format(header))
    except (OSError, SafetensorError) as error:
        raise GeoDinoError(f"Cannot read the model {path} ({error}); {_REMEDY}.") from error
    except (KeyError, TypeError, ValueError) as error:
        raise GeoDinoError(f"{path} is not a Geo-DINO model; {_REMEDY}.") from error
    return header | {"kind": kind, "version": _FORMATS[kind].check_version(header, path)}


def load_weights[Model: nn.Module](
    path: str | Path, build_model: Callable[[dict[str, Any]], Model], schema: WeightsSchema
) -> Model:
    """Load a weights file, and migrate it if it is of version 1.

    Args:
        path: The .safetensors file.
        build_model: Builds the untrained module from the header, whose entries have their
            current names. `header["version"]` is the version of the file.
        schema: The product's schema. A file of another kind is refused.

    Returns:
        The module with the weights of the file, on the CPU.
    """
    header = read_weights_header(path)
    try:
        if header["kind"] != schema.kind:
            raise GeoDinoError(f"{path} {_KIND_MISMATCH[header['kind']]}.")
        is_version_1 = header["version"] == 1
        entries = {old: new for new, old in schema.header.items() if is_version_1}
        model = build_model({entries.get(name, name): value for name, value in header.items()})
        keys = {schema.get_version_1_key(model, k): k for k in model.state_dict() if is_version_1}
        with safe_open(Path(path).expanduser(), "pt") as file:
            model.load_state_dict({keys.get(k, k): file.get_tensor(k) for k in file.keys()})  # noqa: SIM118
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise GeoDinoError(f"{path} is not a Geo-DINO model; {_REMEDY}.") from error
    return model
