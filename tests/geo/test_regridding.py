import numpy as np
import xarray as xr

from geodino.geo.regridding import regrid_bilinear


def make_plane():
    axes = xr.Dataset(
        coords={"member": [0, 1], "latitude": [2.0, 1, 0], "longitude": [179.0, 180, 181]}
    )
    return axes.member + 10 * axes.latitude + axes.longitude


def test_regrid_to_grid_is_exact_for_plane_across_dateline():
    latitude, longitude = xr.Variable("latitude", [0.5, 1.25]), xr.Variable("longitude", [-179.5])
    result = regrid_bilinear(make_plane(), latitude, longitude)
    assert result.dims == ("member", "latitude", "longitude")
    np.testing.assert_allclose(result.sel(member=1), [[186.5], [194]])


def test_regrid_to_points_holds_edges_and_skips_nan():
    plane = make_plane().sel(member=0)
    plane.loc[1, 180] = np.nan
    latitude = xr.Variable("obs", [2.4, 2.6, 1, 1])
    longitude = xr.Variable("obs", [179, 179, 179.4, 179.6])
    np.testing.assert_allclose(
        regrid_bilinear(plane, latitude, longitude), [199, np.nan, 189, np.nan]
    )
