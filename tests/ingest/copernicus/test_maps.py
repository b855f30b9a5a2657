import numpy as np
import pandas as pd
import pytest
import xarray as xr

import geodino
from geodino.errors import GeoDinoError
from geodino.ingest.copernicus import NotYetPublished, download_product

from .conftest import MULTI_YEAR, NEAR_REAL_TIME
from .service import DOI, PASSWORD, USERNAME
from .stores import Maps, compute_height

PACIFIC = (152, 162, 31, 39)  # within one chunk
TWO_CHUNKS = (145, 155, 31, 39)


@pytest.fixture
def fetch_maps(in_process, tmp_path):
    def fetch_maps(bbox=PACIFIC, **options):
        options = {"start": "2026-03-09"} | options
        paths = download_product(bbox=bbox, output=tmp_path / "maps", **options)
        return xr.concat(map(xr.load_dataset, paths), "time")

    return fetch_maps


def measure_offsets(maps):
    """Return each day's offset from the wave, which identifies its dataset and issue."""
    waves = [
        compute_height(day, maps.latitude.values[:, None], maps.longitude)
        for day in maps.time.values
    ]
    difference = (maps.adt - np.array(waves)).round(3)
    assert (difference.std(["latitude", "longitude"]) < 1e-6).all()
    return list(difference.max(["latitude", "longitude"]).values)


def test_default_period_is_newest_14_days_with_credit(in_process):
    maps = geodino.open_copernicus(bbox=PACIFIC)
    assert list(maps.time.values) == list(pd.date_range("2026-02-25", "2026-03-10"))
    assert f"{NEAR_REAL_TIME}_202506" in maps.source
    assert "E.U. Copernicus Marine Service Information" in maps.credit
    assert DOI in maps.credit


@pytest.mark.parametrize(
    ("west", "east"), [(170, -170), (170, 190), (280, 320), (120, 360), (-10, 10), (-180, 180)]
)
def test_download_returns_monotonic_longitudes_of_whole_box(fetch_maps, west, east):
    maps = fetch_maps((west, east, -40, -32), start="2026-03-10")
    width = (east - west) % 360 or 360
    np.testing.assert_array_equal(maps.longitude, west + np.arange(0.25, width, 0.5))
    np.testing.assert_array_equal(maps.latitude, np.arange(-39.75, -32, 0.5))
    assert measure_offsets(maps) == [0]


def test_second_download_reads_only_new_and_reissued_days(fetch_maps, service):
    fetch_maps(start="2026-03-01")
    assert service.days_read(NEAR_REAL_TIME) == list(pd.date_range("2026-03-01", "2026-03-10"))
    service.stores[NEAR_REAL_TIME] = Maps(pd.date_range("2026-02-01", "2026-03-12"), offset=0.1)
    maps = fetch_maps(start="2026-03-01")
    assert service.days_read(NEAR_REAL_TIME) == list(pd.date_range("2026-03-04", "2026-03-12"))
    assert measure_offsets(maps) == [0] * 3 + [0.1] * 9


def test_new_version_and_corrupt_file_are_downloaded_again(fetch_maps, service, tmp_path):
    days = {"start": "2026-01-01", "end": "2026-01-02"}
    fetch_maps(**days)
    service.days_read(MULTI_YEAR)
    max((tmp_path / "maps").iterdir()).write_bytes(b"cut short")
    fetch_maps(**days)
    assert service.days_read(MULTI_YEAR) == [pd.Timestamp("2026-01-02")]
    service.stores[MULTI_YEAR].version, service.stores[MULTI_YEAR].offset = "202611", 0.2
    assert measure_offsets(fetch_maps(**days)) == [0.2, 0.2]


def test_plan_prefers_single_dataset(fetch_maps, service, caplog):
    assert measure_offsets(fetch_maps(start="2026-02-09", end="2026-02-10")) == [0.05, 0.05]
    assert measure_offsets(fetch_maps(start="2026-02-10", end="2026-02-11")) == [0, 0]
    assert "takes over" not in caplog.text
    service.stores[NEAR_REAL_TIME].days = pd.date_range("2026-02-11", "2026-03-10")
    assert measure_offsets(fetch_maps(start="2026-02-10", end="2026-02-11")) == [0.05, 0]
    assert "takes over" in caplog.text


def test_download_resumes_after_failed_batch(fetch_maps, service, tmp_path):
    days = {"start": "2025-12-01", "end": "2026-01-04"}
    service.faults[r"/vgos/33\."] = 404
    with pytest.raises(GeoDinoError, match="vgos of 2026-01-03"):
        fetch_maps(**days)
    assert len(list((tmp_path / "maps").iterdir())) == 32
    service.faults.clear()
    service.days_read(MULTI_YEAR)
    assert fetch_maps(**days).sizes["time"] == 35
    assert service.days_read(MULTI_YEAR) == list(pd.date_range("2026-01-02", "2026-01-04"))


@pytest.mark.parametrize(
    ("bbox", "pattern", "status"),
    [
        (TWO_CHUNKS, r"/ugos/37\.4\.11", 404),  # one variable
        (TWO_CHUNKS, r"/37\.4\.11", 403),  # every variable, on one day
        ((145, 160, 31, 39), r"/\d+\.4\.11", 404),  # every variable, on every day
        ((-35, -15, 50, 59), r"/37\.4\.5", 404),  # at latitudes that can have ice
        ((152, 153, 31, 32), r"/adt/37\.", 404),  # a box of four cells
    ],
)
def test_missing_chunk_raises_and_writes_nothing(
    fetch_maps, service, tmp_path, bbox, pattern, status
):
    service.faults[pattern] = status
    with pytest.raises(GeoDinoError, match=r"missing chunk over the sea|empty map"):
        fetch_maps(bbox)
    assert not list(tmp_path.glob("maps/*"))


def test_land_and_ice_chunks_are_accepted(fetch_maps):
    maps = fetch_maps((40, 125, 20, 90))
    assert maps.adt.sel(longitude=slice(60, 120), latitude=slice(75, 90)).isnull().all()
    assert maps.adt.notnull().any()


@pytest.mark.parametrize(
    ("pattern", "status", "message"),
    [
        ("/token", 401, "login service"),
        ("/token", 503, "login service"),
        ("/config", 503, "catalogue or data store .*503"),
        ("/mapping", 500, "catalogue or data store .*500"),
        ("product.stac.json", 503, "catalogue or data store .*503"),
        ("/latitude/0", 404, "arrived damaged"),
    ],
)
def test_outage_error_names_service(fetch_maps, service, pattern, status, message):
    service.faults[pattern] = status
    with pytest.raises(GeoDinoError, match=message) as caught:
        fetch_maps()
    assert not any(text in str(caught.value) for text in (PASSWORD, f"={USERNAME}", "\n"))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"properties": {"admp_retired_date": "2020-01-01"}}, GeoDinoError, "retired"),
        ({"properties": {"admp_in_preparation": True}}, GeoDinoError, "no subsets"),
        ({"properties": {"admp_updating_start_date": "2026-03-04"}}, NotYetPublished, "updating"),
        ({"variables": ("sla",)}, GeoDinoError, "'adt' is neither"),
        ({"withheld_days": 1}, GeoDinoError, "lists 2026-03-10, but did not deliver"),
        ({"longitude": np.arange(0.25, 30, 0.5)}, GeoDinoError, "covers 0.25 to 29.75°E"),
    ],
)
def test_dataset_state_error_names_cause(fetch_maps, service, change, error, message):
    vars(service.stores[NEAR_REAL_TIME]).update(change)
    with pytest.raises(error, match=message):
        fetch_maps()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"start": "2026-03-11"}, NotYetPublished, "2025-12-01 to 2026-03-10, not for 2026-03-11"),
        ({"end": "2026-03-12"}, NotYetPublished, "not for 2026-03-12"),
        ({"start": "2025-11-30"}, GeoDinoError, "not for 2025-11-30"),
        ({"end": "2026-03-01"}, GeoDinoError, "is after the end"),
        ({"start": "03/04/2026"}, GeoDinoError, "YYYY-MM-DD"),
        ({"product": "mpas"}, GeoDinoError, "Unknown product"),
        ({"product": "tracks+maps"}, GeoDinoError, "Cannot join"),
        ({"product": "cmems_obs-sl_gone"}, GeoDinoError, "does not list cmems_obs-sl_gone"),
        ({"product": f"{NEAR_REAL_TIME}_199901"}, GeoDinoError, "versions are: .'202506'"),
        ({"bbox": (150.3, 150.4, 30, 35)}, GeoDinoError, "has no cell"),
        ({"bbox": (0, 5, 20, 25)}, GeoDinoError, "all land or ice"),
    ],
)
def test_invalid_request_raises(fetch_maps, options, error, message):
    with pytest.raises(error, match=message):
        fetch_maps(**options)


def test_wrong_password_raises(fetch_maps, monkeypatch):
    monkeypatch.setenv("COPERNICUSMARINE_SERVICE_PASSWORD", "wrong")
    with pytest.raises(GeoDinoError, match="refused the user name or password"):
        fetch_maps()


def test_partly_covered_box_is_cropped_with_warning(fetch_maps, service, caplog):
    service.stores[NEAR_REAL_TIME].longitude = np.arange(120.25, 158, 0.5)
    assert fetch_maps().longitude.max() == 157.75
    assert "covers only 120.25 to 157.75°E" in caplog.text


def test_download_accepts_pinned_version_and_time_of_day(fetch_maps):
    noon = pd.Timestamp("2026-03-05 13:00")
    maps = fetch_maps(product=f"{NEAR_REAL_TIME}_202506", start=noon, end=noon)
    assert list(maps.time.values) == [noon.normalize()]


def test_outage_of_other_catalogue_does_not_fail_request(fetch_maps, service):
    service.faults["/empty"] = 503
    assert measure_offsets(fetch_maps()) == [0, 0]


@pytest.mark.parametrize(
    ("unavailable", "day", "offset", "failing_day"),
    [(MULTI_YEAR, "2026-03-10", 0, "2026-01-01"), (NEAR_REAL_TIME, "2026-01-01", 0.05, None)],
)
def test_only_needed_dataset_fails_request(
    fetch_maps, service, unavailable, day, offset, failing_day
):
    service.stores[unavailable].properties["admp_in_preparation"] = True
    assert measure_offsets(fetch_maps(start=day, end=day)) == [offset]
    with pytest.raises(GeoDinoError, match=f"no subsets of {unavailable}"):
        fetch_maps(start=failing_day, end=failing_day)


def test_toolbox_update_request_is_logged_once(fetch_maps, service, caplog):
    service.client_versions = ">=99.0.0"
    fetch_maps()
    [message] = [
        each.message for each in caplog.records if each.name.endswith("copernicus.toolbox")
    ]
    assert "Minimum supported version is >=99.0.0. Please update." in message


def test_download_does_not_replace_edited_file(fetch_maps, tmp_path):
    edited = fetch_maps(start="2026-03-10").drop_attrs()
    [path] = (tmp_path / "maps").iterdir()
    edited.to_netcdf(path)
    with pytest.raises(GeoDinoError, match="did not download it"):
        fetch_maps(start="2026-03-10")
    xr.testing.assert_identical(xr.load_dataset(path), edited)
