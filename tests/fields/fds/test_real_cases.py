import numpy as np
import pytest
from scipy.io import FortranFile

from geodino import GeoDinoError, open_fds


@pytest.fixture
def cases(reference_data):
    return reference_data / "fds"


@pytest.mark.parametrize(
    ("name", "plane", "quantity", "shape"),
    [
        ("tunnel_interrupted", None, "soot_density", (45, 32, 480)),
        ("four_meshes", None, "temperature", (31, 20, 20)),
        ("stretched", None, "temperature", (3, 21, 106, 106)),
        ("node_slices", "y=2", "w_velocity", (6, 31, 31)),
        ("node_slices", "z=2", "soot_visibility", (6, 41, 31)),
        ("stale_files", "x=1.5", "temperature", (6, 31, 41)),
        ("stale_files", "z=2.5", "temperature", (6, 41, 31)),
        ("tunnel/q20_v1p0.nc", None, "soot", (201, 16, 240)),
        ("tunnel", None, "temperature", (30, 201, 16, 240)),
    ],
)
def test_real_cases_have_expected_shapes(cases, name, plane, quantity, shape):
    field = open_fds(cases / name, plane)[quantity]
    assert field.shape == shape
    assert field.std() > 0 and field.units
    assert name == "stretched" or field.notnull().all()


def test_the_finest_stretched_mesh_keeps_its_values(cases):
    with FortranFile(cases / "stretched" / "stretched_mesh_example_7_1.sf") as file:
        records = [file.read_record("u1") for _ in range(10)]
    field = open_fds(cases / "stretched").temperature[-1]
    centre = field.sel(x=slice(-180, 180), y=slice(-180, 180), z=slice(885, 1085))
    np.testing.assert_array_equal(centre.values.ravel(), records[-1].view("f4"))


def test_thermocouples_correlate_with_their_cells(cases):
    case = open_fds(cases / "tunnel_interrupted").drop_sel(device="U_in")
    cell = case.temperature.sel(x=case.device_x, z=case.device_z, method="nearest")
    assert cell.max() > 100
    assert np.corrcoef(cell.values.ravel(), case.device_value.values.ravel())[0, 1] > 0.9


def test_unlisted_slice_files_are_ignored(cases):
    with pytest.raises(GeoDinoError, match="several planes") as error:
        open_fds(cases / "stale_files")
    assert str(error.value).count("=") == 5
