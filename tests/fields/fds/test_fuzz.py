"""Seeded property tests: a valid case reads exactly; a corrupt one keeps its values or raises."""

import shutil
from itertools import pairwise

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from geodino import GeoDinoError, open_fds

HEADER_BYTES = 146
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=100)
nodes = st.lists(st.integers(-400, 400), min_size=2, max_size=6, unique=True).map(
    lambda steps: np.sort(steps) / 16
)
tokens = st.sampled_from([b"", b"\n", b"-1", b"0", b"99999999999", b"nan", b"1e999", b'"', b"\0"])
edits = st.lists(
    st.tuples(st.integers(0, 10**6), st.integers(0, 8), tokens | st.binary(max_size=4)),
    min_size=1,
    max_size=3,
)


def apply_edits(content, changes):
    for position, length, insert in changes:
        position = position * 7919 % (len(content) + 1)  # spreads hypothesis's small numbers out
        content = content[:position] + insert + content[position + length :]
    return content


@pytest.fixture(scope="module")
def valid_case(new_run):
    run = new_run().add_mesh().add_slice(y=1, request=1).add_mesh(x=(4, 4.5, 5), z=(0, 0.5, 1))
    run.add_slice(y=1, request=1).add_devices([("a", (1, 1, 1)), ("b", (2, 1, 1))])
    return run, open_fds(run.smv)


def open_modified_case(case, file, content):
    original = file.read_bytes()
    file.write_bytes(content)
    try:
        return open_fds(case)
    finally:
        file.write_bytes(original)


@settings(SEEDED, max_examples=60)
@given(nodes, nodes, nodes, st.booleans(), st.sampled_from(["y", "z", None]), st.data())
def test_values_do_not_depend_on_mesh_partition(new_run, x, y, z, cells, flat, data):
    cuts = sorted(data.draw(st.sets(st.integers(0, len(x) - 1))) | {0, len(x) - 1})
    at = {flat: data.draw(st.integers(1, len(y if flat == "y" else z) - 1))} if flat else {}
    run = new_run()
    for first, last in data.draw(st.permutations(list(pairwise(cuts)))):
        run.add_mesh(x[first : last + 1], y, z).add_slice(cells=cells, **at)
    case = open_fds(run.smv)
    np.testing.assert_array_equal(case.x, (x[1:] + x[:-1]) / 2 if cells else x)
    residual = case.temperature - run.evaluate_field(case.time, case.z, case.y, case.x)
    np.testing.assert_allclose(residual, 0, atol=1e-4)


@SEEDED
@given(st.integers(0, 1), st.data())
def test_truncated_slice_returns_complete_frames(valid_case, mesh, data):
    run, whole = valid_case
    content = run.files[mesh].read_bytes()
    length = data.draw(st.integers(0, len(content)))
    frames = (length - HEADER_BYTES) * 3 // (len(content) - HEADER_BYTES)
    if frames < 1:
        with pytest.raises(GeoDinoError, match=run.files[mesh].name):
            open_modified_case(run.smv, run.files[mesh], content[:length])
    else:
        case = open_modified_case(run.smv, run.files[mesh], content[:length])
        xr.testing.assert_identical(case, whole.isel(time=slice(frames)))


@SEEDED
@given(st.integers(0, 400), st.integers(1, 40))
def test_bytes_deleted_before_last_frame_raise(valid_case, position, length):
    run, _ = valid_case
    content = run.files[0].read_bytes()
    position %= len(content) - (len(content) - HEADER_BYTES) // 3 - length
    with pytest.raises(GeoDinoError, match=run.files[0].name):
        open_modified_case(run.smv, run.files[0], content[:position] + content[position + length :])


@settings(SEEDED, max_examples=150)
@given(st.integers(0, 10**6), st.integers(1, 255))
def test_corrupt_slice_byte_changes_at_most_its_own_value(valid_case, position, bits):
    run, expected = valid_case
    content = bytearray(run.files[0].read_bytes())
    position = position * 7919 % len(content)
    content[position] ^= bits
    frame_bytes = (len(content) - HEADER_BYTES) // 3
    is_value = (
        position >= HEADER_BYTES and 16 <= (position - HEADER_BYTES) % frame_bytes < frame_bytes - 4
    )
    try:
        case = open_modified_case(run.smv, run.files[0], content)
    except GeoDinoError:
        assert not is_value
        return
    np.testing.assert_array_equal(case.time, expected.time)
    # A node of the coarse mesh is interpolated to at most one more row, where the grid is finer.
    differs = (case.temperature != expected.temperature) & expected.temperature.notnull()
    assert differs.sum() <= 2 * is_value


@pytest.mark.parametrize("name", ["room.smv", "room_devc.csv"])
@settings(SEEDED, max_examples=150)
@given(edits)
def test_corrupt_text_file_keeps_slice_values_or_raises(valid_case, name, changes):
    run, expected = valid_case
    file = run.directory / name
    content = apply_edits(file.read_bytes(), changes)
    try:
        case = open_modified_case(run.smv, file, content)
    except GeoDinoError:
        assert content != file.read_bytes()
        return
    for axis in {"time", "device_time", "x", "z"} & set(case.dims):
        assert np.isfinite(case[axis]).all() and (np.diff(case[axis]) > 0).all()
    if name == "room_devc.csv":
        xr.testing.assert_identical(case.temperature, expected.temperature)
    elif not all(f"{entry}\n".encode() in content for entry in run.entries if "TRN" in entry):
        return  # an edited node can describe another valid mesh
    elif "temperature" in case and case.x.equals(expected.x) and case.z.equals(expected.z):
        np.testing.assert_array_equal(case.temperature, expected.temperature)


@SEEDED
@given(edits)
def test_corrupt_archive_returns_identical_case_or_raises(valid_case, changes):
    run, expected = valid_case
    file = run.directory.with_suffix(".zip")
    if not file.exists():
        shutil.make_archive(run.directory, "zip", run.directory)
        xr.testing.assert_identical(open_fds(file), expected)
    try:
        case = open_modified_case(file, file, apply_edits(file.read_bytes(), changes))
    except GeoDinoError as error:
        assert "room" in str(error) or "outside" in str(error) or ".smv" in str(error)
    else:
        xr.testing.assert_identical(case.temperature, expected.temperature)


@SEEDED
@given(edits)
def test_corrupt_array_header_returns_stored_values_or_raises(valid_case, changes):
    file = valid_case[0].directory.with_name("a1_fds.npy")
    values = np.arange(12, dtype="f4").reshape(1, 1, 2, 2, 3)
    np.save(file, values)
    header, data = file.read_bytes()[: -values.nbytes], values.tobytes()
    modified = apply_edits(header, changes)[: len(header)].ljust(len(header))
    try:
        case = open_modified_case(file, file, modified + data)
    except GeoDinoError:
        assert modified != header
    else:
        np.testing.assert_array_equal(case.temperature, values[:, :, 0])
