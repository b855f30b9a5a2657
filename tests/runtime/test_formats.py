import pytest

from geodino.errors import GeoDinoError
from geodino.runtime.formats import FORECAST, FORMATS, SWEEP, VERSION_KEY, identify_format


@pytest.mark.parametrize("file_format", FORMATS, ids=lambda each: each.name)
def test_format_accepts_versions_up_to_its_own(file_format):
    assert identify_format(file_format.attributes) is file_format
    for version in range(1, file_format.version + 1):
        attributes = file_format.attributes | {VERSION_KEY: version}
        assert file_format.check_version(attributes, "file") == version
    with pytest.raises(GeoDinoError, match="newer Geo-DINO"):
        file_format.check_version(attributes | {VERSION_KEY: version + 1}, "file")


def test_other_format_is_named_in_refusal():
    with pytest.raises(GeoDinoError, match="a Geo-DINO sweep file, not a Geo-DINO forecast"):
        FORECAST.check_version(SWEEP.attributes, "file")
