import json

import pytest
import torch
from safetensors.torch import save_file

from geodino import GeoDinoError
from geodino.nn.weights import hash_weights
from geodino.ocean.model.model import (
    DEFAULT_WEIGHTS_PATH,
    OceanModel,
    load_model,
    save_model,
)
from geodino.ocean.model.state import InitialState
from geodino.runtime.paths import ASSETS


def test_save_and_load_keep_weights_and_options(tmp_path):
    model = OceanModel("dino", {"width": 8, "attention": False})
    save_model(model, tmp_path / "model.safetensors")
    loaded = load_model(tmp_path / "model.safetensors")
    assert hash_weights(loaded) == hash_weights(model)
    assert (loaded.options["width"], loaded.options["attention"]) == (8, False)


def test_bundled_models_are_small_and_share_one_encoder():
    paths = list(ASSETS.glob("*.safetensors"))
    assert len(paths) == 5
    assert len({hash_weights(load_model(path).encoder) for path in paths}) == 1
    assert sum(path.stat().st_size for path in paths) < 15e6


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "Cannot read the model"),
        (
            lambda path: path.write_bytes(DEFAULT_WEIGHTS_PATH.read_bytes()[:-100]),
            "Cannot read the model",
        ),
        (lambda path: torch.save({}, path), "Cannot read the model"),
        (lambda path: save_file({"weight": torch.ones(1)}, path), "not a Geo-DINO model"),
        (
            lambda path: save_file({}, path, {"geodino": json.dumps({"version": 99, "core": ""})}),
            "newer",
        ),
    ],
    ids=["missing", "truncated", "pickle", "foreign", "later"],
)
def test_load_model_rejects_invalid_file(tmp_path, write, message):
    write(tmp_path / "model.safetensors")
    with pytest.raises(GeoDinoError, match=message):
        load_model(tmp_path / "model.safetensors")


@pytest.mark.parametrize("name", ["ocean", "paired", "extrapolation", "qg"])
def test_dynamics_stay_on_their_device(name):
    """The meta device refuses the CPU's tensors as CUDA does."""
    dynamics = load_model(ASSETS / f"{name}.safetensors").dynamics.to("meta")
    channels = {"height": 8, "map_coverage": 8, "point_coverage": 2, "map_detail": 2}
    channels |= {"product": 3, "sea": 1}
    fields = {field: torch.ones(2, count, 80, 72) for field, count in channels.items()}
    state = InitialState(
        **fields, latitude=torch.ones(2, 1, 80, 1), tendency_mask=torch.ones(2, 7, 1, 1)
    )
    assert dynamics(state.to("meta"), 2).change.shape == (2, 3, 80, 72)
