"""The Fourier neural operator of the optional package neuraloperator."""

from torch import nn

from geodino.errors import GeoDinoError


def build_fno(
    in_channels: int,
    out_channels: int,
    modes: tuple[int, int],
    width: int,
    layer_count: int,
    domain_padding: list[float] | None = None,
) -> nn.Module:
    """Build an FNO with no positional embedding, whose state dict holds only tensors.

    Args:
        in_channels: Channels of the input, (batch, channel, y, x).
        out_channels: Channels of the output, on the same grid.
        modes: Fourier modes retained along y and x.
        width: Hidden channels.
        layer_count: Fourier layers.
        domain_padding: Zero padding along y and x, as fractions of a non-periodic domain.

    Returns:
        The network, with the tensor keys of `neuralop.models.FNO`.
    """
    try:
        from neuralop.models import FNO
    except ImportError as error:
        raise GeoDinoError(
            "FNO needs neuraloperator; install it with `pip install neuraloperator`."
        ) from error

    class SerialisableFNO(FNO):
        state_dict = nn.Module.state_dict  # the library's override adds objects that need pickle

    return SerialisableFNO(
        modes,
        in_channels,
        out_channels,
        hidden_channels=width,
        n_layers=layer_count,
        positional_embedding=None,
        domain_padding=domain_padding,
    )
