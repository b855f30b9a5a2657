import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import LocalCluster

from geodino.cli import main
from geodino.errors import GeoDinoError
from geodino.geo.geostrophy import add_geostrophic_velocities
from geodino.ingest import normalise
from geodino.ocean.evaluation.sweep import run_sweep
from geodino.ocean.evaluation.tables import open_scores
from geodino.ocean.inference.registry import load_forecaster
from geodino.runtime.formats import FIGURE, SWEEP
from geodino.runtime.outputs import identify_file

PERSISTENCE = {"methods": "persistence", "densities": 1}


class RecordingForecaster:
    """Records its input windows, and forecasts zero height."""

    def __init__(self):
        self.windows = []

    def __call__(self, window, days):
        self.windows.append(window)
        time = pd.date_range(window.time.values[-1], periods=days + 1, unit="ns")
        return add_geostrophic_velocities(
            (0.0 * window.sea).expand_dims(time=time).to_dataset(name="adt")
        )


@pytest.mark.parametrize("source", ["maps", "tracks"])
def test_sweep_input_is_independent_of_later_observations(ocean, source):
    data = getattr(ocean, f"make_{source}")(12)
    future = data.time >= np.datetime64("2024-01-07")
    changed = data.assign(adt=data.adt.where(~future, -data.adt.where(data.latitude > 33)))
    recorders, results = (RecordingForecaster(), RecordingForecaster()), []
    for recorder, series in zip(recorders, (data, changed), strict=True):
        options = {"start": "2024-01-06", "end": "2024-01-06", "densities": [0.4, 1], "days": 3}
        results.append(run_sweep(normalise(series), methods={"recorder": recorder}, **options))
    assert len(recorders[0].windows) >= 2
    for seen, seen_after_change in zip(*(recorder.windows for recorder in recorders), strict=True):
        xr.testing.assert_identical(seen, seen_after_change)
    assert (results[0].mse != results[1].mse).sel(lead=[1, 2, 3]).all()
    assert (results[0].mse == results[1].mse).sel(lead=0).all()


def test_sweep_passes_same_window_to_every_method(ocean):
    first, second = RecordingForecaster(), RecordingForecaster()
    methods = {"first": first, "second": second}
    run_sweep(
        normalise(ocean.make_maps(8)),
        methods=methods,
        densities=0.5,
        start="2024-01-07",
        history_days=3,
    )
    assert first.windows[0] is second.windows[0]
    assert first.windows[0].time.dt.day.values.tolist() == [5, 6, 7]
    assert first.windows[0].adt.notnull().mean() == pytest.approx(0.5, abs=0.05)


def test_sweep_reference_is_full_map_pooled_by_area(ocean):
    maps = ocean.make_maps(6)
    result = run_sweep(normalise(maps), methods="persistence", densities=[1, 0.1], every=1)
    flow = add_geostrophic_velocities(maps)[["ugos", "vgos"]].to_dataarray()
    squared = ((flow.shift(time=-2) - flow) ** 2).sum("variable", skipna=False)
    expected = float(squared.weighted(np.cos(np.radians(maps.latitude))).mean() ** 0.5)
    result = result.sel(forecaster="persistence", sampling="random")
    np.testing.assert_allclose(result.persistence_rmse.sel(lead=2), expected, rtol=1e-4)
    np.testing.assert_allclose(result.rmse_ratio.sel(density=1)[1:], 1, rtol=1e-4)
    assert (result.rmse_ratio.sel(density=0.1)[1:] > 1).all()
    assert result.starts.values.tolist() == [5, 5, 4, 3, 2, 1]
    assert (result.samples == result.starts * 32 * 32).all()


def test_sweep_on_cluster_matches_local(ocean):
    maps = normalise(ocean.make_maps(4))
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = run_sweep(maps, scheduler=cluster.scheduler_address, **PERSISTENCE)
    xr.testing.assert_identical(remote, run_sweep(maps, **PERSISTENCE))


def test_sweep_rejects_equatorial_heights(ocean):
    maps = ocean.make_maps(3)
    with pytest.raises(GeoDinoError, match="from the equator"):
        run_sweep(normalise(maps.assign_coords(latitude=maps.latitude - 34)), **PERSISTENCE)


def test_sweep_of_weekly_maps_scores_observed_leads(ocean):
    weekly = normalise(ocean.make_maps(22).isel(time=slice(None, None, 7)))
    result = run_sweep(weekly, **PERSISTENCE)
    assert result.lead.values.tolist() == [0, 7]
    assert result.starts.values.tolist() == [3, 3]


@pytest.mark.parametrize(("days", "blocks"), [(30, 4), (44, 6)])
def test_intervals_require_five_blocks(ocean, days, blocks):
    maps = ocean.make_maps(days)
    maps["adt"] *= xr.DataArray(np.linspace(1, 2, days), dims="time")
    result = run_sweep(normalise(maps), every=7, days=1, **PERSISTENCE).sel(lead=1).squeeze()
    assert result.blocks == blocks
    assert bool(result.rmse_low < result.rmse < result.rmse_high) == (blocks >= 5)
    assert bool(result.rmse_low.isnull()) == (blocks < 5)


def test_sweep_scores_ensemble_mean_and_std(ocean):
    def forecast_ensemble(window, days):
        persisted = load_forecaster("persistence")(window, days)
        spread = {f"{name}_std": xr.full_like(persisted[name], 9) for name in persisted}
        return xr.concat([persisted + 1, persisted - 1], "member").assign(spread)

    methods = {"ensemble": forecast_ensemble, "single": load_forecaster("persistence")}
    result = (
        run_sweep(normalise(ocean.make_maps(3)), methods=methods, densities=1).sel(lead=1).squeeze()
    )
    np.testing.assert_allclose(result.rmse_ratio, 1, rtol=1e-3)
    np.testing.assert_array_equal(result.within_std, [1, np.nan])
    assert result.spread_error_ratio.isnull().values.tolist() == [False, True]
    assert result.crps[1] == pytest.approx(result.persistence_crps[1].item(), rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"densities": [0.5, 2]}, "density"),
        ({"densities": []}, "no density"),
        ({"methods": "magic"}, "Unknown method"),
        ({"methods": "oi"}, "needs altimeter tracks"),
        ({"sampling": "spiral"}, "Unknown sampling"),
        ({"start": "2024-01-03"}, "2024-01-01 to 2024-01-03"),
        ({"days": 31}, "from 1 to 30"),
        ({"seed": -1}, "seed=-1"),
        ({"threshold": "fast"}, "threshold='fast'"),
        ({"every": 0}, "1 or more"),
    ],
)
def test_sweep_rejects_invalid_options(ocean, options, message):
    with pytest.raises(GeoDinoError, match=message):
        run_sweep(normalise(ocean.make_maps(3)), **PERSISTENCE | options)


def test_sweep_command_writes_netcdf_csv_and_figure(tmp_path, capsys):
    options = "--bbox 15 22 32 39 --methods persistence --densities 0.5,1 --sampling random fixed"
    assert main(["sweep", *options.split(), "--every", "20", "--output", str(tmp_path)]) == 0
    assert "Bundled sample; 2 start dates" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "sweep.csv").set_index(["sampling", "density", "lead"])
    with xr.open_dataset(tmp_path / "sweep.nc") as result:
        stored = result.rmse.sel(sampling="fixed", density=0.5, lead=7).item()
        assert result.case_truth_ugos.lead == 7
        assert result.spectrum.notnull().all()
    assert len(table) == 2 * 2 * 11
    assert table.rmse["fixed", 0.5, 7] == pytest.approx(stored, rel=1e-5)
    by_density = open_scores(tmp_path / "sweep.nc").geodino.plot().axes[-3]
    expected = table.mse["random", :, 10]
    np.testing.assert_allclose(by_density.lines[0].get_ydata(), expected, rtol=1e-5)
    assert {identify_file(path) for path in tmp_path.iterdir()} == {SWEEP, FIGURE}


def test_sweep_command_keeps_foreign_table(tmp_path, capsys):
    (tmp_path / "sweep.csv").write_text("station,notes\n")
    assert main(["sweep", "--output", str(tmp_path)]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "sweep.csv").read_text() == "station,notes\n"


def test_forecasters_with_equal_keys_share_one_encoding(ocean):
    encoded = []

    class EncodingForecaster:
        def __init__(self, encoder_key):
            self.encoder_key = encoder_key

        def encode(self, window):
            encoded.append(self.encoder_key)
            return window

        def forecast_from(self, window, days):
            return load_forecaster("persistence")(window, days)

        __call__ = forecast_from

    methods = {name: EncodingForecaster(name[0]) for name in ("a1", "b1", "a2")}
    run_sweep(normalise(ocean.make_maps(2)), methods=methods, densities=1)
    assert encoded == ["a", "b"]
