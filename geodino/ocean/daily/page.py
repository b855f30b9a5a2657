"""The files at the top of the site: the page, Bokeh's scripts, outlook.json and alerts.atom."""

import json
from dataclasses import dataclass, field
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import jinja2

from geodino.ocean.daily.archive import (
    FORECAST_FILE,
    OUTLOOK,
    Archive,
    Run,
    check_replaceable,
    write_if_changed,
)
from geodino.ocean.daily.outlook import DISCLAIMER, render_alert_feed
from geodino.ocean.daily.scorecard import GROUP_COLUMNS, RECENT_DAYS, pool_recent_scores
from geodino.ocean.daily.settings import DailyConfig
from geodino.ocean.daily.view import read_outlook
from geodino.ocean.products.quantities import KNOT
from geodino.runtime.formats import DAILY_OUTLOOK

PAGE, ALERTS = "index.html", "alerts.atom"
GENERATOR = '<meta name="generator" content="geodino daily">'
LISTED_RUN_COUNT = 60
ALERT_RUN_COUNT = 14

_MARKERS = {PAGE: GENERATOR, OUTLOOK: DAILY_OUTLOOK.name, ALERTS: "<generator>geodino daily<"}
_FORMAT_NAMES = {".nc": "NetCDF", ".grb2": "GRIB2", ".tif": "GeoTIFF", ".csv": "CSV"}


@dataclass
class Section:
    """The state of a region after a run.

    Attributes:
        runs: Its runs, oldest first.
        notices: The faults of its input; None if this run did not read the input.
        has_failed: Whether any step failed.
        has_stopped: Whether its newest day is older than `max_age_days`.
    """

    name: str
    archive: Archive
    runs: list[Run] = field(default_factory=list)
    notices: list[str] | None = None
    has_failed: bool = False
    has_stopped: bool = False


def check_page_paths(output_directory: Path) -> None:
    """Raise GeoDinoError if `update_page` would replace a file that the job did not write."""
    for name, marker in _MARKERS.items():
        check_replaceable(output_directory / name, marker)


def update_page(settings: DailyConfig, sections: list[Section]) -> bool:
    """Write the top-level files, and return whether any changed.

    They do not depend on the current time: the browser computes the age of the data.
    """
    if not any(section.runs for section in sections) and not (settings.output / PAGE).exists():
        return False
    regions: list[dict[str, Any]] = []
    summaries, alerts = [], []
    for section in sections:
        runs = _list_viewable_runs(section)
        region = _describe_region(section, settings)
        regions.append(
            region
            | {
                "runs": [_describe_run(section, run, outlook) for run, outlook in runs],
                "scorecards": _list_scorecards(section.runs),
            }
        )
        summaries.append(region | (_summarise_run(section, *runs[0]) if runs else {"sites": []}))
        alerts += [outlook for _, outlook in runs[:ALERT_RUN_COUNT]]

    summary = {"title": settings.title, "disclaimer": DISCLAIMER, "regions": summaries}
    titles = {region["name"]: region["title"] for region in regions}
    updated = max((each["issued_at"] for each in alerts), default="1970-01-01T00:00:00Z")
    scripts = _copy_bokeh_scripts(settings.output)
    texts = {
        OUTLOOK: json.dumps(DAILY_OUTLOOK.attributes | summary, indent=1),
        ALERTS: render_alert_feed(settings.title, alerts, titles, updated),
        PAGE: _render_page(settings, regions, summaries, scripts),
    }
    return sum(write_if_changed(settings.output / name, texts[name]) for name in texts) > 0


def _list_viewable_runs(section: Section) -> list[tuple[Run, dict[str, Any]]]:
    """Return the recent runs that have page data, newest first, each with its outlook."""
    runs = section.runs[-LISTED_RUN_COUNT:][::-1]
    return [
        (run, outlook)
        for run in runs
        if section.archive.get_path(run.start, FORECAST_FILE).exists()
        and (outlook := read_outlook(section.archive, run))
    ]


def _describe_region(section: Section, settings: DailyConfig) -> dict[str, Any]:
    """Error messages hold paths, so they stay in the log."""
    notices = section.notices
    if notices is None:
        notices = section.runs[-1].notices if section.runs else []
    status, failure = "ok", None
    if section.has_stopped:
        status = "stopped"
        failure = f"No usable observations have arrived since {section.runs[-1].start}."
    elif section.has_failed:
        status, failure = "failed", "The last update of this region failed."
    return {
        "name": section.name,
        "title": settings.regions[section.name].get_title(section.name),
        "status": status,
        "failure": failure,
        "notices": notices,
    }


def _describe_run(section: Section, run: Run, outlook: dict[str, Any]) -> dict[str, Any]:
    archive = section.archive
    paths = [archive.get_path(run.start, FORECAST_FILE), *archive.list_exports(run.start)]
    keys = {"start", "issue", "issued_at", "caught_up", "is_complete", "rejections", "credit"}
    return run.model_dump(mode="json", include=keys) | {
        "version": outlook["forecast_key"] + outlook["sites_key"],
        "downloads": [
            {
                "format": _FORMAT_NAMES[path.suffix],
                "url": f"{section.name}/{run.start}/{path.name}",
                "bytes": path.stat().st_size,
            }
            for path in paths
        ],
    }


def _summarise_run(section: Section, run: Run, outlook: dict[str, Any]) -> dict[str, Any]:
    description = _describe_run(section, run, outlook)
    del description["version"]
    return description | {"sites": outlook["sites"]}


def _list_scorecards(runs: list[Run]) -> list[dict[str, Any]]:
    """Return one scorecard for each model, box and kind of truth, the current ones first."""
    scorecards = [
        dict(zip(GROUP_COLUMNS, key, strict=True))
        | rows[["lead", "rmse", "persistence_rmse", "forecasts"]].to_dict("list")
        | {"last_start": rows.last_start.max()}
        for key, rows in pool_recent_scores(runs).groupby(GROUP_COLUMNS)
    ]
    return sorted(scorecards, key=lambda s: (s["last_start"], s["truth"] == "maps"), reverse=True)


def _copy_bokeh_scripts(output_directory: Path) -> list[str]:
    """Copy BokehJS from the installed package, without its slow import, and return the names."""
    bokeh, names = distribution("bokeh"), []
    for bundle in ("bokeh", "bokeh-api"):
        names.append(f"{bundle}-{bokeh.version}.min.js")
        if not (output_directory / names[-1]).exists():
            source = bokeh.locate_file(f"bokeh/server/static/js/{bundle}.min.js")
            write_if_changed(output_directory / names[-1], source.read_text(encoding="utf-8"))
    return names


def _render_page(
    settings: DailyConfig,
    regions: list[dict[str, Any]],
    summaries: list[dict[str, Any]],
    scripts: list[str],
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("geodino.ocean.daily", "web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    manifest = {"units": settings.units, "knot": KNOT}
    return environment.get_template("page.html").render(
        generator=GENERATOR,
        title=settings.title,
        disclaimer=DISCLAIMER,
        recent_days=RECENT_DAYS,
        scripts=scripts,
        summaries=summaries,
        manifest=manifest | {"regions": regions},
    )
