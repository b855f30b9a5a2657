import pytest

from geodino.errors import GeoDinoError
from geodino.geo.regions import REGIONS, Box, resolve_box


def test_a_region_is_found_in_any_spelling():
    assert resolve_box("Gulf Stream") == REGIONS["gulf-stream"]


@pytest.mark.parametrize("east", [-170, 190])
def test_a_box_crosses_the_dateline(east):
    assert resolve_box(bbox=(170, east, 0, 10)) == Box(170, 190, 0, 10)


@pytest.mark.parametrize("bbox", [(0, 10, 20, 10), (0, 0, 0, 10), (0, 10, 0), (0, 400, 0, 10)])
def test_an_impossible_box_is_refused(bbox):
    with pytest.raises(GeoDinoError, match="bbox"):
        resolve_box(bbox=bbox)
