import json
from xml.etree import ElementTree

import pytest

from geodino.ocean.daily.outlook import render_alert_feed, write_sentence

from .conftest import DONE, REGION

STRONGEST = "strongest on Tue 3 Mar, about 1.9 kn towards the north-east."


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ([0, 0.05], "Expected to stay below 1.5 kn until Tue 3 Mar"),
        ([0, 0.3], "May exceed 1.5 kn, most likely on Tue 3 Mar (30% chance)"),
        ([0.2, 0.8], "Likely to exceed 1.5 kn on 1 of 2 days, first on Tue 3 Mar"),
        ([0.5, 0.8], "Likely to exceed 1.5 kn every day until Tue 3 Mar"),
    ],
)
def test_sentence_follows_probability(probabilities, expected):
    days = [
        {"date": f"2026-03-0{day}", "speed": speed, "direction": 50, "exceedance_probability": p}
        for day, speed, p in zip((2, 3), (0.5, 1.0), probabilities, strict=True)
    ]
    assert write_sentence(days, 1.5 * 1852 / 3600, "knots") == f"{expected}; {STRONGEST}"


def test_feed_with_control_characters_is_well_formed():
    feed = render_alert_feed("a\x07b", [], {}, "2026-03-06T12:00:00Z")
    assert ElementTree.fromstring(feed).findtext("{*}title") == "a b: alerts"


def test_added_site_appears_without_new_issue(model_job):
    model_job.add_days_and_run(1)
    site = '[[regions.bay.sites]]\nname = "Rig"\nlatitude = 33\nlongitude = 153'
    model_job.configure('units = "m/s"', REGION + site)
    assert model_job.run() == DONE
    [region] = json.loads((model_job.site / "outlook.json").read_text())["regions"]
    assert region["issue"] == 1
    assert "m/s towards" in region["sites"][0]["sentence"]
