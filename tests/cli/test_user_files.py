"""Property: no command changes a file that Geo-DINO did not write."""

import random
from pathlib import Path

import pytest
import xarray as xr
from PIL import Image

from geodino.cli import COMMANDS, main

FIELD_MODEL = "benchmark/runs/small-6f23f6695292.safetensors"
FORECAST = "forecast --input maps.nc --days 0"
# Each command line, and the paths that it writes. "{}" stands for each of them in turn.
CASES = {
    FORECAST: "geodino_input_2005-06-20_sample.nc geodino_input_2005-06-20_sample.png",
    f"{FORECAST} --output out.zarr": "out.zarr out.png",
    f"forecast --input simulation.nc --model {FIELD_MODEL} --output out.nc": "out.nc out.png",
    "sweep --input maps.nc --output out": "out/sweep.nc out/sweep.csv out/sweep.png",
    "verify forecast.nc --against maps.nc --output {}": "out.csv out.png",
    "plot forecast.nc": "forecast_map.png",
    "plot forecast.nc --animate": "forecast.gif",
    "plot forecast.nc --output {}": "out.pdf out.svg out.jpg",
    "site forecast.nc --at 38.5 5 --output {}": "out.csv out.png",
    "route forecast.nc --waypoints route.csv --output {}": "out.csv out.png",
    "drift forecast.nc --at 38.5 5 --output {}": "out.nc out.geojson out.png",
    "eddies forecast.nc --output {}": "out.csv out.geojson",
    "export forecast.nc --output {}": "out.csv out.grb2 out.tif",
    "simulate li --output {}": "out.nc",
    "train fields.toml": "out.safetensors",
    "train ocean.toml": "out.safetensors",
    "benchmark mcwilliams --input simulation.nc --models dino --minutes 0.001 --output out": (
        "out/scores.csv out/summary.csv out/fields.png out/runs/persistence.nc"
    ),
    "daily daily.toml": "out/index.html out/bay/latest.nc out/bay/scorecard.csv",
}
INPUTS = {
    "route.csv": "latitude,longitude\n38,4\n39,6\n",
    "fields.toml": 'output = "out.safetensors"\nwork = "work"\nfields.files = ["simulation.nc"]',
    "ocean.toml": 'output = "out.safetensors"\nwork = "work"\n[[data]]\nfiles = ["maps.nc"]',
    "daily.toml": 'output = "out"\n[regions.bay]\nbbox = [4, 6, 38, 39]\ninput = "daily/incoming"',
}


def write_user_file(path, rng):
    """Write a valid file of the suffix's type or arbitrary bytes, directly or behind a link."""
    path.parent.mkdir(parents=True, exist_ok=True)
    target = Path(f"user{path.suffix}").absolute() if rng.random() < 1 / 3 else path
    dataset = xr.Dataset({"ugos": ("time", [rng.random()])}, attrs={"source": "Geo-DINO"})
    if path.suffix == ".zarr":
        dataset.to_zarr(target, zarr_format=2)
    elif rng.random() < 1 / 3:
        target.write_bytes(rng.randbytes(rng.randint(1, 1000)))
    elif path.suffix == ".nc":
        dataset.to_netcdf(target)
    elif path.suffix in Image.registered_extensions().keys() - {".grb2"}:
        Image.new("RGB", (8, 8)).save(target, dpi=(130, 130))
    else:
        target.write_text("time,latitude,longitude,speed_m_s\n2005-06-14,38,5,0.2\n")
    if target != path:
        path.symlink_to(target)


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_every_command_is_covered():
    # `download` needs a server, and is tested with the Copernicus client.
    covered = {command.split()[0] for command in CASES} | {"download"}
    assert covered == {command.__name__ for command in COMMANDS}


@pytest.mark.parametrize(
    ("command", "output"),
    [(command, output) for command, outputs in CASES.items() for output in outputs.split()],
)
def test_user_file_is_never_changed(released_data, monkeypatch, capsys, caplog, command, output):
    monkeypatch.chdir(released_data)
    for name, text in INPUTS.items():
        Path(name).write_text(text)
    write_user_file(Path(output), random.Random(command + output))
    expected = read_files()

    assert main(command.format(output).split()) == 1
    assert Path(output).name in capsys.readouterr().err + caplog.text
    assert read_files().items() >= expected.items()
