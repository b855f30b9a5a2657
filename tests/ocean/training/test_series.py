import numpy as np
import pandas as pd
import pytest
import xarray as xr

from geodino.ocean.training.config import DataConfig
from geodino.ocean.training.series import Series


def test_default_split_validates_last_fifth_after_gap(series):
    split = Series(DataConfig(files=[series]))
    assert split.last_training_day == pd.Timestamp("2005-06-13")
    assert next(split.read_validation_cases()).past.time[-1] == np.datetime64("2005-06-24")


@pytest.mark.parametrize(
    ("split", "is_held_out"),
    [
        ({"train_until": "2005-06-10"}, lambda maps: maps.time > pd.Timestamp("2005-06-10")),
        ({"held_out": (4, 9, 30, 45)}, lambda maps: maps.longitude >= 4),
    ],
    ids=["date", "position"],
)
def test_training_part_excludes_validation_data(series, tmp_path, split, is_held_out):
    maps = xr.load_dataset(series)
    maps.assign(adt=maps.adt.where(~is_held_out(maps), -maps.adt)).to_netcdf(tmp_path / "other.nc")
    real, changed = (
        Series(DataConfig(files=[path], **split)).open_training_part(tmp_path)
        for path in (series, tmp_path / "other.nc")
    )
    assert real.adt.notnull().any()
    xr.testing.assert_equal(real, changed)


def test_day_store_follows_file_content(series, tmp_path):
    maps, stored = xr.load_dataset(series), []
    for factor in (1, 2):
        maps.assign(adt=maps.adt * factor).to_netcdf(tmp_path / "new.nc")
        (tmp_path / "new.nc").replace(tmp_path / "maps.nc")
        split = Series(DataConfig(files=[tmp_path / "maps.nc"]))
        stored.append(split.open_training_part(tmp_path).adt.values)
    np.testing.assert_allclose(stored[1], 2 * stored[0])
