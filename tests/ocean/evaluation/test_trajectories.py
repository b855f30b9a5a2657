import numpy as np
import pandas as pd
import pytest

from geodino.cli import main
from geodino.geo.earth import METRES_PER_DEGREE
from geodino.ocean.evaluation.verify import verify_forecast
from geodino.ocean.inference.io import write_forecast

KM_PER_DAY = 86.4  # at 1 m/s


@pytest.fixture
def forecast(ocean):
    """An eastward current of 0.1 m/s at the start, which gains 0.1 m/s a day."""
    maps = ocean.make_perfect_forecast(days=3).drop_vars("adt")
    speed = 0.1 + 0.1 * maps.forecast_period.dt.days
    return maps.assign(ugos=0 * maps.ugos + speed, vgos=0 * maps.vgos)


def make_drifter(name, latitude, longitude, hours=range(-3, 80, 6), drogued=1):
    """A drifter that moves east at 0.3 m/s, and is at `longitude` at the start."""
    hours = np.array(hours)
    degrees = 0.3 * 3600 * hours / METRES_PER_DEGREE / np.cos(np.radians(latitude))
    return pd.DataFrame(
        {
            "id": name,
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"),
            "latitude": latitude,
            "longitude": (longitude + degrees + 180) % 360 - 180,
            "uo (m/s)": 0.3,
            "vo (m/s)": 0.0,
            "drogue_status": drogued,
        }
    )


def test_separation_matches_analytic_drift(forecast, tmp_path, capsys):
    drifters = [
        make_drifter("across dateline", 33, 179.8),
        make_drifter("with gap", 35, 178, [0, 12, 24, 72]),
        make_drifter("undrogued", 31, 178, drogued=0),
        make_drifter("deployed later", 36, 178, range(30, 80, 6)),
        make_drifter("outside", 50, 178),
    ]
    pd.concat(drifters).to_csv(path := tmp_path / "drifters.csv", index=False)
    result = verify_forecast(forecast, path).sel(lead=[1, 2, 3])
    days = np.arange(1, 4)
    expected = KM_PER_DAY * (0.2 * days - 0.05 * days**2)
    assert result.trajectory_count.values.tolist() == [2, 1, 2]
    np.testing.assert_allclose(result.separation_km, expected, rtol=0.01)
    np.testing.assert_allclose(result.persistence_separation_km, KM_PER_DAY * 0.2 * days, rtol=0.01)

    write_forecast(forecast, tmp_path / "forecast.nc")
    for name in ("scores.csv", "scores.nc", "scores.csv"):  # earlier results match the pattern too
        command = [
            tmp_path / "forecast.nc",
            "--against",
            tmp_path / "*",
            "--output",
            tmp_path / name,
        ]
        assert main(["verify", *map(str, command)]) == 0
    assert f"{result.separation_km[-1].item():.3f}" in capsys.readouterr().out
