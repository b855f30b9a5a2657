"""Runs saved as NetCDF, and the Prometheus layout."""

import tracemalloc

import numpy as np
import pytest
import xarray as xr

from geodino import GeoDinoError, open_fds


def make_saved_run(power=4, times=(0, 0.5, 1), x=(0, 1, 2)):
    values = power + np.arange(len(times) * 6.0).reshape(-1, 2, 3)
    return xr.Dataset(
        {"temperature": (("time", "z", "x"), values)},
        {"time": list(times), "z": [0, 1], "x": list(x)},
        {"power": power, "source": "FDS"},
    )


def test_directory_of_runs_keeps_times_and_attributes(tmp_path):
    make_saved_run().to_netcdf(tmp_path / "low.nc")
    high = make_saved_run(8, (0, 0.55, 1, 1.5))
    high.isel(z=[1, 0]).transpose().to_netcdf(tmp_path / "high.nc")
    runs = open_fds(tmp_path)
    assert runs.temperature.dims == ("trajectory", "time", "z", "x")
    assert (list(runs.trajectory), list(runs.power)) == (["high", "low"], [8, 4])
    assert list(runs.frame_time[:, 1]) == [0.55, 0.5]
    np.testing.assert_array_equal(runs.temperature[0], high.temperature[:3])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (make_saved_run(x=(0, 2, 4)), "differ"),
        (make_saved_run(times=(0, 1, 2)), "differ"),
        (make_saved_run().rename(temperature="soot"), "differ"),
        (make_saved_run().rename(time="step"), "no field"),
    ],
)
def test_incompatible_runs_are_refused(tmp_path, other, message):
    make_saved_run().to_netcdf(tmp_path / "a.nc")
    other.to_netcdf(tmp_path / "b.nc")
    with pytest.raises(GeoDinoError, match=f"b.nc .*{message}"):
        open_fds(tmp_path)


def test_prometheus_files_concatenate_in_numeric_order(tmp_path):
    values = np.random.default_rng(0).random((3, 4, 2, 32, 480), "f4")
    np.save(tmp_path / "a2_fds.npy", values[:2])
    np.save(tmp_path / "a10_fds.npy", values[2:])
    np.save(tmp_path / "mean_std.npy", {"mean": 0})  # a pickle, as one public loader leaves
    fires = open_fds(tmp_path, frames=slice(1, None))
    assert list(fires.trajectory) == ["a2_fds/0", "a2_fds/1", "a10_fds/0"]
    assert (fires.x[0] + fires.x[-1], fires.z[0] + fires.z[-1]) == pytest.approx((100, 6))
    np.testing.assert_array_equal(fires.temperature, values[:, 1:, 0])
    np.testing.assert_array_equal(fires.soot, values[:, 1:, 1])


@pytest.mark.parametrize("name", ["a1_fds.npy", ""])
def test_prometheus_files_are_not_read_into_memory(tmp_path, name):
    import dask.array  # noqa: F401  (its import is not to be counted)

    for number in (1, 2):  # sparse files of 246 MB
        np.lib.format.open_memmap(
            tmp_path / f"a{number}_fds.npy", "w+", "f4", (20, 100, 2, 32, 480)
        )
    tracemalloc.start()
    assert open_fds(tmp_path / name).soot[7, 50].sum() == 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.zeros((4, 2, 3, 5)), r"shape \(4, 2, 3, 5\)"),
        (np.zeros((1, 4, 3, 5, 2)), "2 channels"),
        (np.zeros((1, 4, 2, 5, 3)), "wider than high"),
        (np.array([{"pickled": 1}]), "not a plain array"),
    ],
)
def test_arrays_of_other_layouts_are_refused(tmp_path, values, message):
    np.save(tmp_path / "a1_fds.npy", values)
    with pytest.raises(GeoDinoError, match=message):
        open_fds(tmp_path)
