import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.variables import ATTRIBUTES
from geodino.ingest import normalise, open_observations


def convert_to_dataset(table):
    return table.reset_index(drop=True).to_xarray()


@pytest.fixture
def mean_surface(make_maps):
    maps = make_maps().isel(time=0, drop=True)
    return xr.Dataset({"mdt": 0.1 * (maps.latitude - 30) + 0 * maps.longitude})


def test_track_keeps_sample_times(make_track):
    track = make_track()
    points = normalise(track)
    np.testing.assert_array_equal(points.obs_time, track.time)
    np.testing.assert_allclose(points.obs_sla, track.sla, atol=1e-6)


def test_zoned_times_are_converted_to_utc(make_drifter):
    fixes = make_drifter()
    local = fixes.assign(time=fixes.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    for dataset in (local.to_xarray(), local.set_index("time").to_xarray()):
        xr.testing.assert_equal(normalise(dataset), normalise(fixes.to_xarray()))


def test_outliers_are_rejected_and_counted(make_track, caplog):
    track = make_track()
    track["sla"][[10, 25, 30]] = [1.5, 40, -9999]
    assert normalise(track).sizes["obs"] == 37
    assert "2 as outliers" in caplog.text


def test_sharp_front_is_kept(make_track):
    track = make_track()
    track["sla"] = 0.6 * np.tanh((track.latitude - 31.4) / 0.25)
    assert normalise(track).sizes["obs"] == 40


def test_later_days_do_not_change_earlier_points(make_track, make_drifter):
    past = xr.concat([make_track(size=3) + 0, make_track("2024-03-02")], "time")
    past["sla"][1] = 1.5
    future = make_track("2024-03-03").assign(sla=lambda track: track.sla + 0.5)
    both = normalise(xr.concat([past, future], "time"))
    xr.testing.assert_equal(both.isel(obs=slice(43)), normalise(past))
    fixes = make_drifter().drop(columns="id")
    xr.testing.assert_equal(
        normalise(convert_to_dataset(fixes)).isel(obs=[0]),
        normalise(convert_to_dataset(fixes[:24])),
    )


@pytest.mark.parametrize("names", [("A", "B"), ("1", "1"), None])
def test_each_drifter_is_averaged_per_day(names, make_drifter):
    first, second = names or "AB"
    fixes = pd.concat([make_drifter(first, longitude=179.9), make_drifter(second, 2, 31.4, 179.9)])
    points = normalise(convert_to_dataset(fixes if names else fixes.drop(columns="id")))
    np.testing.assert_allclose(points.obs_uo, [0.3] * 4, atol=1e-6)
    np.testing.assert_allclose(points.obs_vo, [0.1] * 4, atol=1e-6)
    assert (abs(points.obs_longitude) > 179).all()
    assert list(points.obs_time.dt.strftime("%d %H:%M")) == ["13 11:30"] * 2 + ["14 11:30"] * 2


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("u_qc", 1, 4),
        ("POSITION_QC", 2, 3),
        ("quality", "good", "probably_bad"),
        ("quality_flag", 0, 102),
        ("drogue_status", True, False),
        ("drogue", "yes", "no"),
        ("CURRENT_TEST", 311, 11),
        ("depth", 15, 300),
        ("drogue_lost_date", "", "2024-03-14"),
    ],
)
def test_flags_are_honoured(column, good, bad, make_drifter, save, caplog):
    fixes = make_drifter().assign(**{column: [good] * 24 + [bad] * 24})
    assert list(open_observations(save("drifter.csv", fixes)).obs_time.dt.day) == [13]
    assert "Rejected 24 " in caplog.text


def test_flag_meanings_define_codes(make_track):
    meanings = {"flag_values": [0, 1], "flag_meanings": "invalid_data valid_data"}
    track = make_track().assign(sla_flag=("time", [0] * 5 + [1] * 35, meanings))
    track.sla.attrs["ancillary_variables"] = "sla_flag"
    assert normalise(track).sizes["obs"] == 35


@pytest.mark.parametrize("layout", ["ragged", "padded", "oceansites"])
def test_drifter_layouts_in_netcdf(layout, make_drifter, save):
    fixes = pd.concat([make_drifter("A"), make_drifter("B", days=1, latitude=33)])
    flat = convert_to_dataset(fixes).drop_vars(["id", "index"])
    if layout == "ragged":
        dataset = flat.assign(ID=("traj", [7, 8]), rowsize=("traj", [48, 24]))
    elif layout == "padded":
        dataset = fixes.rename_axis("step").set_index("id", append=True).to_xarray()
    else:
        dataset = xr.Dataset(
            {name.upper(): (name.upper(), flat[name].values) for name in flat if len(name) > 1}
        )
        for name, values in (("EWCT", flat.u), ("NSCT", flat.v)):
            dataset[name] = ("TIME", "DEPTH"), np.stack([values * np.nan, values], axis=1)
    found = open_observations(save("drifters.nc", dataset))
    xr.testing.assert_allclose(found, normalise(convert_to_dataset(fixes)))


def test_swath_without_time_requires_date():
    lines, pixels = np.mgrid[:6, :5]
    columns = {"ssha": 0.01 * lines, "lat": 30 + 0.02 * lines, "lon": 150 + 0.02 * (pixels + lines)}
    swath = xr.Dataset({name: (("line", "pixel"), values) for name, values in columns.items()})
    with pytest.raises(GeoDinoError, match="--date"):
        normalise(swath)
    assert list(normalise(swath, date="2024-03-05").obs_time.dt.day) == [5] * 30


def test_mdt_is_added_to_anomalies(make_track):
    track = make_track().rename(sla="sla_filtered")
    track["mdt"] = (track.latitude * 0 + 0.7).assign_attrs(ATTRIBUTES["adt"])
    np.testing.assert_allclose(normalise(track).obs_adt, track.sla_filtered + 0.7, atol=1e-6)


@pytest.mark.parametrize("origin", ["option", "input", "adt less sla"])
def test_anomalies_join_absolute_values(origin, make_maps, make_track, mean_surface, save):
    maps, track = make_maps(), make_track()
    paths = [save("maps.nc", maps), save("track.nc", track)]
    with pytest.raises(GeoDinoError, match=r"track.nc has anomalies.*--mdt"):
        open_observations(paths)
    mean_currents = {"u": mean_surface.mdt * 0, "v": mean_surface.mdt * 0}
    mdt = save("mdt.nc", mean_surface.assign(mean_currents))
    if origin == "adt less sla":
        anomaly = maps.ugos.drop_attrs()
        paths[0] = save("both.nc", maps.assign(sla=anomaly, adt=anomaly + mean_surface.mdt))
    paths += [mdt] * (origin == "input")
    found = open_observations(paths, mdt=mdt if origin == "option" else None)
    np.testing.assert_allclose(found.obs_adt, track.sla + 0.1 * (track.latitude - 30), atol=1e-5)
    xr.testing.assert_allclose(found.ugos, maps.ugos, atol=1e-6)


def test_mdt_converts_canonical_anomalies(make_maps, make_track, mean_surface, save):
    maps = make_maps()[["ugos"]].rename(ugos="sla").drop_attrs()
    anomalies = open_observations([save("maps.nc", maps), save("track.nc", make_track())])
    absolute = normalise(anomalies, mdt=mean_surface)
    assert set(absolute) == {"adt", "obs_adt", "obs_height_error"}
    np.testing.assert_allclose(absolute.adt, maps.sla + mean_surface.mdt, atol=1e-6)


def test_tracks_stay_anomalies_unless_all_have_mdt(make_track, save):
    with_mdt = make_track("2024-03-02").assign(mdt=lambda track: track.sla * 0 + 1)
    points = open_observations([save("a.nc", make_track()), save("b.nc", with_mdt)])
    assert abs(points.obs_sla).max() <= 0.2


def test_drifters_and_anomalies_in_one_table_are_refused(make_drifter):
    with pytest.raises(GeoDinoError, match="--mdt"):
        normalise(convert_to_dataset(make_drifter().assign(sla=0.1)))


def test_observation_error_depends_on_instrument(make_track, make_drifter, save):
    geostrophic = make_drifter(days=1, latitude=35).rename(columns={"u": "ugos", "v": "vgos"})
    paths = [save("track.nc", make_track().rename(sla="adt")), save("grid.csv", geostrophic)]
    assert "geostrophic" in open_observations(paths).obs_uo.standard_name
    points = open_observations([*paths, save("drifter.csv", make_drifter())])
    errors = points.obs_velocity_error.to_series().dropna().astype(float).round(3).value_counts()
    assert errors.to_dict() == {0.05: 24, 0.12: 2}
    assert (points.obs_height_error.notnull() == points.obs_adt.notnull()).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_duplicates_in_two_longitude_conventions_count_once(dtype, make_track, save):
    track = make_track(longitude=-64.3217)
    reissued = track.assign(longitude=(track.longitude + 360).astype(dtype), sla=track.sla + 0.01)
    paths = [save("a_20240301_20240302.nc", track), save("a_20240301_20240307.nc", reissued)]
    np.testing.assert_allclose(open_observations(paths).obs_sla, reissued.sla, atol=1e-6)


def test_mooring_sampled_every_second_gives_daily_mean():
    time = pd.date_range("2024-03-01", periods=86_400, freq="s")
    east = 0.1 + np.sin(np.linspace(0, 4 * np.pi, time.size))
    mooring = pd.DataFrame({"time": time, "lat": 33.0, "lon": 151.0, "u": east, "v": 0.0})
    np.testing.assert_allclose(normalise(convert_to_dataset(mooring)).obs_uo, [0.1], atol=1e-4)
