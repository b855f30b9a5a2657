"""Downloads as users run them: from the command line, with the toolbox in a child process."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import xarray as xr

from geodino.cli import main

from .service import PASSWORD, STALL
from .site import loopback

BOX = ["--bbox", "160", "164", "40", "44"]


def test_download_does_not_expose_password(service, tmp_path, capfd, caplog):
    arguments = ["--start", "2026-03-08", "--end", "2026-03-10", "--output", str(tmp_path / "maps")]
    assert main(["download", *BOX, *arguments]) == 0
    out, err = capfd.readouterr()
    assert "3 files" in out
    assert "downloading 3 of 3 days" in caplog.text
    assert PASSWORD not in out + err + caplog.text
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in files)


def test_forecast_without_input_starts_from_newest_map(service, tmp_path):
    path = tmp_path / "forecast.nc"
    assert main(["forecast", *BOX, "--days", "1", "--no-plot", "--output", str(path)]) == 0
    forecast = xr.load_dataset(path)
    assert forecast.forecast_reference_time.dt.strftime("%F") == "2026-03-10"
    assert (forecast.longitude[0], forecast.longitude[-1]) == (160.25, 163.75)
    assert "Generated using E.U. Copernicus Marine Service Information" in str(forecast.attrs)


def test_worker_error_prints_one_line(service, tmp_path, capfd):
    (tmp_path / "file").touch()
    assert main(["download", *BOX, "--start", "2026-03-10", "--output", f"{tmp_path}/file/x"]) == 1
    [line] = [line for line in capfd.readouterr().err.splitlines() if "Error" in line]
    assert "Cannot write in" in line


def test_timeout_kills_stalled_worker(service, tmp_path, capfd):
    service.faults["."] = STALL
    others = set(psutil.Process().children())
    assert main(["download", *BOX, "--deadline-minutes", "0.05", "--output", str(tmp_path)]) == 1
    assert "passed its deadline" in capfd.readouterr().err
    assert set(psutil.Process().children()) <= others


def test_worker_hides_password_and_exits_with_parent(service, tmp_path):
    service.faults["/token"] = STALL
    script = "from geodino.cli import main; main()"
    command = [sys.executable, "-c", script, "download", *BOX, "--output", tmp_path]
    with subprocess.Popen(command) as parent:
        try:
            assert service.stalled.wait(120)
            [child] = psutil.Process(parent.pid).children()
            assert PASSWORD not in " ".join(child.cmdline())
        finally:
            parent.kill()
    psutil.wait_procs([child], timeout=5)
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


def test_loopback_guard_applies_to_subprocesses():
    # The audit events are raised by hand, so even a broken guard would send nothing.
    look_up = "import sys; sys.audit('socket.getaddrinfo', 'host.invalid', 443, 0, 0, 0)"
    assert subprocess.run([sys.executable, "-c", look_up], capture_output=True).returncode == 1
    with pytest.raises(PermissionError):
        sys.audit("socket.connect", None, ("host.invalid", 443))
    escapes = Path(os.environ[loopback.ESCAPES])
    assert len(escapes.read_text().splitlines()) == 2
    escapes.unlink()


def test_worker_import_error_is_reported(service, tmp_path, monkeypatch, capfd):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "copernicusmarine.py").write_text("import absent_dependency")
    # Without the toolbox there is nothing to redirect, so the start-up hook is left out.
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "broken"))
    assert main(["download", *BOX, "--output", str(tmp_path / "maps")]) == 1
    assert "No module named 'absent_dependency'); reinstall" in capfd.readouterr().err
