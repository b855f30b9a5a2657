import numpy as np
import pytest
import xarray as xr

from geodino.geo.coastline import ASSETS
from geodino.geo.earth import EARTH_ROTATION, GRAVITY, METRES_PER_DEGREE
from geodino.geo.geostrophy import add_geostrophic_velocities


def make_waves(south):
    """A height of known slopes, and its exact velocities."""
    grid = xr.Dataset(
        coords={"latitude": south + np.arange(40) / 4, "longitude": np.arange(40) / 4}
    )
    y, x = grid.latitude, grid.longitude
    scale = GRAVITY / (2 * EARTH_ROTATION * np.sin(np.radians(y)) * METRES_PER_DEGREE)
    east = -scale * 0.2 * np.cos(2 * y) * np.cos(2 * x)
    north = -scale * 0.2 * np.sin(2 * y) * np.sin(2 * x) / np.cos(np.radians(y))
    return grid.assign(sla=0.1 * np.sin(2 * y) * np.cos(2 * x)), east, north


@pytest.mark.parametrize("south", [30, -50])
def test_the_interior_is_exact_to_high_order(south):
    maps, east, north = make_waves(south)
    found = add_geostrophic_velocities(maps)
    assert abs(found.ugosa - east)[4:-4, 4:-4].max() < 1e-5
    assert abs(found.vgosa - north)[4:-4, 4:-4].max() < 1e-5


def test_cells_beside_land_have_a_velocity_and_land_has_none():
    maps, east, _ = make_waves(30)
    maps["sla"][10:20, 10:20] = np.nan
    maps["sla"][30, 30] = np.nan
    found = add_geostrophic_velocities(maps)
    assert (found.ugosa.notnull() == maps.sla.notnull()).all()
    assert abs(found.ugosa - east).max() < 0.3 * abs(east).max()


def test_the_equatorial_band_is_nan_not_infinite():
    found = add_geostrophic_velocities(make_waves(-2)[0])
    assert (np.isfinite(found.vgosa) == (found.latitude >= 5)).all()
    assert not np.isinf(found.vgosa).any()


def test_it_agrees_with_the_velocities_that_copernicus_publishes():
    with xr.open_dataset(ASSETS / "sample_global.nc") as world:
        maps = world.sel(latitude=slice(20, 45), longitude=slice(140, 170)).load()
    assert add_geostrophic_velocities(maps) is maps
    found = add_geostrophic_velocities(maps[["adt"]])
    assert np.sqrt(((found.ugos - maps.ugos) ** 2).mean()) < 0.02
    assert np.sqrt(((found.vgos - maps.vgos) ** 2).mean()) < 0.02


def test_noisy_inlet_gives_no_jet_and_boundary_current_is_kept():
    maps = make_waves(30)[0]
    maps["sla"] = (0 * maps.sla - 0.3 * maps.latitude).where(maps.latitude < 37)
    current = add_geostrophic_velocities(maps).ugosa[27, 20]
    assert current > 0.29
    maps["sla"][28:30, 20:22] = maps.sla.values[27, 20] + np.array([[-0.05, -0.05], [-0.2, 0.1]])
    found = add_geostrophic_velocities(maps)
    np.testing.assert_allclose(found.ugosa[27, :15], current, rtol=1e-6)
    assert np.hypot(found.ugosa, found.vgosa).max() < 1.5 * current
