"""The hyperparameters of each field model, from presets.toml or a user's file like it."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AliasChoices, BaseModel, Field, RootModel, StringConstraints

from geodino.fields.model.registry import import_network_class
from geodino.fields.model.spec import FieldSpec
from geodino.runtime.config import load_config

Label = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class Hyperparameters(BaseModel):
    options: dict[str, Any] = {}
    learning_rate: float = Field(default=3e-3, gt=0, allow_inf_nan=False)
    batch: int = Field(default=4, gt=0)
    unroll: int = Field(default=1, gt=0)  # the steps of a training rollout, by the end of training

    def merge_overrides(self, other: "Hyperparameters") -> Self:
        explicit = other.model_dump(include=set(Hyperparameters.model_fields), exclude_unset=True)
        return self.model_copy(update=explicit | {"options": self.options | other.options})


class Preset(Hyperparameters):
    network: str | None = None  # another preset to start from, or an import path
    paper: Hyperparameters = Hyperparameters()  # overrides at the paper's size
    # Overrides for all data but one periodic field.
    non_periodic: Hyperparameters = Field(
        default=Hyperparameters(), validation_alias=AliasChoices("non_periodic", "walled")
    )


PresetFile = RootModel[dict[Label, Preset]]
BUILT_IN = load_config(Path(__file__).with_name("presets.toml"), PresetFile).root


def load_presets(names: list[str]) -> dict[str, Preset]:
    """Return presets by label, for `names` of networks, import paths and TOML files."""
    presets: dict[str, Preset] = {}
    for name in names:
        presets |= (
            load_config(name, PresetFile).root if name.endswith(".toml") else {name: Preset()}
        )
    for label, preset in presets.items():
        preset.network = preset.network or label
        if preset.network not in BUILT_IN:
            import_network_class(preset.network)
    return presets


def resolve_hyperparameters(preset: Preset, spec: FieldSpec, size: str) -> Hyperparameters:
    """Apply a preset on top of the built-in one of its network.

    Args:
        preset: The user's overrides.
        spec: The data's sizes, which select the `non_periodic` overrides.
        size: "cpu", or "paper" for the `paper` overrides.

    Returns:
        The merged hyperparameters.
    """
    hyperparameters = Hyperparameters()
    for layer in (BUILT_IN.get(preset.network or "", Preset()), preset):
        hyperparameters = hyperparameters.merge_overrides(layer)
        if not spec.is_periodic_scalar:
            hyperparameters = hyperparameters.merge_overrides(layer.non_periodic)
        if size == "paper":
            hyperparameters = hyperparameters.merge_overrides(layer.paper)
    return hyperparameters
