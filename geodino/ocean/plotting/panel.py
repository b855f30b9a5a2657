"""One map: land, ticks, a coloured field, arrows, contours and points."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import cartopy.crs as ccrs
import numpy as np
import shapely
import xarray as xr
from cartopy.mpl.geoaxes import GeoAxes
from cartopy.mpl.path import shapely_to_path
from cartopy.mpl.ticker import LatitudeFormatter, LongitudeFormatter
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.patches import PathPatch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from geodino.errors import GeoDinoError
from geodino.geo.coastline import clip_land
from geodino.geo.regions import Box, get_grid_box, wrap_longitude
from geodino.ocean.plotting.arrows import ArrowField
from geodino.ocean.plotting.isobaths import clip_isobaths
from geodino.ocean.plotting.style import MapStyle, Marker
from geodino.runtime.figures import TEXT_COLOUR

NO_DATA_COLOUR, LAND_COLOUR = "#ffffff", "#d8d0c0"
ISOBATH_COLOUR, MARKER_COLOUR = "#8a4b14", "#e4002b"
ISOBATH_LINE_STYLES = ("solid", "dashed", "dotted", "dashdot")
LAND_ZORDER, MARKER_ZORDER = 2.2, 4
NARROW_INCHES = 3.3  # below this width a title takes two lines
MAX_PIXELS = 1500
MAX_POINTS = 100_000
POINT_AREA_TOTAL, POINT_AREA_LIMITS = 20_000, (3, 30)  # in points squared


class Basemap:
    """A box and its land. Longitudes are drawn relative to its centre, so no box has a seam."""

    def __init__(self, box: Box) -> None:
        self.box = box
        self.central_longitude = (box.west + box.east) / 2
        self.projection = ccrs.PlateCarree(central_longitude=self.central_longitude)
        # The length of a degree of latitude over one of longitude, at the central latitude.
        self.axis_ratio = 1 / math.cos(math.radians((box.south + box.north) / 2))
        self.aspect = (box.east - box.west) / (box.north - box.south) / self.axis_ratio
        self.land = shapely.orient_polygons(clip_land(box))


class Panel:
    """A basemap on `axes`: plain axes in degrees, or cartopy axes in any projection.

    `has_labels` says whether the longitude and the latitude axis have ticks.
    """

    def __init__(
        self, axes: Axes, basemap: Basemap, has_labels: tuple[bool, bool] = (True, True)
    ) -> None:
        self.axes, self.basemap = axes, basemap
        box, is_geographic = basemap.box, isinstance(axes, GeoAxes)
        self._offset = basemap.central_longitude if is_geographic else 0
        self._is_reprojected = getattr(axes, "projection", basemap.projection) != basemap.projection
        self._transform = basemap.projection if self._is_reprojected else axes.transData
        self._background: tuple[xr.DataArray, ScalarMappable] | None = None
        self._data_artists: list[Artist] = []
        self.arrows: ArrowField | None = None
        extent = box.west - self._offset, box.east - self._offset, box.south, box.north
        if self._is_reprojected:
            axes.set_extent(extent, basemap.projection)  # type: ignore[attr-defined]
        else:
            axes.set(xlim=extent[:2], ylim=extent[2:], aspect=basemap.axis_ratio)
        self.inches = np.array(axes.get_window_extent().size) / axes.figure.dpi
        if not self._is_reprojected:
            self._draw_ticks(*has_labels)
        axes.set_facecolor(NO_DATA_COLOUR)
        land = shapely_to_path(shapely.transform(basemap.land, lambda xy: xy - (self._offset, 0)))
        style = {"fc": LAND_COLOUR, "ec": TEXT_COLOUR, "lw": 0.4, "zorder": LAND_ZORDER}
        axes.add_artist(PathPatch(land, transform=self._transform, **style))

    def set_title(self, name: str, detail: str) -> None:
        """Write `name` in bold at the top left, and `detail` beside or under it."""
        # A fixed `y` spares matplotlib from measuring every tick label to position a title.
        is_narrow = bool(self.inches[0] < NARROW_INCHES)
        self.axes.set_title(detail, loc="center" if is_narrow else "right", y=1, pad=5, fontsize=10)
        name += "\n" * is_narrow
        self.axes.set_title(name, loc="left", y=1, pad=5, fontsize=12, fontweight="bold")

    def draw_field(
        self, field: xr.DataArray, scale: ScalarMappable, *, smooth: bool = True
    ) -> None:
        """Colour a field on (latitude, longitude). Cells that are NaN stay blank."""
        field = field.transpose("latitude", "longitude")
        self._background = field, scale
        field = field.thin(math.ceil(max(field.shape) / MAX_PIXELS))
        latitude, box = field.latitude.values, get_grid_box(field)
        colours: dict[str, Any] = {
            "cmap": scale.cmap,
            "clim": scale.get_clim(),
            "transform": self._transform,
        }
        artist: Artist
        if self._is_reprojected:
            artist = self.axes.pcolormesh(
                field.longitude - self._offset, latitude, field, **colours
            )
        else:
            even = np.linspace(latitude[0], latitude[-1], latitude.size)
            # Cartopy's own imshow would reproject, very slowly, an image that passes the edge.
            artist = Axes.imshow(
                self.axes,
                field.sel(latitude=even, method="nearest").values,
                extent=(box.west - self._offset, box.east - self._offset, box.south, box.north),
                origin="lower",
                aspect=self.basemap.axis_ratio,
                interpolation="bilinear" if smooth else "nearest",
                interpolation_stage="rgba",
                **colours,
            )
        self._data_artists.append(artist)

    def draw_arrows(self, flow: xr.Dataset, top_speed: float) -> None:
        """Draw the direction of `flow`, in m/s. Arrows have their full length at `top_speed`."""
        flow = flow.transpose("latitude", "longitude")
        self.arrows = ArrowField(flow, top_speed, self.inches)
        self._data_artists.append(self.arrows.draw(self.axes, self._project, self._background))

    def draw_arrow_key(self, style: MapStyle, x: float, y: float) -> None:
        """Draw the key of the arrows, if there are any, from (x, y) in fractions of the axes."""
        if self.arrows:
            self._data_artists += self.arrows.draw_key(style, x, y)

    def draw_contours(self, height: xr.DataArray, levels: np.ndarray) -> None:
        """Draw labelled contours of `height`, on (latitude, longitude), at `levels` in metres."""
        if min(height.shape) < 2 or not height.count():
            return
        contours = self.axes.contour(
            height.longitude - self._offset,
            height.latitude,
            height.transpose("latitude", "longitude"),
            levels,
            colors=TEXT_COLOUR,
            linewidths=0.45,
            linestyles="solid",
            transform=self._transform,
            zorder=1.8,
        )
        contours.clabel(levels[::2], fontsize=6, fmt="%g")
        self._data_artists.append(contours)

    def draw_points(self, points: xr.DataArray, scale: ScalarMappable) -> None:
        """Colour observations on `obs`, the latest on top. Dots shrink as their number grows."""
        points = points.sortby("time")[:: math.ceil(points.size / MAX_POINTS)]
        x, y = self._project(points.longitude.values, points.latitude.values)
        self.axes.scatter(
            x,
            y,
            c=points.values,
            s=np.clip(POINT_AREA_TOTAL / points.size, *POINT_AREA_LIMITS),
            cmap=scale.cmap,
            clim=scale.get_clim(),
            linewidths=0,
            rasterized=True,
        )

    def draw_overlays(self, style: MapStyle, has_legend: bool = True) -> None:
        """Draw the isobaths and markers of `style`, which are the same at every lead."""
        handles = self._draw_isobaths(style.depths)
        if handles and has_legend:
            self.axes.legend(handles=handles, loc="upper left", fontsize=8, framealpha=0.85)
        for marker in style.markers:
            self._draw_marker(marker)

    def clear_data(self) -> None:
        """Remove the fields, arrows and contours, and keep the basemap and overlays."""
        while self._data_artists:
            self._data_artists.pop().remove()

    def _draw_isobaths(self, depths: Sequence[int]) -> list[LineCollection]:
        collections = [
            LineCollection(
                [line - (self._offset, 0) for line in clip_isobaths(depth, self.basemap.box)],
                color=ISOBATH_COLOUR,
                linewidth=0.7,
                linestyle=line_style,
                label=f"{depth:g} m",
                transform=self._transform,
                zorder=1.9,
            )
            for depth, line_style in zip(depths, cycle(ISOBATH_LINE_STYLES))
        ]
        for collection in collections:
            self.axes.add_collection(collection, autolim=False)
        return collections

    def _draw_marker(self, marker: Marker) -> None:
        latitude, longitude, *label = marker
        box = self.basemap.box
        wrapped = wrap_longitude(np.array([longitude], float), box.west)
        if not (box.south <= latitude <= box.north and wrapped[0] <= box.east):
            raise GeoDinoError(
                f"The marker at latitude {latitude:g}, longitude {longitude:g} is outside the map "
                f"({box}); give the latitude first."
            )
        [x], [y] = self._project(wrapped, np.array([latitude]))
        self.axes.plot(x, y, "o", color=MARKER_COLOUR, mec="white", ms=7, zorder=MARKER_ZORDER)
        for text in filter(None, label):
            self.axes.annotate(
                str(text),
                (x, y),
                (6, 5),
                textcoords="offset points",
                fontsize=9,
                fontweight="bold",
                parse_math=False,
                path_effects=[withStroke(linewidth=2.5, foreground="white")],
                zorder=MARKER_ZORDER,
            )

    def _project(self, longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
        """Convert degrees to the data coordinates of the axes, as (2, point)."""
        x, y = np.array([longitude - self._offset, latitude], float)
        if not self._is_reprojected:
            return np.array([x, y])
        projection = self.axes.projection  # type: ignore[attr-defined]
        return projection.transform_points(self.basemap.projection, x, y).T[:2]

    def _draw_ticks(self, has_longitudes: bool, has_latitudes: bool) -> None:
        box, (width, height) = self.basemap.box, self.inches
        longitudes = _choose_ticks(box.west, box.east, width) - self._offset
        latitudes = _choose_ticks(box.south, box.north, height * 1.3)  # their labels are shorter
        self.axes.tick_params(labelsize=9, length=3)
        # A cartopy axis is hidden until it has ticks, and then costs no time to draw.
        if has_longitudes:
            self.axes.set_xticks(longitudes)
            self.axes.xaxis.set_major_formatter(LongitudeFormatter())
        if has_latitudes:
            self.axes.set_yticks(latitudes)
            self.axes.yaxis.set_major_formatter(LatitudeFormatter())


def _choose_ticks(low: float, high: float, inches: float) -> np.ndarray:
    steps = [1, 2, 5, 10] if high - low < 90 else [1.5, 3, 6, 10]
    ticks = np.asarray(MaxNLocator(max(round(inches * 1.1), 2), steps=steps).tick_values(low, high))
    return ticks[(ticks >= low) & (ticks <= high)]
