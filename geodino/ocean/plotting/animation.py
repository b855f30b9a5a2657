"""A forecast as an animated GIF, one frame a day."""

import io
from collections.abc import Iterator
from pathlib import Path

import xarray as xr
from PIL import Image

from geodino.errors import GeoDinoError
from geodino.geo.regions import get_grid_box
from geodino.ocean.evaluation.compatibility import list_leads
from geodino.ocean.plotting.figure_layout import FigureLayout
from geodino.ocean.plotting.maps import (
    MapPainter,
    add_forecast_annotations,
    format_lead_title,
    select_single_forecast,
)
from geodino.ocean.plotting.panel import Basemap
from geodino.ocean.plotting.style import MapStyle
from geodino.runtime.formats import FIGURE
from geodino.runtime.outputs import write_output
from geodino.runtime.progress import track_progress

FRAME_MILLISECONDS = 500
FRAME_DPI = 90


def write_animation(
    forecast: xr.Dataset, path: str | Path, style: MapStyle | None = None, overwrite: bool = False
) -> None:
    """Write the frames of `render_frames` as a looping GIF, under the output rule."""
    if Path(path).suffix.lower() != ".gif":
        raise GeoDinoError(f"Cannot animate to {path}; end its name in .gif.")
    first, *later = render_frames(forecast, style)
    with write_output(path, FIGURE, overwrite=overwrite) as staged:
        first.save(
            staged,
            save_all=True,
            append_images=later,
            duration=FRAME_MILLISECONDS,
            loop=0,
            comment=FIGURE.marker,
        )


def render_frames(forecast: xr.Dataset, style: MapStyle | None = None) -> Iterator[Image.Image]:
    """Yield an RGB image of each lead, all on the scales of the first and the last lead."""
    forecast, style = select_single_forecast(forecast), style or MapStyle()
    layout = FigureLayout(Basemap(get_grid_box(forecast)), 1, 1)
    painter = MapPainter.fit(forecast.isel(time=[0, -1]), style)
    layout.add_colour_bars({style.label: painter.scale})
    add_forecast_annotations(layout, forecast, style)
    for index, lead in enumerate(track_progress(list_leads(forecast), "Drawing")):
        layout.panels[0].clear_data()
        painter.draw_day(layout.panels[0], forecast.isel(time=index), format_lead_title(lead))
        layout.add_arrow_key(style)
        frame = io.BytesIO()
        layout.figure.savefig(frame, format="tiff", dpi=FRAME_DPI)
        yield Image.open(frame).convert("RGB")
