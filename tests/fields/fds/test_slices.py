import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino import GeoDinoError, open_fds
from geodino.cli import main
from geodino.fields.fds import selection


def compute_residual(run, case):
    """Return the temperature minus the written field, at the coordinates that were read."""
    return case.temperature - run.evaluate_field(case.time, case.z, case.y, case.x)


@pytest.mark.parametrize("cells", [False, True])
@pytest.mark.parametrize(
    ("at", "dims"),
    [({"x": 2}, "zy"), ({"y": 1}, "zx"), ({"z": 3}, "yx"), ({}, "zyx"), ({"x": 1, "y": 2}, "z")],
)
def test_values_lie_at_their_coordinates(run, cells, at, dims):
    case = open_fds(run.add_mesh(x=(-1, 0, 0.5, 3)).add_slice(cells=cells, **at).smv)
    assert case.temperature.dims == ("time", *dims)
    assert list(case.time) == [0, 0.5, 1.25]
    np.testing.assert_allclose(compute_residual(run, case), 0, atol=1e-5)


def test_names_and_units_round_trip_through_netcdf(run, tmp_path):
    run.add_mesh().add_slice(y=1).add_slice("U-VELOCITY", "m/s", y=1).add_slice("CFL", "", y=1)
    case = open_fds(run.add_devices([("a", (1, 1, 1))]).directory)
    units = {name: case[name].units for name in ("temperature", "u_velocity", "cfl", "x", "time")}
    assert list(units.values()) == ["degC", "m/s", "", "m", "s"]
    assert (case.title, case.plane, case.source[-5:]) == ("Two rooms", "y=1", "6.9.1")
    case.to_netcdf(tmp_path / "saved.nc")
    xr.testing.assert_identical(open_fds(tmp_path / "saved.nc"), case)


def test_cell_centred_meshes_one_cell_thick_join(run):
    for start in (2, 0):
        run.add_mesh(x=(start, start + 1, start + 2), y=(-0.1, 0.1)).add_slice(cells=True, y=1)
    case = open_fds(run.smv)
    assert (list(case.x), case.y) == ([0.5, 1.5, 2.5, 3.5], 0)
    np.testing.assert_allclose(compute_residual(run, case), 0, atol=1e-5)


def test_coarse_nodes_are_interpolated_and_the_finer_mesh_wins(run):
    run.add_mesh(x=(1, 1.5, 2), z=(0, 0.25, 0.5, 1)).add_slice(
        y=1, offset=100
    ).add_mesh().add_slice(y=1)
    case = open_fds(run.smv)
    fine = (case.z <= 1) & (case.x >= 1) & (case.x <= 2)
    assert (case.sizes["z"], case.sizes["x"]) == (6, 6)
    np.testing.assert_allclose(compute_residual(run, case) - 100 * fine, 0, atol=1e-4)


def test_coarse_cells_are_repeated_on_the_plane_of_the_finer_mesh(run):
    run.add_mesh(x=(0, 2), y=(0, 2), z=(0, 2)).add_slice(cells=True, y=1)
    run.add_mesh(x=(2, 3, 4), z=(0, 1, 2)).add_slice(cells=True, y=1)
    case = open_fds(run.smv)
    assert (case.y, list(case.x), list(case.z)) == (0.5, [1, 2.5, 3.5], [0.5, 1.5])
    assert list(case.temperature[0, :, 0]) == [run.evaluate_field(0, 1, 1, 1)] * 2
    np.testing.assert_allclose(compute_residual(run, case)[..., 1:], 0)


def test_space_without_a_mesh_is_nan(run):
    run.add_mesh().add_slice(cells=True, y=1).add_mesh(x=(4, 5), z=(0, 1)).add_slice(
        cells=True, y=1
    )
    gaps = open_fds(run.smv).temperature[0].isnull()
    assert gaps.sum() == gaps[1:, -1].sum() == 2


def test_degenerate_slice_adds_no_plane(run):
    run.add_mesh().add_slice(cells=True, y=1, request=1)
    run.add_mesh(z=(3, 4)).add_slice(cells=True, y=1, z=1, request=1)
    assert open_fds(run.smv).sizes["z"] == 3


def test_cells_on_either_side_of_a_mesh_boundary_are_two_planes(run):
    run.add_mesh().add_slice(cells=True, z=3, request=1).add_mesh(z=(3, 4)).add_slice(
        cells=True, z=1, request=1
    )
    with pytest.raises(GeoDinoError, match=r"'z=2.5' .* 'z=3.5'"):
        open_fds(run.smv)


@pytest.fixture
def planes(run):
    run.add_mesh().add_slice(y=1).add_slice("SOOT DENSITY", "kg/m3", y=1).add_slice(y=2).add_slice(
        x=0
    )
    return run.add_slice().add_slice(cells=True).smv


@pytest.mark.parametrize("plane", [None, "y=9", "z=1", "y=1,5", "y=1 cm", "", 1])
def test_unknown_plane_error_lists_planes(planes, plane):
    listing = r"'volume' .*'volume cells' .*'x=0' .*'y=1' \(temperature, soot_density\); 'y=2'"
    with pytest.raises(GeoDinoError, match=listing):
        open_fds(planes, plane)


@pytest.mark.parametrize(
    ("plane", "label"),
    [("y=1", "y=1"), (" Y = 1.7", "y=2"), ("x=-0.0", "x=0"), ("Volume", "volume")],
)
def test_plane_is_selected_by_label_or_position(planes, plane, label):
    assert open_fds(planes, plane).plane == label


def test_quantities_and_frames_read_less_than_the_limit(planes, monkeypatch):
    monkeypatch.setattr(selection, "MAX_VALUES", 40)
    with pytest.raises(GeoDinoError, match="120 values"):
        open_fds(planes, "y=1")
    case = open_fds(planes, "y=1", quantities=["Soot density"], frames=slice(None, None, 2))
    assert (list(case), list(case.time)) == (["soot_density"], [0, 1.25])
    with pytest.raises(GeoDinoError, match="choose from temperature, soot_density"):
        open_fds(planes, "y=1", quantities=["pressure"])


def test_restart_supersedes_repeated_frames(run, caplog):
    run.times = (0, 1, 2, 3, 1.5, 2.5)
    run.add_mesh().add_slice(y=1)
    run.times = (0, 1, 2, 1.5, 2.5)
    case = open_fds(run.add_mesh(x=(4, 5)).add_slice(y=1).smv)
    assert list(case.time) == [0, 1, 1.5, 2.5]
    np.testing.assert_allclose(compute_residual(run, case), 0)
    assert "left out 2 earlier frames" in caplog.text


def test_files_of_different_runs_are_refused(run):
    run.add_mesh().add_slice(y=1).times = (0, 0.6, 1.25)
    with pytest.raises(GeoDinoError, match="different times"):
        open_fds(run.add_mesh(x=(4, 5)).add_slice(y=1).smv)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: run.files[0].unlink(), "room_0.sf cannot be read"),
        (lambda run: run.files[0].write_bytes(b""), "within its header"),
        (lambda run: run.files[0].write_bytes(b"<html>" * 99), "does not begin as"),
        (lambda run: run.files[1].replace(run.files[0]), "is not the slice"),
        (lambda run: run.files[0].write_bytes(run.files[0].read_bytes() + bytes(999)), "frame 4"),
        (lambda run: run.smv.write_text("&HEAD CHID='room' /"), "describes no mesh"),
        (lambda run: run.smv.write_text(run.smv.read_text()[:120]), "TRNX entry at line 10"),
        (lambda run: run.smv.write_text(run.smv.read_text().replace(" room", " ../r")), "outside"),
        (lambda run: run.smv.write_text(run.smv.read_text().partition("SLC")[0]), "no slices"),
        (lambda run: run.smv.with_stem("other").touch(), "holds other.smv, room.smv"),
        (lambda run: run.smv.unlink(), "has no .*smv"),
    ],
)
def test_damaged_case_raises_with_cause(run, damage, message):
    damage(run.add_mesh().add_slice(y=1).add_slice(y=2))
    with pytest.raises(GeoDinoError, match=message):
        open_fds(run.directory, "y=1")


@pytest.mark.parametrize(
    ("quantity", "faces"),
    [("U-VELOCITY", "x"), ("W-VELOCITY", "z"), ("SOOT MASS FLUX X", "x"), ("VORTICITY Y", "xz")],
)
def test_staggered_values_are_averaged_to_cell_centres(run, quantity, faces):
    run.add_mesh(x=(-1, 0, 0.5, 3)).add_slice(quantity, "m/s", cells=True, faces=faces, y=1)
    (field,) = open_fds(run.smv).data_vars.values()
    residual = field - run.evaluate_field(field.time, field.z, field.y, field.x)
    np.testing.assert_allclose(residual, 0, atol=1e-5)


def test_normal_velocity_records_position_of_its_face(run):
    run.add_mesh().add_slice("V-VELOCITY", "m/s", cells=True, faces="y", y=1)
    field = open_fds(run.smv).v_velocity
    assert (field.y, field.face_y) == (0.5, 1)
    residual = field - run.evaluate_field(field.time, field.z, field.face_y, field.x)
    np.testing.assert_allclose(residual, 0, atol=1e-5)


def test_native_case_is_forecast_and_verified_on_its_plane(
    run, run_training, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    run.times = range(6)
    run.add_mesh().add_slice(y=1).add_slice(y=2, offset=100)
    fields = f"files = ['{run.directory}']\nplane = 'y=2'\nmodel = 'resnet'"
    assert run_training(tmp_path, fields) == 0
    options = ["--model=model.safetensors", "--plane=y=2", "--start-time=3", "--no-plot"]
    assert main(["forecast", f"--input={run.directory}", *options]) == 0
    assert main(["verify", "geodino_room_y=2_t3.nc", f"--against={run.smv}", "--output=a.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("a.csv").persistence_rmse, [0, 7, 14], atol=1e-4)
