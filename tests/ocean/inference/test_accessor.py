import dask.array
import pytest
import xarray as xr
from matplotlib.lines import Line2D
from matplotlib.text import Text

import geodino


@pytest.fixture(scope="module")
def ionian():
    maps = geodino.open_sample("mediterranean").isel(time=slice(6))
    return maps.sel(latitude=slice(33, 37), longitude=slice(16, 21)).load()


def test_sparsify_then_reconstruct_equals_reconstruct_with_density(ionian):
    first = ionian.geodino.sparsify(0.3, seed=1).geodino.reconstruct()
    xr.testing.assert_allclose(first, ionian.geodino.reconstruct(density=0.3, seed=1))
    assert first.time.values == ionian.time.values[-1]
    assert (first.adt.notnull() == first.sea).all()


def test_observations_after_start_do_not_affect_forecast(ionian):
    options = {"date": str(ionian.time.values[3]), "days": 2, "density": 0.5}
    changed = ionian.where(ionian.time <= ionian.time[3], 5.0)
    xr.testing.assert_equal(changed.geodino.forecast(**options), ionian.geodino.forecast(**options))


def test_verify_and_plot_use_the_requested_lead(ionian):
    forecast = ionian.isel(time=slice(3)).geodino.forecast(days=2)
    assert list(forecast.geodino.verify(ionian).lead) == [0, 1, 2]
    texts = " ".join(text.get_text() for text in forecast.geodino.plot(day=2).findobj(Text))
    assert "Day 2" in texts
    assert "Day 1" not in texts


def test_sweep_plot_has_a_point_for_each_density(ionian):
    sweep = ionian.geodino.sweep(densities=[0.5, 1], methods=["persistence"], days=2, every=3)
    assert [0.5, 1] in [list(line.get_xdata()) for line in sweep.geodino.plot().findobj(Line2D)]


def test_periodic_attribute_does_not_make_ocean_maps_fields(globe, stub):
    forecast = globe.assign_attrs(periodic="false").geodino.forecast(bbox=(200, 210, 0, 10), days=1)
    assert forecast.geodino_format == "forecast"


def test_only_chunks_of_window_are_read(globe, stub):
    read = set()

    def record_block(block, block_id=None):
        read.add(block_id)
        return block

    chunked = dask.array.from_array(globe.ugos.values, (1, 60, 60))
    lazy = globe.assign(
        ugos=globe.ugos.copy(
            data=chunked.map_blocks(record_block, meta=globe.ugos.values[:0, :0, :0])
        )
    )
    forecast = lazy.geodino.forecast(bbox=(200, 220, -10, 10), date="2020-01-01", days=1)
    assert read == {(0, 1, 3)}
    assert forecast.ugos.notnull().all()
