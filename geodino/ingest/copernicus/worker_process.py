"""Run a request in a worker process, which the timeout can kill wherever it blocks.

`multiprocessing` is not used: it imports the caller's `__main__` again in the child, so any script
that opens Copernicus data at its top level would fail.
"""

import json
import logging
import subprocess
import sys
import threading
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from geodino.errors import GeoDinoError
from geodino.ingest.copernicus.credentials import Credentials, redact_credentials
from geodino.ingest.copernicus.request import NotYetPublished, Request
from geodino.runtime.progress import track_progress

logger = logging.getLogger(__name__)


def download_in_worker(
    request: Request, credentials: Credentials, timeout_minutes: float
) -> list[Path]:
    """Download `request` with a progress bar, and return its files in order of name."""
    with closing(run_worker_process(request, credentials, timeout_minutes)) as messages:
        days = track_progress(messages, "Downloading", total=next(messages)["day_count"])
        return sorted(Path(day["path"]) for day in days if day["path"])


def run_worker_process(
    request: Request, credentials: Credentials | None, timeout_minutes: float
) -> Generator[dict[str, Any], None, None]:
    """Start a worker, and relay its log records and its error.

    Args:
        request: What to download.
        credentials: Sent through a pipe, never a command line or a file. With None, the worker
            only queries the catalogue.
        timeout_minutes: Wall-clock time after which the worker is killed.

    Yields:
        `day_count` and `last_day` of the plan, then the `path` of each day (None if it is empty).
    """
    job = {
        "request": request.model_dump(mode="json"),
        "credentials": credentials and asdict(credentials),
    }
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __package__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as worker:
        assert worker.stdin and worker.stdout
        started, seconds = time.monotonic(), min(60 * timeout_minutes, threading.TIMEOUT_MAX)
        timer = threading.Timer(seconds, worker.kill)
        timer.start()
        last_output = ""  # of a worker that crashes, this is its exception
        try:
            print(json.dumps(job), file=worker.stdin, flush=True)
            for line in worker.stdout:
                # Any other line is a library's output, or was truncated by the timeout.
                match json.loads(line) if line.startswith("{") and line.endswith("}\n") else None:
                    case {"done": True}:
                        return
                    case {"error": text, **rest}:
                        raise (NotYetPublished if rest.get("retry_later") else GeoDinoError)(text)
                    case {"log": text, "level": level}:
                        logger.log(level, "%s", text)
                    case dict(message):
                        yield message
                    case _:
                        last_output = line.strip() or last_output
            status = worker.wait()
        finally:
            timer.cancel()
            worker.kill()
    if time.monotonic() - started >= seconds:
        raise GeoDinoError(
            f"The Copernicus download passed its deadline of {timeout_minutes:g} minutes; "
            "run it again to resume."
        )
    detail = redact_credentials(last_output, credentials) or "no output"
    is_import_error = detail.startswith(("ImportError", "ModuleNotFoundError"))
    remedy = "reinstall that package" if is_import_error else "run it again to resume"
    raise GeoDinoError(
        f"The Copernicus download stopped with status {status} ({detail}); {remedy}."
    )
