import numpy as np
import pytest
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box
from geodino.geo.sampling import SAMPLINGS, sparsify_observations
from geodino.ingest import open_sample, select


@pytest.fixture(scope="module")
def maps():
    return select(open_sample("mediterranean"), Box(0, 25, 30, 46), "2005-06-03")


def compute_kept_mask(maps, *options):
    return sparsify_observations(maps, *options).adt.notnull()


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_the_density_is_met_and_draws_are_nested(maps, sampling):
    few, more = compute_kept_mask(maps, 0.1, sampling), compute_kept_mask(maps, 0.5, sampling)
    for mask, density in ((few, 0.1), (more, 0.5)):
        fraction = mask.sum(["latitude", "longitude"]) / maps.adt.count(["latitude", "longitude"])
        np.testing.assert_allclose(fraction, density, atol=0.025)
    assert (few <= more).all()


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_a_draw_depends_only_on_seed_date_and_cell(maps, sampling):
    part = {"time": slice(1, None), "latitude": slice(20, 60), "longitude": slice(90, 150)}
    shifted = maps.isel(part).assign_coords(longitude=lambda m: m.longitude.astype("f4") + 360)
    whole = compute_kept_mask(maps, 0.3, sampling, 7)
    np.testing.assert_array_equal(compute_kept_mask(shifted, 0.3, sampling, 7), whole.isel(part))
    assert (whole != compute_kept_mask(maps, 0.3, sampling, -7)).any()
    assert (whole[0] == whole[1]).all() == (sampling == "fixed")


def test_tracks_are_lines(maps):
    mask = compute_kept_mask(maps, 0.2, "tracks").values
    assert (mask[:, 1:] & mask[:, :-1]).sum() > 0.6 * mask.sum()


def test_sea_mask_is_computed_before_thinning(maps):
    xr.testing.assert_equal(sparsify_observations(maps.drop_vars("sea"), 0.05).sea, maps.sea)


def test_points_are_thinned_in_any_order():
    number = np.arange(4000)
    position = {"obs_latitude": number / 100, "obs_longitude": number / 50}
    columns = {"obs_time": number.astype("M8[m]").astype("M8[ns]"), "obs_sla": number, **position}
    points = xr.Dataset({name: ("obs", values) for name, values in columns.items()})
    forward, backward = (
        sparsify_observations(points.isel(obs=number[::step]), 0.25) for step in (1, -1)
    )
    assert forward.sizes["obs"] == pytest.approx(1000, rel=0.1)
    np.testing.assert_array_equal(forward.obs_sla, backward.obs_sla[::-1])


@pytest.mark.parametrize("options", [(0,), (1.01,), (float("nan"),), (0.5, "spiral")])
def test_impossible_options_are_refused(maps, options):
    with pytest.raises(GeoDinoError, match=r"density|sampling"):
        sparsify_observations(maps, *options)


def test_more_than_fits_in_memory_is_refused():
    sizes = {"time": 400, "latitude": 1440, "longitude": 2880}
    with pytest.raises(GeoDinoError, match="limit"):
        sparsify_observations(
            xr.Dataset(coords={name: np.arange(size) for name, size in sizes.items()}), 0.5
        )
