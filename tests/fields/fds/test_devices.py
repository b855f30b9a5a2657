import numpy as np
import pytest
import xarray as xr

from geodino import GeoDinoError, open_fds

DEVICES = [("a, b", (1, 0.5, 2)), ("twin", (2, 1, 1)), ("twin", (3, 1, 0))]


def test_devices_merge_across_split_files(run):
    case = open_fds(
        run.add_mesh().add_devices(DEVICES[:2]).add_devices(DEVICES[2:], "room_2_devc.csv").smv
    )
    assert list(case.device) == ["a, b", "twin", "twin"]
    assert set(case.device_quantity.values) == {"temperature"}
    assert set(case.device_units.values) == {"degC"}
    expected = run.evaluate_field(case.device_time, case.device_z, case.device_y, case.device_x)
    np.testing.assert_allclose(case.device_value, expected)


def test_missing_device_table_returns_slices(run, caplog):
    run.add_mesh().add_slice(y=1).add_devices(DEVICES).files[-1].unlink()
    assert list(open_fds(run.smv)) == ["temperature"]
    assert "room_devc.csv is missing" in caplog.text


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t").replace('"', ""),
        lambda text: "Test 4\n\n" + text.replace("\n", ",,\n,,,\n"),
        lambda text: text.replace("E+0", "E+").rstrip(),
        str.rstrip,
    ],
)
def test_table_saved_by_spreadsheet_reads_identically(run, resave):
    clean = open_fds(run.add_mesh().add_devices(DEVICES[1:]).smv)
    run.files[-1].write_bytes(resave(run.files[-1].read_text()).encode())
    xr.testing.assert_identical(open_fds(run.smv), clean)


def test_truncated_table_returns_complete_rows(run):
    whole = open_fds(run.add_mesh().add_devices(DEVICES).smv)
    text = run.files[-1].read_text().rstrip()
    for length in range(text.rindex("\n"), len(text)):
        run.files[-1].write_text(text[:length])
        xr.testing.assert_identical(open_fds(run.smv), whole.isel(device_time=[0, 1]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("s,C,C,C\n", "", "row of units"),
        ("s,C", "min,C", "start with s"),
        (" 5.0000000E-001", "*******", r"not 4 numbers.*\*\*\*"),
        (" 5.0000000E-001,", "", "not 4 numbers"),
        ('"a, b"', "a, b", "4 columns of numbers under 5 names"),
    ],
)
def test_damaged_table_raises_with_file_name(run, old, new, message):
    table = run.add_mesh().add_devices(DEVICES).files[-1]
    table.write_text(table.read_text().replace(old, new))
    with pytest.raises(GeoDinoError, match=f"room_devc.csv.*{message}"):
        open_fds(run.smv)
