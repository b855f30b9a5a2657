import os
import stat

import pytest
import xarray as xr
from matplotlib.figure import Figure

from geodino.errors import GeoDinoError
from geodino.runtime.datasets import write_dataset
from geodino.runtime.figures import save_figure
from geodino.runtime.formats import FIGURE, FORECAST, SWEEP
from geodino.runtime.outputs import check_output, identify_file


def write_result(path, file_format=FORECAST, value=1, **options):
    dataset = xr.Dataset({"value": ("x", [value])}, attrs=file_format.attributes)
    write_dataset(dataset, path, file_format, **options)


@pytest.mark.parametrize("name", ["out.nc", "out.zarr"])
def test_only_own_output_of_same_format_is_replaced(tmp_path, name):
    for value in (1, 2):
        write_result(tmp_path / name, value=value)
    with pytest.raises(GeoDinoError, match="--overwrite"):
        write_result(tmp_path / name, SWEEP, value=3)
    assert xr.load_dataset(tmp_path / name).value == 2
    write_result(tmp_path / name, SWEEP, overwrite=True)
    assert identify_file(tmp_path / name) == SWEEP


@pytest.mark.parametrize("suffix", [".png", ".pdf", ".svg", ".jpg"])
def test_own_figure_is_told_from_user_figure(tmp_path, suffix):
    figure = Figure((1, 1))
    for _ in range(2):
        save_figure(figure, tmp_path / f"own{suffix}")
    figure.savefig(tmp_path / f"user{suffix}")
    write_result(tmp_path / "user.nc")
    assert identify_file(tmp_path / f"own{suffix}") == FIGURE
    with pytest.raises(GeoDinoError, match="--overwrite"):
        save_figure(figure, tmp_path / f"user{suffix}")


@pytest.mark.parametrize("added", ["NOTES.txt", "value/NOTES.txt", "year2018/.zgroup"])
def test_store_with_user_additions_is_kept(tmp_path, added):
    write_result(store := tmp_path / "out.zarr")
    (store / added).parent.mkdir(exist_ok=True)
    (store / added).write_text("{}")
    with pytest.raises(GeoDinoError, match="--overwrite"):
        write_result(store)


@pytest.mark.parametrize("suffix", [".nc", ".csv", ".png", ".geojson", ".tif", ".safetensors"])
@pytest.mark.parametrize("content", [b"", b"\xff\x00 binary", b"time,u,v\n1,2,3\n"])
def test_foreign_content_has_no_format(tmp_path, suffix, content):
    (path := tmp_path / f"file{suffix}").write_bytes(content)
    assert identify_file(path) is None


@pytest.mark.parametrize(
    "output", ["data/in.nc", "link/in.nc", "data/../data/in.nc", "data", "hard.nc", "in.zarr/a.nc"]
)
def test_input_is_never_replaced(tmp_path, output):
    inputs = [tmp_path / "data" / "in.nc", tmp_path / "in.zarr"]
    for path in inputs:
        write_result(path)
    (tmp_path / "link").symlink_to(tmp_path / "data")
    (tmp_path / "hard.nc").hardlink_to(inputs[0])
    check_output(tmp_path / "data" / "out.nc", FORECAST, inputs=[*inputs, None])
    with pytest.raises(GeoDinoError, match="would replace an input"):
        check_output(tmp_path / output, FORECAST, inputs=inputs, overwrite=True)


@pytest.mark.parametrize("name", ["out.nc", "out.zarr"])
def test_ordinary_directory_is_never_replaced(tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "thesis.tex").write_text("years of work")
    with pytest.raises(GeoDinoError, match="is a directory"):
        write_result(tmp_path / name, overwrite=True)


@pytest.mark.skipif(os.name != "posix", reason="POSIX modes")
@pytest.mark.parametrize(("suffix", "mode"), [(".nc", 0o600), (".zarr", 0o700)])
def test_symlink_and_mode_are_kept(tmp_path, suffix, mode):
    target, link = tmp_path / f"served{suffix}", tmp_path / f"link{suffix}"
    write_result(target)
    target.chmod(mode)
    link.symlink_to(target)
    write_result(link, value=2)
    assert link.is_symlink()
    assert xr.load_dataset(target).value == 2
    assert stat.S_IMODE(target.stat().st_mode) == mode


def test_read_only_output_is_kept(tmp_path):
    write_result(tmp_path / "out.nc")
    (tmp_path / "out.nc").chmod(0o444)
    with pytest.raises(GeoDinoError, match="read-only"):
        write_result(tmp_path / "out.nc")
