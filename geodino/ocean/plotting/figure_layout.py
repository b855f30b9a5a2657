"""The page around the maps: a headline, a grid of panels, colour bars, the source and credit."""

import textwrap
from collections.abc import Mapping
from datetime import date
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from geodino.geo.regions import REGIONS
from geodino.ocean.plotting import isobaths
from geodino.ocean.plotting.panel import NARROW_INCHES, Basemap, Panel
from geodino.ocean.plotting.style import MapStyle
from geodino.runtime.figures import TEXT_COLOUR, NotebookFigure

# Inches. The layout is computed here, because matplotlib's layout engines draw a figure twice.
WIDTH, HEADER, FOOTER = 13.0, 0.95, 1.35
LEFT, RIGHT, ABOVE, BELOW = 0.65, 0.3, 0.35, 0.15
MAX_GRID_HEIGHT, MIN_COLUMN_WIDTH, TITLE_LINE = 7.5, 4.3, 0.2
BAR_WIDTH, BAR_HEIGHT, BAR_GAP, BAR_BOTTOM = 3.6, 0.14, 0.6, 0.95
KEY_FROM_RIGHT, KEY_BOX = 1.5, (1.5, 0.36)
BAR_TICK_COUNT = 6
CHARACTERS_PER_INCH = 15  # of the footer
WARNING_COLOUR = "#b3261e"


class FigureLayout:
    """`rows` by `columns` maps, which fill the page's width unless they would grow too tall.

    `extra_inches` are left free between the headline and the maps.
    """

    def __init__(self, basemap: Basemap, rows: int, columns: int, extra_inches: float = 0) -> None:
        width = min(WIDTH / columns - LEFT - RIGHT, MAX_GRID_HEIGHT / rows * basemap.aspect)
        height = width / basemap.aspect
        column_width = min(WIDTH / columns, max(width + LEFT + RIGHT, MIN_COLUMN_WIDTH))
        row_height = height + ABOVE + BELOW + TITLE_LINE * (width < NARROW_INCHES)
        self.size = np.array([WIDTH, HEADER + extra_inches + rows * row_height + FOOTER])
        self.figure = NotebookFigure(*self.size)
        left = (WIDTH - (columns - 1) * column_width - width + LEFT - RIGHT) / 2
        self.panels = [
            Panel(
                self._add_axes(
                    (
                        left + column * column_width,
                        FOOTER + row * row_height + BELOW,
                        width,
                        height,
                    ),
                    basemap.projection,
                ),
                basemap,
                has_labels=(row == 0, column == 0),  # text is the slowest thing to draw
            )
            for row in reversed(range(rows))
            for column in range(columns)
        ]

    def add_colour_bars(self, bars: Mapping[str, ScalarMappable]) -> None:
        """Draw a row of colour bars under the maps, each with its label."""
        left = (WIDTH - len(bars) * (BAR_WIDTH + BAR_GAP) + BAR_GAP) / 2
        for index, (label, scale) in enumerate(bars.items()):
            offset = index * (BAR_WIDTH + BAR_GAP)
            axes = self._add_axes((left + offset, BAR_BOTTOM, BAR_WIDTH, BAR_HEIGHT))
            axes.tick_params(labelsize=9)
            self.figure.colorbar(
                scale,
                axes,
                orientation="horizontal",
                extend=_choose_extend(label, scale),
                ticks=MaxNLocator(BAR_TICK_COUNT, steps=[1, 2, 2.5, 5]),
                label=label,
            )

    def add_arrow_key(self, style: MapStyle) -> None:
        """Draw the key of the arrows at the bottom right, if any panel has arrows."""
        for panel in [panel for panel in self.panels if panel.arrows][-1:]:
            inches = WIDTH - KEY_FROM_RIGHT, BAR_BOTTOM + BAR_HEIGHT / 2
            to_axes = self.figure.dpi_scale_trans - panel.axes.transAxes
            panel.draw_arrow_key(style, *to_axes.transform(inches))

    def add_caption(
        self, headline: str, detail: str, attrs: Mapping[str, Any], style: MapStyle
    ) -> None:
        """As the function `add_caption`, with the credit of any isobaths."""
        credits = [attrs.get("credit"), isobaths.CREDIT if style.depths else ""]
        credit = ".  ".join(filter(None, credits))
        add_caption(self.figure, headline, detail, {**attrs, "credit": credit})

    def _add_axes(self, inches: tuple[float, ...], projection: Any = None) -> Axes:
        """`inches` is (left, bottom, width, height)."""
        return self.figure.add_axes(tuple(inches / np.tile(self.size, 2)), projection=projection)


class AxesLayout:
    """One map on the caller's axes, with the methods of `FigureLayout` and no caption."""

    def __init__(self, basemap: Basemap, axes: Axes) -> None:
        self.figure = cast(Figure, axes.get_figure(root=True))
        self.panels = [Panel(axes, basemap)]

    def add_colour_bars(self, bars: Mapping[str, ScalarMappable]) -> None:
        axes = self.panels[0].axes
        for index, (label, scale) in enumerate(bars.items()):
            bar_axes = axes.inset_axes((1.03 + 0.2 * index, 0, 0.03, 1))
            axes.figure.colorbar(scale, bar_axes, extend=_choose_extend(label, scale), label=label)

    def add_arrow_key(self, style: MapStyle) -> None:
        """Draw the key in a box inside the map, where it cannot meet neighbouring axes."""
        [panel] = self.panels
        if panel.arrows:
            width, height = np.array(KEY_BOX) / panel.inches
            box = Rectangle((1 - width, 0), width, height, color="white", alpha=0.85, zorder=3)
            panel.axes.add_artist(box).set_transform(panel.axes.transAxes)
            panel.draw_arrow_key(style, 1 - 0.74 * width, 0.72 * height)

    def add_caption(
        self, headline: str, detail: str, attrs: Mapping[str, Any], style: MapStyle
    ) -> None:
        """The figure belongs to the caller, so nothing is written on it."""


Layout = FigureLayout | AxesLayout


def add_caption(figure: Figure, headline: str, detail: str, attrs: Mapping[str, Any]) -> None:
    """Write a figure's headline, and the source and credit in a Dataset's `attrs`."""
    width, height = figure.get_size_inches()

    def write_text(text: str, inches_up: float, **style: Any) -> None:
        figure.text(LEFT / width, inches_up / height, text, parse_math=False, **style)

    write_text(headline, height - 0.45, fontsize=17, fontweight="bold", color=TEXT_COLOUR)
    colour = WARNING_COLOUR if attrs.get("sample") else TEXT_COLOUR
    write_text(detail, height - 0.75, fontsize=11.5, color=colour)
    source = f"Source: {attrs['source']}" if attrs.get("source") else ""
    footer = ".  ".join(filter(None, [source, attrs.get("credit")]))
    footer = textwrap.fill(footer, int(width * CHARACTERS_PER_INCH), max_lines=3)
    write_text(footer, 0.08, fontsize=8, color="#555555")


def format_date(day: date, pattern: str = "%b") -> str:
    """Return the day of the month with no leading zero, then `pattern`. Windows has no `%-d`."""
    return f"{day.day} {day:{pattern}}"


def format_region_suffix(attrs: Mapping[str, Any]) -> str:
    """Return the end of a headline, such as ": Gulf of Mexico"; "" for a plain box."""
    region = attrs.get("region")
    if region not in REGIONS:
        return ""
    return ": " + region.replace("-", " ").title().replace(" Of ", " of ")


def _choose_extend(label: str, scale: ScalarMappable) -> str:
    if label.startswith("Probability") and scale.norm.vmax == 1:
        return "neither"
    return "both" if scale.norm.vmin else "max"
