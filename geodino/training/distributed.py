"""Data-parallel training under torchrun."""

import atexit
import os
from collections.abc import Iterable
from datetime import timedelta

import torch
from torch import Tensor, distributed

_TIMEOUT = timedelta(hours=2)  # the other processes wait while process 0 validates


def get_rank() -> int:
    """Return the rank that torchrun gave this process, or 0 without torchrun."""
    return int(os.environ.get("RANK", 0)) if "LOCAL_RANK" in os.environ else 0


def join_process_group(device: torch.device) -> torch.device:
    """Join the other processes of torchrun, if it started this one. Idempotent.

    Args:
        device: The requested device.

    Returns:
        The device of this process: under torchrun, each has its own CUDA card.
    """
    if "LOCAL_RANK" not in os.environ:
        return device
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    if not distributed.is_initialized():
        backend = "nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, timeout=_TIMEOUT)
        atexit.register(distributed.destroy_process_group)
    return device


def average_tensors(tensors: Iterable[Tensor]) -> None:
    """Replace each tensor, in place, by its mean over the processes."""
    if distributed.is_initialized():
        for tensor in tensors:
            total = tensor.contiguous()
            distributed.all_reduce(total)
            tensor.copy_(total / distributed.get_world_size())
