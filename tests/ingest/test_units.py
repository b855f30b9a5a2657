import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.ingest.quality_flags import find_quality_flags
from geodino.ingest.times import decode_times
from geodino.ingest.units import convert_to_si, get_si_factor, parse_numbers

KNOT = 1852 / 3600
SPELLINGS = {
    "uo": {
        1: "m/s|m s-1|m.s-1|m s**-1|m s^-1|ms-1|M/S|m s⁻¹|m s−1|mps|meter/second|meters per second"
        "|metres_per_second|m/sec|Meters/Sec|m_s|m / s",
        0.01: "cm/s|cm s-1|cms-1|centimeters/sec|centimetre per second|cm_s|CM/S",
        0.001: "mm/s|millimeter/second",
        KNOT: "knot|knots|kt|kts|kn|Knots",
        1 / 3.6: "km/h|km h-1|kph",
    },
    "adt": {1: "m|meter|Metres", 0.01: "cm|centimetres|centimeter", 0.001: "mm", 0.3048: "feet|ft"},
}


def build_variable(units="", encoding=None, **attrs):
    variable = xr.DataArray(0.0, name="x", attrs={"units": units, **attrs})
    variable.encoding = encoding or {}
    return variable


@pytest.mark.parametrize("role", SPELLINGS)
def test_unit_spellings(role):
    for factor, spellings in SPELLINGS[role].items():
        for units in spellings.split("|"):
            assert get_si_factor(build_variable(units), role) == pytest.approx(factor), units


@pytest.mark.parametrize(
    ("units", "role"), [("m/s", "adt"), ("m", "uo"), ("meters", "uo"), ("degC", "sla"), ("(", "uo")]
)
def test_wrong_dimension_is_refused(units, role):
    with pytest.raises(GeoDinoError, match="not a unit of"):
        get_si_factor(build_variable(units), role)


@pytest.mark.parametrize(
    ("units", "amplitude", "scale", "fill"),
    [
        ("m", 1, 1, -9.99),
        ("m", 1, 1, 1e20),
        ("cm", 120, 1, -99),
        ("cm", 30, 1, 99.9),
        ("mm", 1200, 1, -999),
        ("m", 1.2, 1e-4, -0.9999),
        ("m", 1, 1e-4, 3.2767),
        ("m", 1, 1e-3, -32.768),
    ],
)
def test_undeclared_fill_value_is_gap(units, amplitude, scale, fill):
    values = np.random.default_rng(0).uniform(-amplitude, amplitude, 1000).astype(np.float32)
    values[:400] = fill
    converted = convert_to_si(values, build_variable(units, {"scale_factor": scale}), "adt")
    np.testing.assert_array_equal(np.isnan(converted), np.arange(1000) < 400)


def test_measurement_equal_to_fill_value_is_kept():
    values = np.random.default_rng(0).integers(-1200, 1200, 20_000)
    assert -999 in values
    assert np.isfinite(convert_to_si(values, build_variable("mm"), "adt")).all()


@pytest.mark.parametrize(
    ("attrs", "scale"),
    [
        ({"valid_range": [-3.0, 3.0]}, 1),
        ({"valid_min": -3000, "valid_max": 3000}, 1e-3),
        ({"valid_min": -3, "valid_max": 3}, 1e-3),
    ],
)
def test_valid_range_is_honoured(attrs, scale):
    variable = build_variable("m/s", {"scale_factor": scale}, **attrs)
    converted = convert_to_si(np.array([-4, -3, 0.5, 3, 4]), variable, "uo")
    np.testing.assert_array_equal(converted, [np.nan, -3, 0.5, 3, np.nan])


def test_centimetres_without_units_are_refused():
    centimetres = np.random.default_rng(0).normal(0, 2, 100)
    with pytest.raises(GeoDinoError, match=r"no stated unit.*\(cm\)"):
        convert_to_si(centimetres, build_variable(), "sla")
    np.testing.assert_allclose(
        convert_to_si(centimetres / 10, build_variable(), "sla"), centimetres / 10, rtol=1e-6
    )


def test_angles_are_parsed():
    text = np.array(
        ["35°30.5'N", "S35 30", "35°30'36\"S", "139-45.0E", "70,25 W", "-1.5", ""], object
    )
    expected = [35.508333, -35.5, -35.51, 139.75, -70.25, -1.5, np.nan]
    np.testing.assert_allclose(parse_numbers(xr.Variable("row", text), "x"), expected)


@pytest.mark.parametrize(
    ("name", "attrs", "codes", "expected"),
    [
        ("x_qc", {}, [0, 1, 2, 3, 4], [0, 0, 0, 1, 1]),
        ("x_qual", {}, [0, 1, 64], [0, 1, 1]),
        ("quality_flag", {}, [0, 4, 102], [0, 1, 1]),
        ("x_qc", {"flag_values": "0b, 1b", "flag_meanings": "not_valid valid"}, [0, 1], [1, 0]),
        (
            "x_flag",
            {"flag_masks": [1, 2], "flag_meanings": "interpolated bad"},
            [0, 1, 2],
            [0, 0, 1],
        ),
    ],
)
def test_flag_meaning_does_not_depend_on_other_values(name, attrs, codes, expected):
    dataset = xr.Dataset({"x": ("row", codes), name: ("row", codes, attrs)})
    (flag,) = find_quality_flags(dataset, dataset.x)
    assert flag.find_bad(np.array(codes)).tolist() == expected
    assert [flag.find_bad(np.array([code]))[0] for code in codes] == expected


@pytest.mark.parametrize("codes", [[1, 1], [0, 1]])
def test_flag_without_meaning_is_refused(codes):
    dataset = xr.Dataset({"x": ("row", codes), "quality_flag": ("row", codes)})
    with pytest.raises(GeoDinoError, match="flag_meanings"):
        find_quality_flags(dataset, dataset.x)[0].find_bad(np.array(codes))


@pytest.mark.parametrize(
    ("value", "units"),
    [
        ("2025-04-22 06:00 UTC+9", ""),
        ("2025-04-22 06:00 GMT+0900", ""),
        ("22 Apr 2025 02:30 (UTC+5:30)", ""),
        ("04/21/2025 17:00 UTC-4", ""),
        ("2025-04-22 06:00", "UTC+9"),
        ("2025-04-22 06:00", "Asia/Tokyo"),
        ("2025-04-21T21:00Z", "UTC+9"),
        ("22/04/25 06:00", "dd/mm/yy UTC+9"),
        (6, "hours since 2025-04-22 00:00 UTC+9"),
    ],
)
def test_time_zone_is_honoured(value, units):
    times = decode_times(xr.DataArray([value], attrs={"units": units}))
    assert times.values[0] == pd.Timestamp("2025-04-21 21:00")


@pytest.mark.parametrize(
    ("value", "units"), [("2025-04-22 06:00", "CST"), ("2025-04-22 06:00 CST", "")]
)
def test_time_zone_abbreviation_is_refused(value, units):
    with pytest.raises(GeoDinoError, match="CST"):
        decode_times(xr.DataArray([value], attrs={"units": units}))


def test_360_day_calendar_keeps_real_dates():
    attrs = {"units": "days since 2019-02-28", "calendar": "360_day"}
    expected = pd.to_datetime(["2019-02-28", None, None, "2019-03-01"])
    assert pd.DatetimeIndex(decode_times(xr.DataArray(np.arange(4), attrs=attrs))).equals(expected)


def test_durations_end_on_given_date():
    durations = xr.DataArray([0, 3.5 * 86400], attrs={"units": "second"})
    with pytest.raises(GeoDinoError, match=r"no origin.*--date"):
        decode_times(durations)
    expected = pd.to_datetime(["2024-03-02 00:00", "2024-03-05 12:00"])
    assert pd.DatetimeIndex(decode_times(durations, "2024-03-05")).equals(expected)
