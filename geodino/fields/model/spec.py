"""The description of the data from which a field network is built."""

from dataclasses import dataclass

GRID_MULTIPLE = 16  # of every grid that a network receives, so that it can be halved four times
POSITION_CHANNEL_COUNT = 4
POSITION_TOLERANCE = 1e-3  # of the domain's extent, within which two grids are the same


@dataclass(frozen=True)
class FieldSpec:
    """The sizes of a model's input and output. The field names are stored in weights files.

    Attributes:
        shape: The cells of the training grid along y and x.
        channels: The variables of each frame.
        history: The frames of the input.
        horizon: The frames that one call of the network predicts.
        periodic: Whether both axes wrap around.
    """

    shape: tuple[int, int]
    channels: int = 1
    history: int = 1
    horizon: int = 1
    periodic: bool = True

    @property
    def in_channels(self) -> int:
        """The input channels of an image-to-image network: the frames, then the positions."""
        return self.history * self.channels + POSITION_CHANNEL_COUNT

    @property
    def out_channels(self) -> int:
        return self.horizon * self.channels

    @property
    def is_periodic_scalar(self) -> bool:
        """Whether it is one periodic field, such as vorticity, which may determine the velocity."""
        return self.periodic and self.channels == 1

    def get_patch_size(self, token_count: int) -> int:
        """Return the side, in cells, of the smallest patches that number at most `token_count`."""
        cell_count = self.shape[0] * self.shape[1]
        sizes = (size for size in (2, 4, 8) if cell_count <= token_count * size**2)
        return next(sizes, GRID_MULTIPLE)
