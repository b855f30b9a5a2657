"""CSV and GeoJSON files, written under the output rule."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from numpy.typing import ArrayLike
from shapely.affinity import translate

from geodino.errors import GeoDinoError
from geodino.runtime.formats import Format
from geodino.runtime.outputs import write_output

Feature = tuple[shapely.Geometry, Mapping[str, Any]]

DECIMALS = 4  # 0.1 mm/s, and 11 m of latitude
_FORMULA_START = re.compile(r"^(?=\s*[=+\-@])|^(?=[\t\r])")


def check_suffix(path: str | Path, suffixes: Collection[str]) -> str:
    """Return the suffix of an output in lower case. It must be one of `suffixes`."""
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise GeoDinoError(
            f"Cannot tell a format from {path}; end the name in one of {', '.join(suffixes)}."
        )
    return suffix


def import_optional(name: str, purpose: str) -> Any:
    """Import a package of the `export` extra, or raise GeoDinoError that names `purpose`."""
    try:
        return import_module(name)
    except (ImportError, RuntimeError) as error:  # eccodes raises RuntimeError without its library
        raise GeoDinoError(
            f'{purpose} needs {name}; install it with `pip install ".[export]"`.'
        ) from error


def flatten_quantiles(quantiles: xr.DataArray, template: str) -> dict[str, np.ndarray]:
    """Return a column for each quantile. `template` takes its label, as in q05."""
    levels = quantiles["quantile"].values
    labels = (template.format(f"q{round(100 * level):02d}") for level in levels)
    return dict(zip(labels, quantiles.values, strict=True))


def format_times(times: np.ndarray | np.datetime64) -> Any:
    """Return times as ISO 8601 text in UTC."""
    return np.datetime_as_string(times, "s", timezone="UTC")


def write_csv(
    blocks: Iterable[Mapping[str, ArrayLike]],
    path: str | Path,
    file_format: Format,
    *,
    overwrite: bool = False,
) -> None:
    """Write a table as UTF-8 CSV. NaN is an empty cell, and text never becomes a formula.

    Args:
        blocks: Consecutive groups of rows, each with the same columns. Scalars are repeated.
        path: The output file.
        file_format: Its `csv_header` matches the column names.
        overwrite: See `outputs.check_output`.
    """
    with write_output(path, file_format, overwrite=overwrite) as staged, staged.open("wb") as file:
        for columns in blocks:
            if not file.tell():
                file.write(",".join(columns).encode() + b"\n")
            # Joining fixed-width byte strings is ten times faster than DataFrame.to_csv.
            separators = [","] * (len(columns) - 1) + ["\n"]
            cells = np.broadcast_arrays(*map(_encode_cells, columns.values(), separators))
            file.write(np.rec.fromarrays(cells).tobytes().translate(None, b"\0"))


def write_geojson(
    features: Iterable[Feature],
    path: str | Path,
    file_format: Format,
    attrs: Mapping[Any, Any],
    *,
    overwrite: bool = False,
) -> None:
    """Write a feature collection as RFC 7946 asks: from -180 to 180°E, and cut at 180°.

    Args:
        features: Geometries in unbroken longitudes, each with its properties.
        path: The output file.
        file_format: Stored as the member `generator`.
        attrs: The product's attributes, whose source, credit and comment are kept.
        overwrite: See `outputs.check_output`.
    """
    header = {"type": "FeatureCollection", "generator": file_format.marker}
    header |= {key: attrs[key] for key in ("source", "credit", "comment") if attrs.get(key)}
    features = list(features)
    geometries = _wrap_geometries(np.array([geometry for geometry, _ in features], object))
    lines = [
        f'{{"type": "Feature", "properties": {json.dumps(dict(properties), allow_nan=False)}, '
        f'"geometry": {geometry}}}'
        for geometry, (_, properties) in zip(shapely.to_geojson(geometries), features, strict=True)
    ]
    text = json.dumps(header)[:-1] + ', "features": [\n' + ",\n".join(lines) + "\n]}\n"
    with write_output(path, file_format, overwrite=overwrite) as staged:
        staged.write_text(text, encoding="utf-8")


def _encode_cells(column: ArrayLike, separator: str) -> np.ndarray:
    """Format each distinct value once."""
    values = np.atleast_1d(column)
    if values.dtype.kind == "f":
        values = values.astype(float).round(DECIMALS) + 0.0  # adding 0 turns -0.0 into 0.0
    codes, distinct = pd.factorize(format_times(values) if values.dtype.kind == "M" else values)
    texts = map(str if values.dtype.kind in "fiuM" else _escape_text, distinct.tolist())
    # NaN has the code -1, which selects the last text.
    return np.array([(text + separator).encode() for text in (*texts, "")])[codes]


def _escape_text(text: str) -> str:
    text = _FORMULA_START.sub("'", text)
    return '"' + text.replace('"', '""') + '"' if re.search('[,;"\t\r\n]', text) else text


def _wrap_geometries(geometries: np.ndarray) -> np.ndarray:
    """Move geometries into -180 to 180°E, cut at the antimeridian, rounded and oriented."""
    first, last = (360 * ((shapely.bounds(geometries)[:, [0, 2]] + 180) // 360).astype(int)).T
    for index in np.flatnonzero(first | last):
        pieces = [
            shapely.clip_by_rect(translate(geometries[index], -shift), -180, -90, 180, 90)
            for shift in range(first[index], last[index] + 1, 360)
        ]
        parts = shapely.get_parts(pieces)
        collect = shapely.multipolygons if geometries[index].area else shapely.multilinestrings
        geometries[index] = collect(parts) if len(parts) > 1 else next(iter(parts), pieces[0])
    return shapely.orient_polygons(shapely.transform(geometries, lambda xy: xy.round(DECIMALS + 1)))
