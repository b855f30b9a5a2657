"""Writing and displaying matplotlib figures."""

import io
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from geodino.errors import GeoDinoError
from geodino.runtime.formats import FIGURE
from geodino.runtime.outputs import write_output

FORMATS = (".png", ".pdf", ".svg", ".jpg")
FILE_DPI, NOTEBOOK_DPI = 110, 90
PNG_COMPRESSION = 1  # zlib's default level takes several times as long
TEXT_COLOUR = "#22262b"
# Okabe and Ito's colours, which stay distinct for colour-blind readers.
SERIES_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#999999")
REFERENCE_LINE_STYLE: dict[str, Any] = {"color": TEXT_COLOUR, "linestyle": ":", "linewidth": 1.5}


def save_figure(figure: Figure, path: str | Path, overwrite: bool = False) -> None:
    """Write a figure under the output rule, in the format that the suffix of `path` names."""
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise GeoDinoError(f"Cannot draw to {path}; end its name in one of {', '.join(FORMATS)}.")
    with write_output(path, FIGURE, overwrite=overwrite) as staged:
        if suffix == ".jpg":
            figure.savefig(staged, pil_kwargs={"comment": FIGURE.marker})
        else:
            options: dict[str, Any] = (
                {"pil_kwargs": {"compress_level": PNG_COMPRESSION}} if suffix == ".png" else {}
            )
            figure.savefig(staged, metadata={"Creator": FIGURE.marker}, **options)


class NotebookFigure(Figure):
    """A figure that a notebook shows, whether or not pyplot has been used."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), dpi=FILE_DPI)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=NOTEBOOK_DPI)
        return image.getvalue()
