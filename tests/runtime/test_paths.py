import pytest

from geodino.errors import GeoDinoError
from geodino.runtime.paths import expand_paths


@pytest.fixture
def directory(tmp_path):
    for name in ("a.nc", "[b].NC", "notes.md", ".hidden.nc", "sub/c.nc", "store/.zgroup"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub" / "cycle").symlink_to(tmp_path)
    return tmp_path


def test_directory_expands_recursively(directory):
    found = expand_paths(directory, {".nc"})
    assert found == [directory / name for name in ("[b].NC", "a.nc", "store", "sub/c.nc")]
    assert expand_paths(directory) == [directory]


def test_existing_path_is_not_a_glob_and_duplicates_are_dropped(directory):
    given = [directory / "[b].NC", directory / "a*.nc", directory / "a.nc"]
    assert expand_paths(given) == [directory / "[b].NC", directory / "a.nc"]


def test_pattern_without_match_is_refused(directory):
    with pytest.raises(GeoDinoError, match=r"\*\.csv"):
        expand_paths([directory / "a.nc", directory / "*.csv"])
