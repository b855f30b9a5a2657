"""The raw positions of drifters, for scoring simulated trajectories."""

import pandas as pd
import xarray as xr

from geodino.geo.variables import TOTAL
from geodino.ingest.csv_table import convert_dataframe
from geodino.ingest.files import Paths, expand_input_paths, open_file, translate_read_errors
from geodino.ingest.input_dataset import InputDataset
from geodino.ingest.points.drifters import find_jumps
from geodino.ingest.points.layout import PointLayout
from geodino.ingest.variable_names import Naming, parse_naming

_COLUMNS = {"id": object, "time": "M8[ns]", "latitude": float, "longitude": float, "drogued": bool}


def read_trajectories(
    source: Paths | xr.Dataset | pd.DataFrame, variables: Naming | None = None
) -> pd.DataFrame:
    """Read every fix of every drifter. Maps, heights, moorings and daily means contribute none.

    Args:
        source: Files, a Dataset or a DataFrame, in any layout that `open_observations` reads.
        variables: Names that cannot be recognised, as in "id=buoy,latitude=y".

    Returns:
        Columns `id`, `time` (UTC), `latitude`, `longitude` (-180 to 180) and `drogued` (True
        unless stated), sorted by `id` and `time`, without flagged fixes. Where a file has no
        identifier, consecutive rows that one drifter could have made share one.
    """
    naming = parse_naming(variables)
    if isinstance(source, pd.DataFrame):
        source = convert_dataframe(source, naming)
    if isinstance(source, xr.Dataset):
        datasets = [("The dataset", source)]
    else:
        datasets = [(path.name, open_file(path, naming)) for path in expand_input_paths(source)]
    tables = [pd.DataFrame(columns=list(_COLUMNS)).astype(_COLUMNS)]
    for name, dataset in datasets:
        if "obs_time" in dataset.variables:
            continue
        recognised = InputDataset.from_dataset(name, dataset, naming, None)
        if not recognised.is_map and TOTAL in recognised.variable_sets:
            with translate_read_errors(name):
                tables.append(_read_fixes(PointLayout(recognised)))
    fixes = pd.concat(tables).drop_duplicates(["id", "time"], keep="last")
    is_moving = fixes.groupby("id")[["latitude", "longitude"]].transform("nunique").max(axis=1) > 1
    return fixes[is_moving.to_numpy(bool)].sort_values(["id", "time"], ignore_index=True)


def _read_fixes(layout: PointLayout) -> pd.DataFrame:
    fixes = layout.read_positions().assign(
        id=layout.read_platforms(), drogued=~layout.find_undrogued()
    )
    fixes = fixes[~layout.find_flagged([])].dropna()
    is_reversed = fixes.time.diff() < -pd.Timedelta(days=2)  # the next drifter's record begins
    segment = (find_jumps(fixes, fixes.id) | is_reversed).cumsum().astype(str)
    return fixes.assign(id=fixes.id.mask(fixes.id == "", f"{layout.source.name}:" + segment))
