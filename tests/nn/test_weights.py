import hashlib
import json

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from geodino import GeoDinoError
from geodino.nn.weights import (
    WeightsSchema,
    hash_weights,
    load_weights,
    read_weights_header,
    save_weights,
)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.prior = nn.Linear(1, 1, bias=False)


class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.encoder, self.head = Encoder(), nn.Linear(width, 1, bias=False)
        self.user_network = nn.ModuleDict({"head": nn.Linear(1, 1, bias=False)})


SCHEMA = WeightsSchema("ocean", {Model: {"encoder": "", "head": "core.last"}}, {"width": "core"})
VERSION_1_TENSORS = {
    "core.last.weight": torch.tensor([[1.0, 2.0]]),
    "prior.weight": torch.tensor([[3.0]]),
    "user_network.head.weight": torch.tensor([[4.0]]),
}


def load_model(path, schema=SCHEMA):
    return load_weights(path, lambda header: Model(header["width"]), schema)


def write_version_1(path, header):
    save_file(VERSION_1_TENSORS, path, {"geodino": json.dumps({"version": 1} | header)})
    return path


def test_version_1_is_migrated_and_keeps_its_hash(tmp_path):
    model = load_model(write_version_1(tmp_path / "old", {"core": 2}))
    assert model.head.weight.tolist() == [[1, 2]]
    assert model.encoder.prior.weight.item() == 3
    assert model.user_network["head"].weight.item() == 4

    expected = hashlib.sha256(torch.arange(1.0, 5.0).numpy().tobytes()).hexdigest()[:12]
    save_weights(model, {"width": 2}, tmp_path / "new", SCHEMA)
    header = read_weights_header(tmp_path / "new")
    assert (header["version"], header["kind"], header["width"]) == (2, "ocean", 2)
    assert hash_weights(load_model(tmp_path / "new"), SCHEMA) == expected != hash_weights(model)


def test_weights_of_another_kind_are_refused(tmp_path):
    with pytest.raises(GeoDinoError, match="forecasts fields, not ocean currents"):
        load_model(write_version_1(tmp_path / "old", {"network": "fno"}))
    save_weights(Model(2), {"width": 2}, tmp_path / "new", SCHEMA)
    with pytest.raises(GeoDinoError, match="forecasts ocean currents"):
        load_model(tmp_path / "new", WeightsSchema("fields"))
