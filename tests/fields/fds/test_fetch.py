import hashlib
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from geodino import GeoDinoError, open_fds
from geodino.fields.fds import fetch


def compute_sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def archive(run):
    run.add_mesh().add_slice(y=1)
    return Path(shutil.make_archive(run.directory, "zip", run.directory.parent, "room"))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        if self.server.content is None:
            return self.send_error(404)
        self.send_response(200)
        if self.server.length is not None:
            self.send_header("Content-Length", self.server.length)
        self.end_headers()
        return self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(archive, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.length, server.requests = archive.read_bytes(), None, 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_archive_equals_its_directory(run, archive):
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("__MACOSX/room/._room.smv", "")
        file.writestr("room/._room.smv", "")
    checksum = "SHA256:" + compute_sha256(archive.read_bytes()).upper()
    xr.testing.assert_identical(open_fds(archive, sha256=checksum), open_fds(run.directory))


def test_within_selects_case_in_archive(archive):
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("hall/hall.smv", "")
    with pytest.raises(GeoDinoError, match="holds hall, room"):
        open_fds(archive)
    assert open_fds(archive, within="room").title == "Two rooms"


def test_url_is_downloaded_once(run, server):
    for _ in range(2):
        case = open_fds(f"{server.url}/files/1?download=1", sha256=compute_sha256(server.content))
        xr.testing.assert_identical(case, open_fds(run.directory))
    assert server.requests == 1


def test_url_of_npy_file_opens(server, tmp_path):
    np.save(tmp_path / "a.npy", np.ones((1, 1, 2, 2, 3)))
    server.content = (tmp_path / "a.npy").read_bytes()
    case = open_fds(f"{server.url}/a7_fds.npy", sha256=compute_sha256(server.content))
    assert list(case.trajectory) == ["a7_fds/0"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"content": b"<html>Sign in</html>"}, "SHA-256 differs"),
        ({"content": None}, "Not Found"),
        ({"length": 4000}, "download failed"),
        ({"length": 10**12, "content": bytes(2**21)}, "the limit"),
        ({"content": bytes(6000)}, "the limit"),
    ],
)
def test_failed_download_leaves_cache_empty(server, cache, monkeypatch, capfd, fault, message):
    monkeypatch.setattr(fetch, "MAX_BYTES", 5000)
    checksum = compute_sha256(server.content)
    vars(server).update(fault)
    with pytest.raises(GeoDinoError, match=message) as error:
        open_fds(f"{server.url}/room.zip?token=hidden", sha256=checksum)
    assert "hidden" not in str(error.value) + capfd.readouterr().err
    assert {path.suffix for path in cache.iterdir()} <= {".lock"}


def test_checksums_are_required_and_checked(run, archive, server):
    for case, checksum, message in [
        (f"{server.url}/room.zip", None, "needs its checksum"),
        (archive.as_uri(), "0" * 64, "Only http"),
        (archive, "abc", "64 hexadecimal"),
        (archive, "0" * 64, "has the SHA-256"),
        (run.smv, "0" * 64, "has the SHA-256"),
        (run.directory, "0" * 64, "is a directory"),
    ]:
        with pytest.raises(GeoDinoError, match=message):
            open_fds(case, sha256=checksum)
    assert server.requests == 0


@pytest.mark.parametrize("name", ["../escaped", "{directory}/escaped", "room\\..\\..\\escaped"])
def test_member_outside_directory_is_refused(archive, tmp_path, name):
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr(name.format(directory=tmp_path), "")
    with pytest.raises(GeoDinoError, match="outside"):
        open_fds(archive)
    assert not list(tmp_path.rglob("*escaped"))


@pytest.mark.parametrize(("limit", "message"), [("MAX_BYTES", "bytes"), ("MAX_MEMBERS", "files")])
def test_archive_over_limit_is_refused(archive, monkeypatch, limit, message):
    monkeypatch.setattr(fetch, limit, 2)
    with pytest.raises(GeoDinoError, match=f"over 2 {message}"):
        open_fds(archive)
