"""Each site's outlook: daily values and a plain sentence, and the Atom feed of its alerts."""

import json
import logging
import re
import uuid
from collections.abc import Mapping
from datetime import date
from typing import Any
from xml.etree import ElementTree

import numpy as np
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.ocean.daily.settings import Site, Units
from geodino.ocean.products.quantities import KNOT
from geodino.ocean.products.site import extract_site

logger = logging.getLogger(__name__)

ALERT_PROBABILITY = 0.5
WATCH_PROBABILITY = 0.1
DISCLAIMER = "Not for navigation. The forecast holds no wind, waves or tides."

_COMPASS = [
    *("north", "north-east", "east", "south-east"),
    *("south", "south-west", "west", "north-west"),
]
_UNITS: tuple[Units, ...] = ("knots", "m/s")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def build_outlook(forecast: xr.Dataset, site: Site) -> dict[str, Any]:
    """Describe a forecast at a site, as JSON values.

    Returns:
        The site's settings, `status` ("alert", "watch", "clear", "none" without a threshold, or
        "unavailable"), `sentences` by units, and `days`, with speeds in m/s.
    """
    try:
        series = extract_site(forecast, site.latitude, site.longitude, site.threshold)
        if series.speed.isnull().any():
            raise GeoDinoError("The forecast has no value there.")
    except GeoDinoError as error:
        logger.warning("The site %r has no outlook. %s", site.name, error)
        sentences = dict.fromkeys(_UNITS, "The forecast has no value at this position.")
        return site.model_dump() | {"status": "unavailable", "sentences": sentences, "days": []}
    columns = {"speed": series.speed, "direction": series.direction}
    for quantile in series["quantile"].values:
        columns[f"speed_p{100 * quantile:02.0f}"] = series.speed_quantiles.sel(quantile=quantile)
    if site.threshold is not None:
        columns["exceedance_probability"] = series.exceedance_probability
    days = [
        {"date": str(day)} | {name: _round_value(columns[name].values[index]) for name in columns}
        for index, day in enumerate(series.indexes["time"].date)
    ]
    sentences = {units: write_sentence(days, site.threshold, units) for units in _UNITS}
    status = _get_status(days, site.threshold)
    return site.model_dump() | {"status": status, "sentences": sentences, "days": days}


def write_sentence(days: list[dict[str, Any]], threshold: float | None, units: Units) -> str:
    """Summarise an outlook's `days` against `threshold` (m/s), with speeds in `units`."""
    peak = max(days, key=lambda day: day["speed"])
    heading = _COMPASS[round((peak["direction"] or 0) / 45) % len(_COMPASS)]
    strongest = (
        f"strongest on {_format_day(peak)}, "
        f"about {_format_speed(peak['speed'], units)} towards the {heading}."
    )
    if threshold is None:
        return f"The current is {strongest}"
    limit, status = _format_speed(threshold, units, is_exact=True), _get_status(days, threshold)
    if status == "clear":
        return f"Expected to stay below {limit} until {_format_day(days[-1])}; {strongest}"
    if status == "watch":
        day = max(days, key=lambda day: day["exceedance_probability"])
        chance = f"{day['exceedance_probability']:.0%} chance"
        return f"May exceed {limit}, most likely on {_format_day(day)} ({chance}); {strongest}"
    likely = [day for day in days if day["exceedance_probability"] >= ALERT_PROBABILITY]
    period = f"on {len(likely)} of {len(days)} days, first on {_format_day(likely[0])}"
    if len(likely) == len(days):
        period = f"every day until {_format_day(days[-1])}"
    return f"Likely to exceed {limit} {period}; {strongest}"


def render_alert_feed(
    title: str, outlooks: list[dict[str, Any]], region_titles: Mapping[str, str], updated: str
) -> str:
    """Return an Atom feed (RFC 4287) with an entry for each site and start day with an alert.

    A new issue of a day updates its entry, so that readers are not notified twice.

    Args:
        title: The service's title.
        outlooks: The content of each run's outlook.json.
        region_titles: The title of each region, by name.
        updated: The time of the last issue, in RFC 3339.
    """
    feed = ElementTree.Element("feed", xmlns="http://www.w3.org/2005/Atom")
    _add_elements(feed, id=_make_id(title), title=f"{title}: alerts", updated=updated)
    _add_elements(feed, subtitle=DISCLAIMER, generator="geodino daily")
    _add_elements(ElementTree.SubElement(feed, "author"), name=title)
    ElementTree.SubElement(feed, "link", rel="alternate", href="index.html")
    for outlook in sorted(outlooks, key=lambda outlook: outlook["start"], reverse=True):
        region, start = outlook["region"], outlook["start"]
        for site in (site for site in outlook["sites"] if site["status"] == "alert"):
            entry = ElementTree.SubElement(feed, "entry")
            _add_elements(
                entry,
                id=_make_id(title, region, start, site["name"]),
                title=f"{site['name']}, {region_titles[region]}: strong current ({start} forecast)",
                updated=outlook["issued_at"],
                summary=f"{site['sentence']} {DISCLAIMER}",
            )
            ElementTree.SubElement(entry, "link", href=f"index.html#{region}/{start}")
    ElementTree.indent(feed)
    return ElementTree.tostring(feed, encoding="utf-8", xml_declaration=True).decode()


def _get_status(days: list[dict[str, Any]], threshold: float | None) -> str:
    if threshold is None:
        return "none"
    probability = max(day["exceedance_probability"] for day in days)
    if probability >= ALERT_PROBABILITY:
        return "alert"
    return "watch" if probability >= WATCH_PROBABILITY else "clear"


def _round_value(value: float) -> float | None:
    return round(float(value), 4) if np.isfinite(value) else None


def _format_day(day: Mapping[str, Any]) -> str:
    valid = date.fromisoformat(day["date"])
    return f"{valid:%a} {valid.day} {valid:%b}"  # Windows has no %-d


def _format_speed(speed: float, units: Units, is_exact: bool = False) -> str:
    value = speed / KNOT if units == "knots" else speed
    decimals = 1 if units == "knots" and not is_exact else 2
    return f"{round(value, decimals):g} {'kn' if units == 'knots' else 'm/s'}"


def _add_elements(parent: ElementTree.Element, **texts: str) -> None:
    for tag, text in texts.items():
        ElementTree.SubElement(parent, tag).text = _NOT_XML.sub(" ", text)


def _make_id(*parts: str) -> str:
    return uuid.uuid5(uuid.NAMESPACE_URL, json.dumps(["geodino daily", *parts])).urn
