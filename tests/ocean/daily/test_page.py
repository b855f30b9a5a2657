"""The page in headless Chromium, served on the loopback interface."""

import json
import os
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import xarray as xr
from playwright.sync_api import sync_playwright

from geodino.ocean.daily import view
from geodino.ocean.products.site import extract_site

from .conftest import REGION, Job, format_day, set_clock

MARKUP = '</script><img src=x onerror="alert(1)"> & $$x$$ {{ 1 }} @x'
SITES = f"""
[[regions.bay.sites]]
name = '{MARKUP}'
latitude = 33
longitude = 153
threshold = "0.05 kn"
[[regions.bay.sites]]
name = "Calm"
latitude = 34
longitude = 154
threshold = 3
"""
CHROMIUM_ARGUMENTS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
TIMEOUT_MILLISECONDS = 120_000


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Two days of an ensemble with sites, and a second region that has failed."""
    job = Job(tmp_path_factory.mktemp("service"))
    regions = f"{REGION}title = '{MARKUP}'\n{SITES}[regions.agulhas]\ninput = 'absent'"
    job.configure(f"title = '{MARKUP}'\nmembers = 4", regions, exports='["grib2"]')
    with pytest.MonkeyPatch.context() as patch:
        set_clock(patch, 2)
        patch.setattr(view, "TILE_CELLS", 5)  # several tiles, of unequal sizes
        for day in (1, 2):
            job.write_days(day)
            job.run()
    return job


@pytest.fixture(scope="module")
def url(service):
    handler = partial(SimpleHTTPRequestHandler, directory=service.site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_ARGUMENTS)


@pytest.fixture
def page(browser, url):
    """The loaded page. The test fails on any console error, dialog or request to another host."""
    faults = []

    def filter_request(route):
        if route.request.url.startswith(url):
            return route.continue_()
        faults.append(route.request.url)
        return route.abort()

    with browser.new_context(viewport={"width": 1000, "height": 1400}) as context:
        context.route("**/*", filter_request)
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(url)
        wait_until_idle(page)
        yield page
    assert faults == []


def wait_until_idle(page):
    page.wait_for_selector("body[aria-busy=false]")


def click_position(page, latitude, longitude):
    offset = page.evaluate(
        """([latitude, longitude]) => ({
            x: currentMap.view.frame.x_scale.compute(longitude),
            y: currentMap.view.frame.y_scale.compute(latitude)})""",
        [latitude, longitude],
    )
    page.click("#map", position=offset)
    page.wait_for_selector(f"#point-position:text-is('{latitude}°N {longitude}°E')")
    wait_until_idle(page)


def assert_point_equals_file(page, path, lead, latitude, longitude, unit_m_s=1):
    cell = xr.load_dataset(path).sel(latitude=latitude, longitude=longitude).mean("member")
    speed = np.hypot(cell.ugos, cell.vgos).values
    error = np.hypot(cell.ugos_std, cell.vgos_std).values / 2**0.5
    direction = np.degrees(np.arctan2(cell.ugos, cell.vgos)).values % 360
    days = page.evaluate("state.point.days")
    np.testing.assert_allclose([day["speed"] for day in days], speed, atol=1e-3)
    np.testing.assert_allclose([day["error"] for day in days], error, atol=1e-3)
    shown = re.search(r": ([\d.]+) .*\((\d+)°\)", page.inner_text("#point-value"))
    assert float(shown[1]) == pytest.approx(speed[lead] / unit_m_s, abs=0.007)
    assert float(shown[2]) == pytest.approx(direction[lead], abs=1)


def test_map_values_equal_forecast_file(page, service):
    latest = service.bay / "latest.nc"
    click_position(page, 34.875, 153.375)
    assert_point_equals_file(page, latest, 0, 34.875, 153.375, unit_m_s=1852 / 3600)

    page.click("#units >> text=m/s")
    page.fill("#lead", "2")
    page.click("#zoom-in")
    wait_until_idle(page)
    assert page.inner_text("#valid").startswith("Wed 4 Mar")
    click_position(page, 33.125, 153.875)
    assert_point_equals_file(page, latest, 2, 33.125, 153.875)
    expected = xr.load_dataset(latest).ugos.isel(time=2).mean("member").values.ravel()
    np.testing.assert_allclose(page.evaluate("[...currentMap.frame.u]"), expected, atol=0.0051)

    page.select_option("#runs", format_day(1))
    page.wait_for_selector("text=This is an earlier forecast")
    wait_until_idle(page)
    earlier = service.bay / format_day(1) / "forecast.nc"
    assert_point_equals_file(page, earlier, 2, 33.125, 153.875)

    page.click("#layer >> text=Uncertainty")
    page.check("#eddies")
    page.click("#play")
    page.wait_for_selector("#valid:has-text('1 Mar')")
    assert page.inner_text("#legend-title") == "Expected error (m/s)"
    assert page.evaluate("currentMap.eddies.visible && currentMap.sources.eddies.get_length()")


def test_sites_downloads_and_status_are_shown_as_text(page, service):
    [region, _] = json.loads((service.site / "outlook.json").read_text())["regions"]
    assert page.locator(".sentence").all_inner_texts() == [s["sentence"] for s in region["sites"]]
    assert page.locator(".status").all_inner_texts() == ["Likely above limit", "Below limit"]
    assert page.evaluate("chartViews.size") == 3  # two plumes and the scorecard
    assert page.title() == page.inner_text("h1") == page.inner_text("h2") == MARKUP
    assert page.locator(".site h3").first.inner_text() == MARKUP
    assert page.evaluate("currentMap.sources.labels.data.text") == [MARKUP, "Calm"]
    assert page.locator("img").count() == 0

    assert page.inner_text("#issued").startswith("Issued 2 Mar 2026, 12:00 UTC")
    assert page.inner_text(".stale").endswith("days old)")
    assert "Not for navigation" in page.inner_text(".disclaimer")
    knots = service.read_scorecard().rmse[0] * 3600 / 1852
    assert f"typical error was {knots:.2f} kn" in page.inner_text("#score-summary")
    for label, name in {"NetCDF": "latest.nc", "GRIB2": "latest.grb2"}.items():
        with page.expect_download() as download:
            page.click(f"#downloads >> text={label}")
        assert Path(download.value.path()).read_bytes() == (service.bay / name).read_bytes()

    page.click(".site >> text=Calm")
    page.wait_for_selector("#point-chart")
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("document.documentElement.scrollWidth <= 360")
    page.click("nav >> text=Agulhas")
    page.wait_for_selector(".failure:has-text('update of this region failed')")


def test_json_and_atom_hold_site_values_and_text(service):
    outlook = json.loads((service.site / "outlook.json").read_text())
    [region, failed] = outlook["regions"]
    site = region["sites"][0]
    assert outlook["title"] == region["title"] == site["name"] == MARKUP
    assert (site["status"], failed["status"]) == ("alert", "failed")
    expected = extract_site(xr.load_dataset(service.bay / "latest.nc"), 33, 153, "0.05 kn")
    for name in ("speed", "direction", "exceedance_probability"):
        np.testing.assert_allclose([day[name] for day in site["days"]], expected[name], atol=1e-4)

    entries = ElementTree.parse(service.site / "alerts.atom").findall("{*}entry")
    assert len({entry.findtext("{*}id") for entry in entries}) == len(entries) == 2
    assert entries[0].findtext("{*}title").startswith(f"{MARKUP}, {MARKUP}")
    assert entries[0].findtext("{*}summary").startswith(site["sentence"])
