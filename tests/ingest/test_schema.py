import pandas as pd
import pytest

from geodino.errors import GeoDinoError
from geodino.ingest import normalise
from geodino.ingest.schema import has_maps, has_points, validate_observations


def test_normalised_maps_and_points_are_valid(make_maps, make_track):
    maps, points = normalise(make_maps()), normalise(make_track())
    validate_observations(maps)
    validate_observations(points)
    assert (has_maps(maps), has_points(maps)) == (True, False)
    assert (has_maps(points), has_points(points)) == (False, True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda maps: maps.rename(ugos="u", vgos="v"), "neither maps nor points"),
        (lambda maps: maps.transpose("latitude", ...), "'ugos' with dimensions"),
        (lambda maps: maps.sortby("latitude", ascending=False), "'latitude' is not strictly"),
        (lambda maps: maps.assign_coords(time=maps.time + pd.Timedelta("12h")), "midnight"),
    ],
)
def test_validator_names_violation(change, message, make_maps):
    with pytest.raises(GeoDinoError, match=message):
        validate_observations(change(make_maps()))
