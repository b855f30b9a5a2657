"""The entry points: files, Datasets, DataFrames and the bundled sample, to canonical form."""

import logging
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.variables import ABSOLUTE_HEIGHT
from geodino.ingest.csv_table import convert_dataframe
from geodino.ingest.files import DatasetCloser, expand_input_paths, open_file
from geodino.ingest.gridded.combine import combine_maps
from geodino.ingest.input_dataset import InputDataset
from geodino.ingest.mean_surface import (
    ANOMALY_ATTRIBUTES,
    MeanSurface,
    find_common_variable_sets,
    find_mean_surfaces,
)
from geodino.ingest.points.combine import combine_points
from geodino.ingest.schema import has_maps, has_points, validate_observations
from geodino.ingest.times import DateLike
from geodino.ingest.variable_names import Naming, find_variables, parse_naming
from geodino.runtime import formats
from geodino.runtime.outputs import identify_file
from geodino.runtime.paths import ASSETS

log = logging.getLogger(__name__)

Input: TypeAlias = str | os.PathLike | xr.Dataset | pd.DataFrame  # noqa: UP040  (for isinstance)
_NamedDataset = tuple[str, xr.Dataset, int]  # with its modification time in nanoseconds

SAMPLES = ("global", "mediterranean")
_PACKING_ATTRIBUTES = {"scale_factor", "add_offset", "_FillValue", "missing_value"}
_OBSERVATION_FORMATS = (None, formats.DOWNLOAD, formats.DAILY_OBSERVATIONS)
_COPERNICUS_CREDIT = "Generated using E.U. Copernicus Marine Service Information"


def open_observations(
    paths: Input | Iterable[Input],
    *,
    variables: Naming | None = None,
    mdt: MeanSurface | None = None,
    date: DateLike | None = None,
) -> xr.Dataset:
    """Open and join maps, model output, tracks, swaths, drifters and moorings.

    Args:
        paths: One or several of: a NetCDF, Zarr, GRIB or CSV file, a glob, a directory, a Dataset
            or a DataFrame.
        variables: Names for what is not recognised, as in "uo=east,vo=north".
        mdt: A mean dynamic topography that makes anomalies absolute. With a Copernicus login,
            the default is that of `geodino download --product mdt`.
        date: The day of data that has no time.

    Returns:
        The canonical Dataset of `geodino.ingest.schema`. Maps are read only when, and where, they
        are needed. Its `close` method closes the files.
    """
    inputs: list = [paths] if isinstance(paths, Input) else list(paths)
    in_memory = [item for item in inputs if isinstance(item, xr.Dataset | pd.DataFrame)]
    given_paths = [item for item in inputs if not isinstance(item, xr.Dataset | pd.DataFrame)]
    files = expand_input_paths(given_paths) if given_paths or not in_memory else []
    naming, closer = parse_naming(variables), DatasetCloser()

    def open_inputs() -> Iterator[_NamedDataset]:
        for path in files:
            closer.append(_open_unless_result(path, naming))
            yield path.name, closer[-1], path.stat().st_mtime_ns
        for number, item in enumerate(in_memory, start=1):
            is_table = isinstance(item, pd.DataFrame)
            dataset = convert_dataframe(item, naming) if is_table else _unpack_values(item)
            yield f"{type(item).__name__} {number}", dataset, time.time_ns() + number

    try:
        observations = _combine_inputs(open_inputs(), naming, mdt, date, closer)
    except BaseException:
        closer()
        raise
    observations.encoding["input_paths"] = [
        *files,
        *([mdt] if isinstance(mdt, str | os.PathLike) else []),
        *(
            path
            for item in in_memory
            if isinstance(item, xr.Dataset)
            for path in item.encoding.get("input_paths", ())
        ),
    ]
    return observations


def normalise(
    dataset: xr.Dataset,
    *,
    variables: Naming | None = None,
    mdt: MeanSurface | None = None,
    date: DateLike | None = None,
) -> xr.Dataset:
    """Convert a Dataset to canonical form. Doing it twice changes nothing.

    Args:
        dataset: Observations in any layout that `open_observations` reads.
        variables: See `open_observations`.
        mdt: See `open_observations`.
        date: See `open_observations`.
    """
    inputs = [("The dataset", _unpack_values(dataset), 0)]
    observations = _combine_inputs(inputs, parse_naming(variables), mdt, date, DatasetCloser())
    observations.attrs["source"] = str(dataset.attrs.get("source", "a dataset"))
    if "input_paths" in dataset.encoding:
        observations.encoding["input_paths"] = dataset.encoding["input_paths"]
    return observations


def open_sample(name: str = "global") -> xr.Dataset:
    """Open bundled Copernicus maps: "global" for 2019-02-23, or "mediterranean" for June 2005."""
    if name not in SAMPLES:
        raise GeoDinoError(f"There is no sample {name!r}; choose from {', '.join(SAMPLES)}.")
    dataset = open_file(ASSETS / f"sample_{name}.nc", {})
    # Naming the velocities leaves out the height, which would slow the default forecast.
    observations = normalise(dataset, variables="ugos" if "ugos" in dataset else None)
    observations.set_close(dataset.close)
    return observations


def _open_unless_result(path: Path, naming: dict[str, str]) -> xr.Dataset:
    """Open a file. A table or GRIB file that Geo-DINO wrote gives only its format's attributes."""
    has_attributes = path.is_dir() or path.suffix.lower().startswith(".nc")
    if not has_attributes and (file_format := identify_file(path)) not in _OBSERVATION_FORMATS:
        return xr.Dataset(attrs=file_format.attributes if file_format else {})
    return open_file(path, naming)


def _unpack_values(dataset: xr.Dataset) -> xr.Dataset:
    is_packed = any(_PACKING_ATTRIBUTES & set(v.attrs) for v in dataset.data_vars.values())
    return xr.decode_cf(dataset, decode_times=False) if is_packed else dataset


def _combine_inputs(
    inputs: Iterable[_NamedDataset],
    naming: dict[str, str],
    mdt: MeanSurface | None,
    date: DateLike | None,
    closer: DatasetCloser,
) -> xr.Dataset:
    sources = _recognise_inputs(inputs, naming, date)
    _check_complete(sources, naming)
    surfaces = find_mean_surfaces(sources, mdt, naming)
    surface_datasets = {id(surface.dataset): surface.dataset for surface in surfaces.values()}
    for source in sources:
        surface_datasets.pop(id(source.dataset), None)
    observations = xr.Dataset(attrs=_describe_provenance(sources, surface_datasets.values()))
    if not isinstance(mdt, xr.Dataset | xr.DataArray):
        closer += surface_datasets.values()
    sources = [source for source in sources if source.variable_sets]
    if not sources:
        raise GeoDinoError("The input is only a mean surface; give observations as well.")
    variable_sets = find_common_variable_sets(sources, surfaces)
    if ABSOLUTE_HEIGHT not in variable_sets:
        observations.attrs |= ANOMALY_ATTRIBUTES
    if maps := [source for source in sources if source.is_map]:
        observations.update(combine_maps(maps, variable_sets, surfaces))
    if point_sources := [source for source in sources if not source.is_map]:
        height = "adt" if ABSOLUTE_HEIGHT in variable_sets else "sla"
        points = combine_points(point_sources, height, surfaces)
        observations.update(points)
        observations.attrs |= points.attrs
    if not maps and not observations.sizes["obs"]:
        raise GeoDinoError("The input has no point with a value, a position and a time; check it.")
    validate_observations(observations)
    observations.set_close(closer)
    return observations


def _recognise_inputs(
    inputs: Iterable[_NamedDataset], naming: dict[str, str], date: DateLike | None
) -> list[InputDataset]:
    """Recognise each input in one pass, while its file is open. Geo-DINO's results are left out."""
    sources: list[InputDataset] = []
    results, errors, missing = [], [], set(naming.values()) - {""}
    for name, dataset, modified_ns in inputs:
        if (file_format := formats.identify_format(dataset.attrs)) not in _OBSERVATION_FORMATS:
            results.append(f"{name} is a Geo-DINO {file_format and file_format.name}")
            continue
        missing -= {n for n in missing if find_variables(dataset, [n, n.rpartition("/")[2]])}
        if has_points(dataset):
            sources.append(InputDataset.from_canonical_points(name, dataset))
            if not has_maps(dataset := dataset.drop_dims("obs")):
                continue
        try:
            sources.append(InputDataset.from_dataset(name, dataset, naming, date))
            sources[-1].modified_ns = modified_ns
            sources[-1].load_map_coordinates()
        except GeoDinoError as error:  # a misspelt name, if there is one, is the cause
            errors.append(error)
    if results and not sources and not errors:
        raise GeoDinoError(f"{results[0]}, not an observation; give the observations themselves.")
    if missing:
        raise GeoDinoError(f"The input has no variable {min(missing)!r}; correct --variables.")
    if errors:
        raise errors[0]
    if results:
        log.warning("Left out what is not an observation: %s.", "; ".join(results[:3]))
    return sources


def _check_complete(sources: Sequence[InputDataset], naming: dict[str, str]) -> None:
    all_roles = {role for source in sources for role in source.roles}
    for role in set(naming) - all_roles:
        raise GeoDinoError(f"The input has no {role}; name yours with --variables {role}=NAME.")
    for source in sources:
        # Maps may come as a file for each component of the velocity.
        available = all_roles if source.is_map else set(source.roles)
        if source.variable_sets and not set(source.variable_sets[0].observed) <= available:
            raise source.make_missing_observations_error()


def _describe_provenance(
    sources: Sequence[InputDataset], mean_surfaces: Iterable[xr.Dataset]
) -> dict[str, str | int]:
    names = sorted({source.name for source in sources})
    summary = ", ".join(names) if len(names) < 4 else f"{len(sources)} files, up to {names[-1]}"
    attributes = [source.dataset.attrs for source in sources]
    credited = [*attributes, *(dataset.attrs for dataset in mean_surfaces)]
    credits = sorted(set(map(_get_credit, credited)) - {""})
    sample = {"sample": 1} if any(attrs.get("sample") == 1 for attrs in attributes) else {}
    return {"source": summary, "credit": "; ".join(credits), **sample}


def _get_credit(attrs: dict) -> str:
    if "credit" in attrs:
        return str(attrs["credit"])
    text = " ".join(str(attrs.get(key)) for key in ("license", "source", "references", "contact"))
    return _COPERNICUS_CREDIT if "copernicus" in text.lower() else ""
