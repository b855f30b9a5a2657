"""The worker process: reads one JSON job from standard input, and writes JSON lines."""

import json
import logging
import os
import sys
import threading
from typing import Any

from geodino.errors import GeoDinoError
from geodino.ingest.copernicus.credentials import Credentials
from geodino.ingest.copernicus.download import download_plan
from geodino.ingest.copernicus.plan import build_plan
from geodino.ingest.copernicus.request import NotYetPublished, Request


def send_message(**message: Any) -> None:
    # One write, from a new line, since libraries write to the same pipe.
    print(f"\n{json.dumps(message, default=str)}\n", end="", flush=True)


class ParentLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        send_message(log=record.getMessage(), level=record.levelno)


def exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns only when the parent's end of the pipe closes
    os._exit(1)


def run_job(request: Request, credentials: dict[str, str] | None) -> None:
    """Send the size of the plan and then, given `credentials`, the path of each of its days."""
    try:
        plan = build_plan(request)
        required = [each for each in plan if not each.is_optional] or plan
        send_message(
            day_count=sum(len(each.days) for each in plan),
            last_day=max(each.days[-1] for each in required),
        )
        for path in download_plan(request, plan, Credentials(**credentials)) if credentials else ():
            send_message(path=path)
        send_message(done=True)
    except GeoDinoError as error:
        send_message(error=error, retry_later=isinstance(error, NotYetPublished))
    except (OSError, RuntimeError) as error:  # the NetCDF library raises either on a full disk
        send_message(
            error=f"Cannot write in {request.directory} ({error}); "
            "check its permissions and free space."
        )


if __name__ == "__main__":
    job = json.loads(sys.stdin.readline())
    threading.Thread(target=exit_with_parent, daemon=True).start()
    logging.getLogger("geodino").addHandler(ParentLogHandler())
    logging.getLogger("geodino").setLevel(logging.INFO)
    run_job(Request(**job["request"]), job["credentials"])
