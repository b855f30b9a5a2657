"""What the commands `site`, `route`, `drift`, `eddies` and `export` share."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

import pandas as pd
from typer import Argument, Option, echo

from geodino.runtime.formats import FIGURE, Format

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ForecastFile = Annotated[Path, Argument(metavar="FORECAST", help="A file from `geodino forecast`.")]
Position = Annotated[
    tuple[float, float], Option("--at", metavar="LAT LON", help="In degrees north and east.")
]

FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg")


def check_outputs(
    outputs: Sequence[Path],
    file_format: Format,
    suffixes: Collection[str],
    inputs: Sequence[Path],
    overwrite: bool,
) -> None:
    """Refuse an output that is neither a figure nor one of `suffixes`, or may not be replaced."""
    from geodino.ocean.products.writers import check_suffix
    from geodino.runtime.outputs import check_output

    for path in outputs:
        is_figure = check_suffix(path, [*suffixes, *FIGURE_SUFFIXES]) in FIGURE_SUFFIXES
        check_output(path, FIGURE if is_figure else file_format, inputs=inputs, overwrite=overwrite)


def write_outputs(
    outputs: Sequence[Path],
    write_data: Callable[[Path], None],
    draw_figure: Callable[[ModuleType], "Figure"],
    overwrite: bool,
) -> None:
    """Write each output. `draw_figure` is given `products.figures`, which is slow to import."""
    for path in outputs:
        if path.suffix.lower() in FIGURE_SUFFIXES:
            from geodino.ocean.products import figures
            from geodino.runtime.figures import save_figure

            save_figure(draw_figure(figures), path, overwrite)
        else:
            write_data(path)
        echo(f"Wrote {path}")


def print_heading(text: str, attrs: Mapping[Any, Any]) -> None:
    """Print a result's first line, and say if the forecast is of the bundled sample."""
    echo(text)
    if attrs.get("sample"):
        echo("From the bundled sample, not today's ocean.")


def print_table(columns: Mapping[str, Iterable[str]]) -> None:
    """Print columns of text under their headings."""
    table = pd.DataFrame({heading: list(cells) for heading, cells in columns.items()})
    echo(table.to_string(index=False))


def format_cells(template: str, *columns: Iterable[Any]) -> list[str]:
    """Format a cell from each row of the columns. A row with NaN gives a dash."""
    rows = zip(*columns, strict=True)
    return ["-" if any(map(pd.isna, row)) else template.format(*row) for row in rows]
