"""Cases from URLs and zip archives, checked and then kept in the cache under their SHA-256."""

import hashlib
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from urllib.parse import urlsplit

from filelock import FileLock
from platformdirs import user_cache_path

from geodino.errors import GeoDinoError
from geodino.fields.fds.index import resolve_member_path
from geodino.runtime.atomic_write import write_atomically

MAX_BYTES = 50_000_000_000  # of a download, and of an archive once it is unpacked
MAX_MEMBERS = 100_000
TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 2**20


def resolve_case(case: str, sha256: str | None) -> Path:
    """Return the local path of `case`, after any download, check of `sha256` and extraction."""
    if sha256 is not None:
        sha256 = sha256.strip().lower().removeprefix("sha256:")
        if not re.fullmatch("[0-9a-f]{64}", sha256):
            raise GeoDinoError("`sha256` is not 64 hexadecimal digits; copy it from the publisher.")
    if "://" in case:
        if not case.lower().startswith(("http://", "https://")):
            raise GeoDinoError("Only http and https URLs are fetched; give one, or a local path.")
        if sha256 is None:
            raise GeoDinoError("A URL needs its checksum; give the file's SHA-256 as `sha256`.")
        return _get_cached_directory(sha256, lambda directory: _fetch_case(case, sha256, directory))
    path = Path(case).expanduser()
    if path.suffix.lower() == ".zip" and path.is_file():
        return _get_cached_directory(
            _verify_checksum(path, sha256), lambda directory: _extract_archive(path, directory)
        )
    if sha256 and path.is_dir():
        raise GeoDinoError(f"{path} is a directory, which has no checksum; leave out `sha256`.")
    if sha256 and path.exists():
        _verify_checksum(path, sha256)
    return path


def _get_cached_directory(digest: str, populate: Callable[[Path], None]) -> Path:
    directory = user_cache_path("geodino") / "fds" / digest
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.with_suffix(".lock")):
        if not directory.exists():
            with write_atomically(directory) as staged:
                staged.mkdir()
                populate(staged)
    return directory


def _verify_checksum(path: Path, expected: str | None) -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if expected not in (None, digest):
        raise GeoDinoError(
            f"{path.name} has the SHA-256 {digest}, not {expected}; "
            "fetch it again, or check the sum with its publisher."
        )
    return digest


def _fetch_case(url: str, sha256: str, directory: Path) -> None:
    import pooch

    def check_size(_: int = 0) -> None:
        received_bytes = sum(path.stat().st_size for path in directory.iterdir())
        _check_size_limit(max(progress.total, received_bytes), "The download")

    # pooch reports each chunk to this progress bar.
    progress = SimpleNamespace(total=0, update=check_size, reset=check_size, close=check_size)
    downloader = pooch.HTTPDownloader(progress, _CHUNK_BYTES, timeout=TIMEOUT_SECONDS)
    pooch.get_logger().setLevel("WARNING")  # it logs the URL, which may contain a token
    try:
        file = directory / _get_file_name(url)
        pooch.retrieve(url, sha256, file.name, directory, downloader=downloader)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__  # without the URL
        cause = getattr(getattr(error, "response", None), "reason", cause)
        cause = "its SHA-256 differs from `sha256`" if "SHA256" in str(error) else cause
        raise GeoDinoError(f"The download failed ({cause}); check the URL and retry.") from None
    if file.suffix == ".zip":  # moved to the staging directory, which is then deleted
        _extract_archive(file.rename(directory.parent / file.name), directory)


def _get_file_name(url: str) -> str:
    path = PurePosixPath(urlsplit(url).path)
    stem = re.sub(r"[^A-Za-z0-9_-]", "", path.stem.removesuffix("_fds")).lstrip("_") or "case"
    return stem + {".nc": ".nc", ".npy": "_fds.npy"}.get(path.suffix.lower(), ".zip")


def _extract_archive(path: Path, directory: Path) -> None:
    """`zipfile` makes no links, and writes no more of a member than its declared size."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if len(members) > MAX_MEMBERS:
                raise GeoDinoError(
                    f"{path.name} has over {MAX_MEMBERS:,} files; unpack the case that you need."
                )
            _check_size_limit(size := sum(member.file_size for member in members), path.name)
            if size > shutil.disk_usage(directory).free:
                raise GeoDinoError(
                    f"{path.name} needs {size:,} free bytes in {directory.parents[1]}."
                )
            for member in members:
                resolve_member_path(directory, member.filename)
            archive.extractall(directory)
    except (
        *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
        *(OSError, EOFError, RuntimeError, ValueError),
    ) as error:
        raise GeoDinoError(
            f"{path.name} cannot be unpacked ({error}); give a whole zip archive with no password."
        ) from error


def _check_size_limit(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise GeoDinoError(
            f"{name} needs over {MAX_BYTES:,} bytes, the limit; fetch and unpack it yourself."
        )
