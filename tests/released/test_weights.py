"""Weights of release 0.1 keep their hash and their forecast."""

import gzip

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import binary_erosion

import geodino
from geodino.runtime.paths import ASSETS

# The forecasts start from full maps, so the analysis barely depends on the solver's tolerance.
OCEAN_TOLERANCE = 2e-3  # m/s and m
FIELD_TOLERANCE = 1e-3  # of a vorticity with a standard deviation of 1.8


def unpack_weights(released_data, name):
    """Return the path of the weights, and the forecast that the release made with them."""
    path = released_data / "weights" / f"{name}.safetensors"
    path.write_bytes(gzip.decompress(path.with_suffix(".safetensors.gz").read_bytes()))
    return path, xr.load_dataset(path.with_suffix(".nc"), decode_timedelta=True)


def assert_same_values(actual, expected, tolerance):
    for name in expected.data_vars:
        xr.testing.assert_allclose(actual[name].variable, expected[name].variable, atol=tolerance)


@pytest.mark.parametrize("core", ["dino", "unet", "paired"])
def test_ocean_weights_reproduce_forecast(released_data, core):
    path, expected = unpack_weights(released_data, f"ocean_{core}")
    maps = geodino.open_observations(released_data / "maps.nc")
    actual = maps.geodino.forecast(date="2005-06-14", days=3, model=path).isel(time=[3])
    assert actual.model_hash == expected.model_hash
    assert_same_values(actual, expected[["adt"]], OCEAN_TOLERANCE)
    # Geostrophic velocities beside land are now limited to those of the open water.
    is_open_water = expected.sea.copy(data=binary_erosion(expected.sea, np.ones((3, 3))))
    assert_same_values(actual.where(is_open_water), expected.where(is_open_water), OCEAN_TOLERANCE)


def test_released_weights_reproduce_reference_forecast(released_data):
    expected = geodino.open_forecast(released_data / "kuroshio.nc")
    actual = geodino.open_sample().geodino.forecast(
        bbox=(142, 148, 32, 37), model=ASSETS / "paired.safetensors"
    )
    assert actual.model_hash == expected.model_hash
    assert_same_values(actual, expected, OCEAN_TOLERANCE)


@pytest.mark.parametrize("network", ["dino_periodic", "dino_non_periodic", "dino_paper"])
def test_field_weights_reproduce_forecast(released_data, network):
    path, expected = unpack_weights(released_data, f"field_{network}")
    flow = xr.load_dataset(released_data / "simulation.nc").isel(trajectory=-1)
    actual = flow.assign_attrs(periodic=expected.periodic).geodino.forecast(model=path, steps=2)
    assert actual.attrs["model"] == expected.attrs["model"]
    assert_same_values(actual, expected, FIELD_TOLERANCE)


def test_weights_of_the_other_product_are_refused(released_data):
    field_path, _ = unpack_weights(released_data, "field_dino_periodic")
    ocean_path, _ = unpack_weights(released_data, "ocean_dino")
    with pytest.raises(geodino.GeoDinoError, match="field_dino_periodic"):
        geodino.open_observations(released_data / "maps.nc").geodino.forecast(model=field_path)
    with pytest.raises(geodino.GeoDinoError, match="ocean_dino"):
        xr.load_dataset(released_data / "simulation.nc").geodino.forecast(model=ocean_path)
