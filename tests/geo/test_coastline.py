import numpy as np
import pytest
import shapely

from geodino.geo.coastline import clip_land, is_near_land
from geodino.geo.regions import Box


def test_land_is_in_the_boxs_own_longitudes():
    assert clip_land(Box(270, 290, 20, 40)).contains(shapely.Point(278.5, 28.5))  # Florida
    assert clip_land(Box(160, 170, 30, 40)).is_empty


def test_land_has_no_seam_at_the_dateline():
    assert clip_land(Box(170, 190, 60, 72)).contains(shapely.LineString([(179, 67), (181, 67)]))


@pytest.mark.parametrize("turns", [-1, 0, 1])
def test_the_raster_agrees_with_the_polygons(turns):
    latitude, longitude = np.arange(30.125, 40, 0.25), np.arange(128.125, 143, 0.25)
    x, y = np.meshgrid(longitude, latitude)
    cells = shapely.box(x - 0.125, y - 0.125, x + 0.125, y + 0.125)
    touched = shapely.intersects(clip_land(Box(128, 143, 30, 40)), cells)
    assert (is_near_land(latitude, longitude + 360 * turns) != touched).mean() < 0.002
