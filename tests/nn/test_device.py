import pytest
import torch

from geodino import GeoDinoError
from geodino.nn.device import select_device
from geodino.nn.stencils import Stencils


def test_auto_skips_a_card_that_runs_no_kernel(monkeypatch):
    def make_ones(size, device):
        return torch.empty(size, device="meta")  # allocates, but cannot compute

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", make_ones)
    assert select_device("auto") == torch.device("cpu")
    with pytest.raises(GeoDinoError, match="'cuda' is not available"):
        select_device("cuda")


def test_stencils_move_no_float64_to_the_device():
    stencils = Stencils([(0, 1), (2, 0)]).to("meta")
    tensors = [*stencils.parameters(), *stencils.buffers(), stencils.compute_kernels()]
    assert {(tensor.device.type, tensor.dtype) for tensor in tensors} == {("meta", torch.float32)}
