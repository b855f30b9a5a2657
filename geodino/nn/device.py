"""Selection of the torch device."""

import torch

from geodino.errors import GeoDinoError


def select_device(name: str) -> torch.device:
    """Resolve a device name to a device that runs kernels.

    Args:
        name: A torch device such as "cpu", "cuda:1" or "mps"; or "auto", which is CUDA if this
            build of torch can run on the installed card, and otherwise the CPU.

    Returns:
        The device.
    """
    is_automatic = name == "auto"
    if is_automatic:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        probe = torch.ones(1, device=name)
        probe.add(1).item()  # allocation succeeds even on a card that torch has no kernels for
    except (RuntimeError, AssertionError, ImportError) as error:
        if is_automatic:
            return torch.device("cpu")
        raise GeoDinoError(f"The device {name!r} is not available; use auto or cpu.") from error
    return probe.device
