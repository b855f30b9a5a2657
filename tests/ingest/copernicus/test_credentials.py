import base64
import shutil
import subprocess
import sys

import pytest

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box
from geodino.ingest.copernicus import open_default_observations
from geodino.ingest.copernicus.credentials import Credentials, find_credentials

from .conftest import NEAR_REAL_TIME

BOX = Box(160, 164, 40, 44)
TOOLBOX_FILE = ".copernicusmarine/.copernicusmarine-credentials"


def write_file(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (TOOLBOX_FILE, base64.b64encode(b"[credentials]\nusername=ada\npassword=p%ss\n")),
        ("motuclient/motuclient-python.ini", b"[Main]\nuser=ada\npwd=p%ss\n"),
        (".netrc", b"machine auth.marine.copernicus.eu login ada password p%ss\n"),
    ],
)
def test_find_credentials_reads_each_file_format(home, name, content):
    write_file(home / name, content)
    assert find_credentials() == Credentials("ada", "p%ss")
    assert "p%ss" not in repr(find_credentials())


@pytest.mark.parametrize("content", [b"default login me password mine\n", b"not a netrc \xff"])
def test_find_credentials_ignores_other_netrc_hosts(home, content):
    write_file(home / ".netrc", content)
    assert find_credentials() is None


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (TOOLBOX_FILE, b""),
        (TOOLBOX_FILE, base64.b64encode(b"password=hunter2")),
        (".netrc", b"machine auth.marine.copernicus.eu login ada password my hunter2\n"),
    ],
)
def test_malformed_credential_file_raises_without_quoting_it(home, name, content):
    write_file(home / name, content)
    with pytest.raises(GeoDinoError, match="no usable Copernicus login") as caught:
        open_default_observations(None, BOX)
    assert "hunter2" not in str(caught.value)
    assert caught.value.__context__ is None


@pytest.mark.parametrize("variables", [{"USERNAME": "", "PASSWORD": ""}, {"USERNAME": "ada"}])
def test_empty_credential_variable_raises(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"COPERNICUSMARINE_SERVICE_{name}", value)
    with pytest.raises(GeoDinoError, match=r"no value in .*_PASSWORD"):
        open_default_observations(None, BOX)


def test_default_source_without_credentials_is_sample_and_writes_nothing(home):
    script = (
        "import sys; from geodino.ingest.copernicus import open_default_observations;"
        "assert open_default_observations(None, None).sample;"
        "assert 'copernicusmarine' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert not list(home.iterdir())


def test_copernicus_source_without_credentials_raises():
    with pytest.raises(GeoDinoError, match="No Copernicus login"):
        open_default_observations("copernicus", BOX)


def test_default_request_has_margin_and_later_requires_credentials(in_process, home, monkeypatch):
    maps = open_default_observations(None, BOX, "2026-03-05")
    assert list(maps.time.dt.strftime("%F")[[0, -1]]) == ["2026-02-20", "2026-03-05"]
    assert maps.longitude[0] < BOX.west - 1 and maps.latitude[-1] > BOX.north + 1
    assert not maps.attrs.get("sample")
    monkeypatch.delenv("COPERNICUSMARINE_SERVICE_USERNAME")
    monkeypatch.delenv("COPERNICUSMARINE_SERVICE_PASSWORD")
    shutil.rmtree(home / ".cache", ignore_errors=True)
    with pytest.raises(GeoDinoError, match="used here before is gone"):
        open_default_observations(None, BOX)
    assert open_default_observations("sample", BOX).sample


def test_unlisted_near_real_time_dataset_raises(in_process):
    del in_process.stores[NEAR_REAL_TIME]
    with pytest.raises(GeoDinoError, match="does not list"):
        open_default_observations(None, BOX)
