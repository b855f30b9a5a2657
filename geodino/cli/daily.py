"""`geodino daily`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from geodino.cli import options

NOTHING_NEW_STATUS = 75  # EX_TEMPFAIL: try again later


def daily(
    config: Annotated[Path, Argument(metavar="CONFIG.toml", help="The regions and the output.")],
    date: Annotated[
        str | None,
        Option(metavar="YYYY-MM-DD", help="The start day.", show_default="the newest observed"),
    ] = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Forecast from the newest observations, score earlier forecasts, and publish a page.

    It is safe to poll. The exit status is 0 when done, 75 when there is nothing new yet, and 1
    when anything failed or a feed has stopped.

    Example: geodino daily configs/daily.toml
    """
    from geodino.ocean.daily.job import JobStatus, run_daily
    from geodino.ocean.daily.settings import DailyConfig
    from geodino.runtime.config import load_config

    settings = load_config(config, DailyConfig)
    settings.scheduler = scheduler or settings.scheduler
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z")
    for handler in logging.getLogger().handlers:
        handler.setFormatter(formatter)
    statuses = {JobStatus.DONE: 0, JobStatus.NOTHING_NEW: NOTHING_NEW_STATUS, JobStatus.FAILED: 1}
    raise Exit(statuses[run_daily(settings, date)])
