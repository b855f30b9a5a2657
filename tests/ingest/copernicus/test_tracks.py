import netCDF4
import numpy as np
import pandas as pd
import pytest

import geodino
from geodino.errors import GeoDinoError
from geodino.geo.regions import Box
from geodino.ingest.copernicus import NotYetPublished, download_product, open_default_observations
from geodino.ingest.copernicus.request import PRODUCTS

from .stores import Tracks, compute_height

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")  # the toolbox's own

DATELINE = (170, -170, 25, 40)
[(_, SENTINEL)] = PRODUCTS["tracks-s3a"]
[(_, JASON)] = PRODUCTS["tracks-j3g"]


@pytest.fixture
def fetch_tracks(in_process):
    in_process.stores[SENTINEL] = Tracks(pd.date_range("2026-03-01", "2026-03-10"))

    def fetch_tracks(bbox=DATELINE, product="tracks-s3a"):
        return geodino.open_copernicus(bbox=bbox, product=product, start="2026-03-09")

    return fetch_tracks


def test_tracks_cross_dateline_and_drop_flagged_samples(fetch_tracks):
    points = fetch_tracks()
    assert points.sizes["obs"] == 2 * (Tracks.samples - 1)
    assert (points.obs_time.dt.hour == 22).all()
    waves = map(compute_height, points.obs_time.values, points.obs_latitude, points.obs_longitude)
    np.testing.assert_allclose(points.obs_adt, Tracks.mdt + np.array(list(waves)), atol=1e-4)


def test_box_beyond_orbit_of_single_mission_raises(fetch_tracks):
    with pytest.raises(GeoDinoError, match=r"latitude dimension exceed .*move the box"):
        fetch_tracks(bbox=(0, 10, 85, 89))


def test_tracks_product_skips_unlisted_missions(fetch_tracks, service, caplog):
    service.stores[JASON] = Tracks(pd.date_range("2026-03-01", "2026-03-09"), hour=5)
    assert fetch_tracks(product="tracks").sizes["obs"] == 3 * (Tracks.samples - 1)
    assert "without cmems_obs-sl_glo_phy-ssh_nrt_j3n" in caplog.text
    assert "my_tp-" not in caplog.text


@pytest.mark.parametrize(
    ("pattern", "status", "message"),
    [
        ("/mdt/", 403, "mdt for only 0 of 120 samples"),
        ("/mdt/", 404, "data store .*404"),
        ("sqlite", 403, "no tracks-s3a samples"),
    ],
)
def test_missing_track_chunk_raises(fetch_tracks, service, pattern, status, message):
    service.faults[pattern] = status
    with pytest.raises(GeoDinoError, match=message) as caught:
        fetch_tracks()
    assert "x-cop-user" not in str(caught.value)


@pytest.mark.parametrize(
    ("state", "error"),
    [
        ({"properties": {"admp_updating_start_date": "2026-03-04"}}, NotYetPublished),
        ({"properties": {"admp_in_preparation": True}}, GeoDinoError),
        ({"max_latitude": 20}, GeoDinoError),
    ],
)
def test_tracks_product_fails_only_if_no_mission_is_usable(fetch_tracks, service, state, error):
    service.stores[JASON] = Tracks(service.stores[SENTINEL].days, hour=5, **state)
    points = fetch_tracks(product="tracks")
    assert points.sizes["obs"] == 2 * (Tracks.samples - 1)
    assert (points.obs_time.dt.hour == 22).all()
    del service.stores[SENTINEL]
    with pytest.raises(error, match="j3g"):
        fetch_tracks(product="tracks")


def test_tracks_product_includes_ended_missions(in_process):
    days = pd.date_range("2017-01-01", "2017-01-02")
    for hour, product in enumerate(["tracks-j3", "tracks-c2", "tracks-h2ag"]):
        in_process.stores[PRODUCTS[product][0][0]] = Tracks(days, hour=hour)
    points = geodino.open_copernicus(bbox=DATELINE, product="tracks", end=days[0])
    assert set(points.obs_time.dt.hour.values) == {0, 1, 2}


def test_tracks_are_downloaded_again_until_final(in_process, tmp_path):
    store = in_process.stores[SENTINEL] = Tracks(pd.date_range("2026-03-01", "2026-03-22"))

    def count_reads():
        in_process.paths.clear()
        day = store.days[0]
        download_product(bbox=DATELINE, product="tracks-s3a", start=day, end=day, output=output)
        return sum(path.endswith(".sqlite") for path in in_process.paths)

    output = tmp_path / "tracks"
    assert count_reads() and count_reads()  # 21 days old
    store.days = pd.date_range("2026-03-01", "2026-03-29")
    assert count_reads() and not count_reads()
    with netCDF4.Dataset(next(output.iterdir()), "a") as stored:
        stored.date_created = "2026-03-09T00:00:00Z"  # release 0.1 took this for final
    assert count_reads()


def test_maps_are_joined_with_newer_tracks(in_process):
    store = in_process.stores[SENTINEL] = Tracks(pd.date_range("2026-03-01", "2026-03-12"))
    box = Box(177, 183, 30, 36)
    observations = open_default_observations("maps+tracks", box)
    assert list(observations.time.values) == list(pd.date_range("2026-02-25", "2026-03-10"))
    assert set(observations.obs_time.dt.day.values) == {10, 11, 12}
    store.properties["admp_in_preparation"] = True
    assert "obs" not in open_default_observations("maps+tracks", box).dims
