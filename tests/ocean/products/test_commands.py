import subprocess
import sys

import pytest

import geodino
from geodino.cli import main


@pytest.fixture(autouse=True)
def working_directory(make_uniform_forecast, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    forecast = make_uniform_forecast(0, 0.5, (-50, -44, -45, -40), days=2, offsets=[0, 0.2])
    geodino.write_forecast(forecast, "forecast.nc")
    (tmp_path / "route.csv").write_text("lat,lon\n-44,-47\n-43,-47\n")


COMMANDS = {
    "site forecast.nc --at -43 -47 --threshold 1.2kn": "Above 1.2 kn on any day: 50%",
    "route forecast.nc --waypoints route.csv --speed 10kn": "still water: +0.6 h",
    "drift forecast.nc --at -43 313 --days 1": "42.53°S 46.89°W",
    "eddies forecast.nc": "0 eddies over 3 days",
    "export forecast.nc --output currents.csv": "Wrote currents.csv",
}


def test_commands_answer_without_torch_or_matplotlib():
    script = (
        "import sys; from geodino.cli import main\n"
        f"assert not any(main(command.split()) for command in {list(COMMANDS)})\n"
        "assert not {'torch', 'matplotlib', 'dask'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    assert [text for text in COMMANDS.values() if text not in result.stdout] == []


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("site forecast.nc --at -47 -43", "outside the forecast"),
        ("drift forecast.nc --at nan 0", "outside the forecast"),
        ("drift forecast.nc --at -43 -47 --output forecast.nc --overwrite", "replace an input"),
        ("route forecast.nc --waypoints route.csv --output route.csv", "replace an input"),
        ("site forecast.nc --at -43 -47 --output route.csv", "--overwrite"),
        ("eddies forecast.nc --front 9 --output a.geojson", "No contour"),
        ("export forecast.nc --output a.kml", "Cannot tell a format"),
        ("export forecast.nc --output a.csv --member 2", "has 2 members"),
    ],
)
def test_invalid_request_is_one_line_error(command, message, capsys):
    assert main(command.split()) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def test_accessor_reads_forecast_of_first_release(released_data):
    forecast = geodino.open_forecast(released_data / "forecast.nc")
    cell = forecast.isel({dim: forecast.sizes[dim] // 2 for dim in ("latitude", "longitude")})
    site = forecast.geodino.extract_site(cell.latitude, cell.longitude)
    expected = cell.ugos.mean("member") if "member" in cell.dims else cell.ugos
    assert site.east.values == pytest.approx(expected.values, abs=1e-6)
