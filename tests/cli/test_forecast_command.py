import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import torch
import xarray as xr

import geodino
from geodino.cli import main

RELEASED_FORECAST = Path(__file__).parents[1] / "data" / "v0.1" / "forecast.nc"
SMALL = ["--bbox", "140", "146", "30", "36", "--days", "2"]
SAMPLE = ["--source", "sample"]


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def maps(directory):
    """Three daily files of height in the Ionian Sea."""
    sample = geodino.open_sample("mediterranean").drop_attrs(deep=False)
    sample = sample.sel(latitude=slice(33, 37), longitude=slice(16, 21))
    paths = [f"day{day}.nc" for day in range(3)]
    for day, path in enumerate(paths):
        sample.isel(time=[day]).to_netcdf(path)
    return paths


def test_sample_is_declared_in_name_file_and_summary(directory, capsys):
    assert main(["forecast", *SAMPLE, *SMALL, "--density", "0.5"]) == 0
    stem = "geodino_box_140E_146E_30N_36N_2019-02-23_sample"
    assert sorted(path.name for path in directory.iterdir()) == [f"{stem}.nc", f"{stem}.png"]
    forecast = geodino.open_forecast(f"{stem}.nc")
    assert "sample of 2019-02-23" in forecast.title
    assert "Copernicus" in forecast.credit
    assert forecast.observation_count == pytest.approx(24 * 24 / 2, rel=0.15)
    peak = float(((forecast.ugos**2 + forecast.vgos**2) ** 0.5).max())
    printed = capsys.readouterr().out
    for fact in ("sample", "2019-02-23", f"{forecast.observation_count} ", f"{peak:.2f} m/s", stem):
        assert fact in printed


def test_command_equals_accessor(maps):
    options = ["--density", "0.5", "--seed", "3", "--days", "2", "--no-plot"]
    assert main(["forecast", "--input", *maps, *options, "--output", "out.zarr"]) == 0
    expected = xr.open_mfdataset(maps).geodino.forecast(density=0.5, seed=3, days=2)
    xr.testing.assert_allclose(geodino.open_forecast("out.zarr"), expected)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--input missing.nc", "missing.nc"),
        ("--input truncated.nc", "truncated"),
        ("--input temperature.nc", "variable"),
        ("--input out.nc", "would replace an input"),
        ("--input day0.nc --output day0.nc --overwrite", "would replace an input"),
        ("--input day0.nc --output day1.nc", "--overwrite"),
        ("--input day0.nc --source sample", "only one"),
        ("--input day0.nc --region kuroshio", "covers"),
        ("--source sample --region atlantis", "Unknown region"),
        ("--source sample --bbox 10 20 15 25", "no sea"),
        ("--source sample --bbox 140 141 30 31 --density 1e-9", "No observations"),
        ("--source sample --date 2020-01-01", "2019-02-23"),
        ("--source sample --date soon", "soon"),
        ("--source sample --density 0", "density"),
        ("--source sample --density 1.5", "density"),
        ("--source sample --density nan", "density"),
        ("--source sample --density half", "--density"),
        ("--source sample --days 31", "0 to 30"),
        ("--source sample --days -1", "0 to 30"),
        ("--source sample --seed 99999999999999999999", "seed"),
        ("--source sample --days 30 --members 100", "over the limit"),
        ("--source sample --sampling grid", "sampling"),
        ("--source sample --model day0.nc", "model"),
        ("--source sample --mdt day0.nc", "--input"),
        ("--source sample --output out.txt", ".nc or .zarr"),
        ("--input day0.nc --output day1.nc/out.nc", "day1.nc"),
        ("--sauce sample", "--source"),
    ],
)
def test_bad_input_gives_one_line_and_keeps_output(maps, directory, capsys, arguments, cause):
    earlier = RELEASED_FORECAST.read_bytes()
    (directory / "out.nc").write_bytes(earlier)
    (directory / "truncated.nc").write_bytes(earlier[: len(earlier) // 2])
    xr.open_dataset(maps[0]).rename(adt="sst").drop_attrs().to_netcdf("temperature.nc")
    before = sorted(directory.iterdir())

    assert main(["forecast", "--output", "out.nc", *arguments.split()]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert sorted(directory.iterdir()) == before
    assert (directory / "out.nc").read_bytes() == earlier


def test_rerun_replaces_own_output_in_input_directory(maps):
    for days in (1, 0):
        assert main(f"forecast --input . --days {days} --no-plot --output out.nc".split()) == 0
    assert geodino.open_forecast("out.nc").time.size == 1


def test_user_figure_is_replaced_only_with_overwrite(maps, directory, capsys):
    (directory / "out.png").write_text("a user's figure")
    arguments = ["forecast", "--input", *maps, "--days", "0", "--output", "out.nc"]
    assert main(arguments) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert not (directory / "out.nc").exists()
    assert main([*arguments, "--overwrite"]) == 0
    assert (directory / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "message", ["CUDA out of memory.", "DefaultCPUAllocator: not enough memory"]
)
def test_torch_allocation_failure_is_one_line(monkeypatch, capsys, message):
    def fail_allocation(*_):
        raise torch.OutOfMemoryError(message) if "CUDA" in message else RuntimeError(message)

    monkeypatch.setattr("geodino.ocean.inference.forecast.run_forecast", fail_allocation)
    assert main(["forecast", *SAMPLE, *SMALL]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "Out of memory" in line


def test_version_option_prints_package_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out.strip() == geodino.__version__ == metadata.version("geodino")


def test_help_imports_no_heavy_module():
    heavy = {"torch", "matplotlib", "cartopy", "distributed", "copernicusmarine"}
    script = "import sys, geodino.cli; geodino.cli.main(['--help']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "geodino.accessor" in modules
    assert heavy.isdisjoint(modules)


def test_regional_forecast_imports_neither_dask_nor_xarray_plugins():
    """Once dask or pint is imported, xarray imports dask.array: about a second in all."""
    arguments = ["forecast", *SAMPLE, *SMALL, "--no-plot"]
    script = f"import sys, geodino.cli; geodino.cli.main({arguments}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "geodino.runtime.datasets" in modules
    assert {"dask", "distributed", "pint", "cfgrib", "rioxarray", "zarr"}.isdisjoint(modules)


def test_package_imports_without_xarray():
    script = "import sys; sys.modules['xarray'] = None; import geodino; print(geodino.__name__)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "geodino\n"
