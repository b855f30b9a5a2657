import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.ingest import intersect_with_coverage, normalise, resolve_start_date, select


def _flow(latitude, longitude, day=0.0):
    """Smooth, different at every position and time, and periodic in longitude."""
    phase = np.radians(20 * longitude) + 0.1 * day
    return 0.5 * np.sin(phase) * np.cos(0.3 * latitude), 0.3 * np.cos(phase + 0.2 * latitude)


def _make_maps(west=150.0, south=30.0, spacing=0.25, size=(12, 16), days=3, start="2024-03-01"):
    maps = xr.Dataset(
        coords={
            "time": pd.date_range(start, periods=days),
            "latitude": south + spacing * (np.arange(size[0]) + 0.5),
            "longitude": west + spacing * (np.arange(size[1]) + 0.5),
        }
    )
    flow = _flow(maps.latitude, maps.longitude, maps.time.dt.dayofyear)
    for name, values in zip(("ugos", "vgos"), flow, strict=True):
        maps[name] = values.transpose("time", "latitude", "longitude").assign_attrs(units="m/s")
    return maps


def _make_track(day="2024-03-01", size=40, longitude=151.0):
    index = np.arange(size)
    time = pd.Timestamp(day) + pd.to_timedelta(3600 + index, unit="s")
    position = {"latitude": 30.2 + 0.06 * index, "longitude": longitude + 0.02 * index}
    columns = {"sla": 0.2 * np.sin(index / 8), **position}
    return xr.Dataset({name: ("time", v) for name, v in columns.items()}, {"time": time})


def _make_drifter(name="A", days=2, latitude=31.0, longitude=151.0):
    """Hourly fixes: a current of (0.3, 0.1) m/s under an inertial circle of one day."""
    hours = np.arange(24 * days)
    velocity = 0.3 + 0.1j + 0.2 * np.exp(-2j * np.pi * hours / 24)
    degrees = np.cumsum(velocity) * 3600 / 111_195
    return pd.DataFrame(
        {
            "id": name,
            "time": pd.Timestamp("2024-03-13") + pd.to_timedelta(hours, unit="h"),
            "latitude": latitude + degrees.imag,
            "longitude": longitude + degrees.real / np.cos(np.radians(latitude)),
            "u": velocity.real,
            "v": velocity.imag,
        }
    )


def _window_of(dataset, box=None, **options):
    """Return the window that a forecaster would get from a Dataset."""
    observations = normalise(dataset, **options)
    return select(
        observations, intersect_with_coverage(observations, box), resolve_start_date(observations)
    )


def _make_fixture(function):
    return pytest.fixture(lambda: function, name=function.__name__.removeprefix("_"))


flow, make_maps, make_track, make_drifter, window_of = map(
    _make_fixture, (_flow, _make_maps, _make_track, _make_drifter, _window_of)
)


@pytest.fixture
def save(tmp_path):
    """Write a Dataset, a DataFrame or text under a file name, and return the path."""

    def write(name, content, **options):
        path = tmp_path / name
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        elif isinstance(content, pd.DataFrame):
            content.to_csv(path, index=False, **options)
        elif path.suffix == ".zarr":
            content.to_zarr(path, consolidated=False, **options)
        else:
            content.to_netcdf(path, **options)
        return path

    return write
