"""Every test here runs in an empty home, and fails if anything tries to leave loopback."""

import os
import threading
from pathlib import Path

import pandas as pd
import pytest

from geodino.ingest.copernicus import cache
from geodino.ingest.copernicus.request import PRODUCTS

from .service import PASSWORD, USERNAME, Service
from .site import loopback
from .stores import Maps

[(MULTI_YEAR, NEAR_REAL_TIME)] = PRODUCTS["maps"]


@pytest.fixture(scope="session")
def server():
    loopback.install_guard()
    with Service() as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        yield service
        service.shutdown()


@pytest.fixture(autouse=True)
def home(server, tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("COPERNICUS", "XDG_", "AWS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    home, escapes = tmp_path / "home", tmp_path / "escapes"
    home.mkdir()
    for name in ("HOME", "USERPROFILE", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("COPERNICUSMARINE_CONFIG_URL", f"{server.url}/config")
    monkeypatch.setenv("PYTHONPATH", str(Path(loopback.__file__).parent), prepend=os.pathsep)
    monkeypatch.setenv(loopback.SERVER, server.url)
    monkeypatch.setenv(loopback.ESCAPES, str(escapes))
    yield home
    assert not escapes.exists(), escapes.read_text()


@pytest.fixture
def service(server, monkeypatch):
    """Copernicus with global maps to 10 March 2026, and a user who is logged in."""
    monkeypatch.setenv("COPERNICUSMARINE_SERVICE_USERNAME", USERNAME)
    monkeypatch.setenv("COPERNICUSMARINE_SERVICE_PASSWORD", PASSWORD)
    server.reset(
        {
            MULTI_YEAR: Maps(pd.date_range("2025-12-01", "2026-02-10"), "202411", offset=0.05),
            NEAR_REAL_TIME: Maps(pd.date_range("2026-02-01", "2026-03-10")),
        }
    )
    yield server
    server.released.set()


@pytest.fixture
def in_process(service, monkeypatch):
    """The same service, with the toolbox run in this process to spare each test its import."""
    loopback.redirect_toolbox()
    from geodino.ingest.copernicus.download import download_plan
    from geodino.ingest.copernicus.plan import build_plan

    def download_in_process(request, credentials, timeout_minutes):
        return sorted(filter(None, download_plan(request, build_plan(request), credentials)))

    monkeypatch.setattr(cache, "download_in_worker", download_in_process)
    return service
