import socket

import cartopy.crs as ccrs
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver, QuiverKey
from PIL import Image
from scipy.stats import rice

from geodino.cli import main
from geodino.errors import GeoDinoError
from geodino.geo.earth import EARTH_RADIUS
from geodino.geo.regions import Box
from geodino.geo.sampling import sparsify_observations
from geodino.ingest import normalise, open_sample, select
from geodino.ocean.inference.cf import add_cf_metadata
from geodino.ocean.inference.io import write_forecast
from geodino.ocean.plotting.colours import SPEED_COLORMAP
from geodino.ocean.plotting.dispatch import plot_dataset
from geodino.ocean.plotting.isobaths import clip_isobaths
from geodino.ocean.plotting.maps import plot_forecast
from geodino.ocean.plotting.panel import LAND_COLOUR
from geodino.ocean.plotting.style import MapStyle
from geodino.runtime.figures import save_figure

START = pd.Timestamp("2019-02-23")
BOX = Box(150, 155, 30, 35)
KNOT = 1852 / 3600


def make_uniform_flow(box=BOX, east=1.0, north=1.0, days=4, cells=24, **attrs):
    coords = {
        "time": pd.date_range(START, periods=days + 1),
        "latitude": np.linspace(box.south, box.north, cells),
        "longitude": np.linspace(box.west, box.east, cells),
    }
    ones = xr.DataArray(np.ones((days + 1, cells, cells)), coords)
    maps = xr.Dataset({"ugos": east * ones, "vgos": north * ones})
    return add_cf_metadata(maps, START, xr.Dataset(attrs=attrs))


def list_titles(figure):
    return [axes.get_title("left").strip() for axes in figure.axes if axes.get_title("left")]


def join_text(figure):
    details = [axes.get_title(side) for axes in figure.axes for side in ("center", "right")]
    labels = [axes.get_xlabel() for axes in figure.axes]
    return " ".join([text.get_text() for text in figure.texts] + details + labels)


def find_artists(axes, kind):
    return [artist for artist in axes.get_children() if isinstance(artist, kind)]


@pytest.mark.parametrize("projection", ["default", None, ccrs.NorthPolarStereo()], ids=type)
def test_arrows_follow_parcel_at_every_latitude(projection):
    ax = None if projection == "default" else Figure().add_subplot(projection=projection)
    axes = plot_forecast(make_uniform_flow(Box(0, 60, 20, 80)), day=0, ax=ax).axes[0]
    axes.apply_aspect()
    [arrows] = find_artists(axes, Quiver)
    position, geographic = np.stack([arrows.X, arrows.Y], axis=1), ccrs.PlateCarree()
    native = getattr(axes, "projection", geographic)
    longitude, latitude, _ = geographic.transform_points(native, *position.T).T
    step = longitude + 1e-3 / np.cos(np.radians(latitude)), latitude + 1e-3
    displaced = native.transform_points(geographic, *step)[:, :2]
    on_page = axes.transData.transform(displaced) - axes.transData.transform(position)
    assert latitude.min() < 25 < 75 < latitude.max()
    np.testing.assert_allclose(
        np.arctan2(arrows.V, arrows.U), np.arctan2(*on_page.T[::-1]), atol=2e-3
    )


def test_key_and_colours_use_requested_units():
    style = MapStyle(units="knots", vmax=3, cmap="magma")
    figure = plot_forecast(make_uniform_flow(east=2.001 * KNOT, north=0), day=1, style=style)
    [image], [arrows] = figure.axes[0].images, find_artists(figure.axes[0], Quiver)
    keys = {key.label: key.U for key in find_artists(figure.axes[0], QuiverKey)}
    assert keys == pytest.approx({"0.5 kn": arrows.U[0] / 2, "2 kn": arrows.U[0]}, rel=1e-3)
    assert (image.get_clim(), image.cmap.name) == ((0, 3), "magma")
    np.testing.assert_allclose(image.get_array(), 2.001)
    assert "peak 2.00 kn" in join_text(figure)


def test_fields_have_analytic_values():
    forecast = make_uniform_flow(east=0.3, north=0)
    forecast["ugos_std"] = forecast["vgos_std"] = xr.full_like(forecast.ugos, 0.2)
    tangent = np.tan(np.radians(forecast.latitude.values))[1:-1, None]
    expected = {
        "vorticity": 0.3 * tangent / EARTH_RADIUS / 1e-5,
        "uncertainty": 0.2 * 2**0.5,
        "probability": rice.sf(KNOT / 0.2, 0.3 / 0.2),
    }
    for field, values in expected.items():
        figure = plot_forecast(forecast, day=2, style=MapStyle(field=field, threshold="1kn"))
        drawn = figure.axes[0].images[0].get_array()[1:-1]
        np.testing.assert_allclose(drawn, np.broadcast_to(values, drawn.shape), rtol=1e-3)
    assert "Probability of more than 0.514 m/s" in join_text(figure)


@pytest.mark.parametrize("has_height", [True, False])
def test_contours_of_eastward_flow_are_parallels(has_height):
    forecast = make_uniform_flow(east=0.5, north=0)
    if has_height:
        forecast["adt"] = 0 * forecast.ugos + 0.1 * (35 - forecast.latitude)
    axes = plot_forecast(forecast, day=1, style=MapStyle(contours=True)).axes[0]
    [contours] = find_artists(axes, ContourSet)
    paths = zip(contours.levels, contours.get_paths(), strict=True)
    latitudes = {level: path.vertices[:, 1] for level, path in paths if len(path)}
    assert len(latitudes) > 4
    assert max(map(np.ptp, latitudes.values())) < 1e-3
    assert np.all(np.diff([values[0] for values in latitudes.values()]) < 0)
    assert not has_height or latitudes[min(latitudes, key=lambda h: abs(h - 0.2))] == pytest.approx(
        33
    )


def test_isobaths_mark_shelf_edge_in_any_longitudes():
    # The edge of the West Florida Shelf crosses 26°N near 84.3°W.
    for shift in (0, 360):
        lines = clip_isobaths(200, Box(-87 + shift, -83 + shift, 25.9, 26.1))
        np.testing.assert_allclose(np.concatenate(lines)[:, 0], -84.3 + shift, atol=0.2)


def test_overlays_are_drawn_and_credited():
    style = MapStyle(isobaths=[200, 1000], markers=[(55, -175, "$Rig")])
    figure = plot_forecast(make_uniform_flow(Box(170, 200, 50, 66)), day=1, style=style)
    axes = figure.axes[0]
    assert [lines.get_label() for lines in find_artists(axes, LineCollection)] == [
        "200 m",
        "1000 m",
    ]
    assert axes.lines[0].get_xydata().tolist() == [[0, 55]]
    assert axes.texts[0].get_text() == "$Rig"
    assert "ETOPO5" in join_text(figure)


def test_calm_water_is_blue():
    red, _, blue, _ = SPEED_COLORMAP(np.linspace(0, 1, 20)).T
    assert (blue > red + 0.1).all()


def test_sample_is_named_dated_credited_and_counted():
    box = Box(130, 150, 28, 40)
    full = select(open_sample(), box, START)
    forecast = make_uniform_flow(box, days=10, **full.attrs).assign_attrs(observation_count=12345)
    figure = plot_forecast(forecast, observations=sparsify_observations(full, 0.5))
    assert list_titles(figure) == [
        "Observations",
        "Reconstruction",
        "Day 5 forecast",
        "Day 10 forecast",
    ]
    for text in ("sample of 23 February 2019", "5 Mar", "Copernicus Marine", "12,345 points"):
        assert text in join_text(figure)
    assert "05 Mar" not in join_text(figure)
    assert list_titles(plot_forecast(forecast, observations=full))[:2] == [
        "Reconstruction",
        "Day 3 forecast",
    ]


def test_land_is_drawn_across_dateline_without_network(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    figure = plot_forecast(make_uniform_flow(Box(170, 200, 55, 70), 0, 0), day=1)
    save_figure(figure, tmp_path / "map.png")
    pixels = np.asarray(Image.open(tmp_path / "map.png").convert("RGB"))[::-1] / 255
    for longitude, latitude, is_land in [(180, 67.5, True), (199, 65.5, True), (180, 58, False)]:
        x, y = figure.axes[0].transData.transform((longitude - 185, latitude)).astype(int)
        assert np.allclose(pixels[y, x], to_rgb(LAND_COLOUR), atol=0.01) == is_land
    assert {"180°", "170°W"} <= {label.get_text() for label in figure.axes[0].get_xticklabels()}


def test_points_are_drawn_alone_and_beside_forecast():
    time = START + pd.to_timedelta([-50, -20, 5], "h")
    positions = {"time": time, "latitude": [31.0, 32, 33], "longitude": [151.0, 152, 153]}
    coords = {name: ("obs", values) for name, values in positions.items()}
    tracks = xr.Dataset({"sla": ("obs", [0.1, 0.2, 0.3], {"units": "m"})}, coords)
    window = select(normalise(tracks), BOX, START)
    beside = plot_forecast(make_uniform_flow(), day=1, observations=window)
    for figure in (plot_dataset(tracks, MapStyle()), beside):
        assert "20 Feb to 23 Feb; 3 points" in join_text(figure)
        assert figure.axes[-1].get_xlabel() == "Sea level anomaly (m)"
        np.testing.assert_allclose(figure.axes[0].collections[0].get_array(), [0.1, 0.2, 0.3])


def test_selected_days_and_box_are_drawn():
    forecast = make_uniform_flow(Box(170, 190, 30, 40), cells=21)
    figure = plot_dataset(forecast.isel(time=3), MapStyle(), bbox=(-178, -172, 32, 36))
    assert list_titles(figure) == ["Day 3 forecast"]
    assert "up to 23 February" in join_text(figure)
    assert figure.axes[0].images[0].get_array().shape == (9, 7)
    assert list_titles(plot_forecast(forecast.isel(time=[2, 4]), day=4)) == ["Day 4 forecast"]


@pytest.mark.parametrize(
    "forecast",
    [
        make_uniform_flow(Box(134, 134.6, 33, 33.6), cells=8, days=0, source=r"$\no{.nc$"),
        make_uniform_flow(Box(-180, 180, -60, -55), days=1),
        make_uniform_flow(Box(150, 151, -40, 0), east=np.nan, days=1),
        make_uniform_flow(Box(150, 150, 30, 30), cells=1, days=0),
        xr.concat([make_uniform_flow(days=0)] * 2, "member"),
    ],
    ids=["tiny", "band", "no velocities", "one cell", "ensemble"],
)
def test_degenerate_forecasts_are_drawn(forecast, tmp_path):
    figure = plot_forecast(forecast)
    save_figure(figure, tmp_path / "map.png")
    assert list_titles(figure)[0] == "Reconstruction"
    assert max(Image.open(tmp_path / "map.png").size) < 2000


def test_truth_is_drawn_beside_forecast_with_error():
    forecast = make_uniform_flow(BOX, 0.3, 0.4)
    truth = make_uniform_flow(Box(149, 156, 29, 36), 0.6, 0.8, days=3, cells=40)
    truth = truth.drop_attrs(deep=False).reset_coords(drop=True)
    figure = plot_forecast(forecast, truth=truth)
    assert list_titles(figure) == ["Day 3 forecast", "Truth", "Error"]
    assert all(text in join_text(figure) for text in ("0.50 m/s", "1.00 m/s", "MAE 0.500"))
    with pytest.raises(GeoDinoError, match="lacks day 4"):
        plot_forecast(forecast, truth=truth, day=4)


def test_plot_command_draws_and_animates(tmp_path, capsys):
    path = tmp_path / "forecast.nc"
    write_forecast(make_uniform_flow(days=1), path)
    assert main(["plot", str(path), "--day", "1", "--marker", "32,152,Rig, north"]) == 0
    assert main(["plot", str(path), "--animate"]) == 0
    assert Image.open(tmp_path / "forecast_map_day1.png").format == "PNG"
    assert Image.open(tmp_path / "forecast.gif").n_frames == 2
    Image.new("RGB", (4, 4)).save(photo := tmp_path / "photo.png")
    for options, message in [
        (["--day", "3"], "from 0 to 1"),
        (["--output", str(path)], "would replace an input"),
        (["--output", str(photo)], "--overwrite"),
        (["--output", str(tmp_path / "map.txt")], ".png"),
        (["--field", "salinity"], "field='salinity'"),
        (["--field", "uncertainty"], "ugos_std"),
        (["--units", "mph"], "units='mph'"),
        (["--isobaths", "250"], "isobaths=250"),
        (["--marker", "152,32"], "latitude first"),
        (["--marker", "32"], "LAT,LON"),
        (["--cmap", "sand"], "cmap='sand'"),
        (["--vmax", "0"], "vmax=0"),
        (["--date", "2019-02-24"], "No forecast starts"),
    ]:
        assert main(["plot", str(path), *options]) == 1
        assert message in capsys.readouterr().err
