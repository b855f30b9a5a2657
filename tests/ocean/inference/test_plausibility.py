import numpy as np
import pytest

from geodino import GeoDinoError
from geodino.ocean.inference.summary import summarise_forecast

BOX = (200, 230, -10, 10)
CELL = {"latitude": 0.5, "longitude": 210}


def set_last_lead(maps, name, value):
    maps = maps.copy(deep=True)
    maps[name].loc[CELL][-1] = value
    return maps


@pytest.mark.parametrize(("name", "value"), [("ugos", 12), ("vgos", -1e30), ("ugos_std", np.inf)])
def test_impossible_cell_is_emptied_and_counted(globe, stub, caplog, name, value):
    stub.transform = lambda maps: set_last_lead(maps.assign(ugos_std=abs(maps.ugos)), name, value)
    forecast = globe.geodino.forecast(bbox=BOX, days=2)
    assert forecast.sel(CELL).to_dataarray().isnull().all()
    assert forecast.ugos[-1].count() == forecast.sea.sum() - 1
    assert forecast.implausible_count == 1
    assert "exceeds 5 m/s in 1 cells" in caplog.text


def test_fastest_real_current_is_kept(globe, stub):
    stub.transform = lambda maps: set_last_lead(maps, "ugos", 3.7)
    forecast = globe.geodino.forecast(bbox=BOX, days=2)
    assert forecast.ugos.sel(CELL)[-1] == pytest.approx(3.7)
    assert forecast.implausible_count == 0


def test_diverged_forecast_is_refused(globe, stub):
    stub.transform = lambda maps: 100 * maps
    with pytest.raises(GeoDinoError, match="exceeds 5 m/s"):
        globe.geodino.forecast(bbox=BOX, days=1)


def test_box_without_values_is_refused(globe, stub):
    stub.transform = lambda maps: maps.where(maps.longitude < BOX[0])
    with pytest.raises(GeoDinoError, match="No observations"):
        globe.geodino.forecast(bbox=BOX, days=1)


def test_box_filled_from_its_margin_is_reported(globe, stub, caplog):
    stub.transform = lambda maps: maps.fillna(0.1)
    forecast = globe.where(globe.longitude < BOX[0]).geodino.forecast(bbox=BOX, days=1)
    assert forecast.observation_count == 0
    assert "only those around it" in caplog.text


def test_summary_labels_ensemble_peak_speeds(globe, stub):
    forecast = globe.geodino.forecast(bbox=BOX, days=0).expand_dims(member=2).copy(deep=True)
    forecast.vgos[:], forecast.ugos[0], forecast.ugos[1] = 0, 1, 2
    expected = "1.50 m/s in the ensemble mean, 2.00 m/s in any member"
    assert summarise_forecast(forecast)["Peak speed"] == expected


def test_rejections_are_counted_once_across_tiles(globe, stub):
    for longitude in (198, 230):  # the first lies in both tiles' windows
        globe.ugos.loc[{"time": "2020-01-02", "latitude": 0.5, "longitude": longitude}] = 4.5
    forecast = globe.geodino.forecast(bbox=(150, 250, -10, 10), days=0)
    assert forecast.rejected_count == 2
    assert summarise_forecast(forecast)["Rejected"].startswith("2 ")
