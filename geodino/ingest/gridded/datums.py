"""Bringing the heights of different products to one datum, so that no step forms a false jet."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from geodino.errors import GeoDinoError
from geodino.geo.regions import wrap_longitude
from geodino.geo.variables import HISTORY_DAYS
from geodino.ingest.gridded.daily_series import list_map_times
from geodino.ingest.gridded.variable import GriddedVariable
from geodino.ingest.input_dataset import InputDataset

log = logging.getLogger(__name__)

# Variables of one name share a datum unless they differ by more than ocean signal explains.
_MIN_SAME_NAME_OFFSET = 0.1  # m
_SEAM_CELLS = 3


@dataclass(eq=False)
class _Product:
    """The inputs with one variable name and one grid, and their snapshots by time."""

    name: str
    snapshots: dict[pd.Timestamp, tuple[GriddedVariable, int]]
    offset: float = 0.0


def align_datums(
    heights: Mapping[InputDataset, GriddedVariable], latitude: np.ndarray, longitude: np.ndarray
) -> dict[InputDataset, GriddedVariable]:
    """Give each product of height the offset that joins it to the others.

    The datum is that of `adt` if there is one, else of the earliest product. An offset is the
    median difference where two products overlap or, for tiles, across their seam.

    Args:
        heights: The height of each input.
        latitude: The common axis, in degrees north.
        longitude: The common axis, in degrees east.
    """
    keys = {s: (str(v.variable.name).lower(), v.grid.key) for s, v in heights.items()}
    if len(set(keys.values())) == 1:
        return dict(heights)
    snapshots: dict[tuple, dict] = defaultdict(dict)
    for source, height in heights.items():
        steps = enumerate(list_map_times(source))
        snapshots[keys[source]] |= {time: (height, step) for step, time in steps if pd.notna(time)}
    products = {key: _Product(key[0], each) for key, each in snapshots.items()}
    pending = sorted(products.values(), key=lambda p: (p.name != "adt", min(p.snapshots)))
    references = [pending.pop(0)]
    names = {references[0].name}
    while pending:
        if not references:  # the rest touch none of the aligned products
            references.append(product := pending.pop(0))
            _check_unaligned(
                product, [p for p in products.values() if p.name in names - {product.name}]
            )
        reference = references.pop(0)
        for product in list(pending):
            if (
                difference := _estimate_difference(reference, product, latitude, longitude)
            ) is None:
                continue
            is_same = product.name == reference.name and abs(difference) < _MIN_SAME_NAME_OFFSET
            product.offset = reference.offset + (0 if is_same else difference)
            pending.remove(product)
            references.append(product)
    for product in products.values():
        if abs(product.offset) >= 0.001:
            origin = next(iter(product.snapshots.values()))[0].origin
            log.warning(
                "Shifted %s of %s by %+.3f m to the other maps' datum.",
                product.name,
                origin,
                product.offset,
            )
    return {s: replace(v, offset=products[keys[s]].offset) for s, v in heights.items()}


def _check_unaligned(product: _Product, others: list[_Product]) -> None:
    for other in others:
        if _find_nearest_times(other, product):
            raise GeoDinoError(
                f"The maps of {product.name!r} and {other.name!r} neither overlap nor touch, so "
                "their datums cannot be aligned; forecast them separately."
            )


def _find_nearest_times(first: _Product, second: _Product) -> tuple[pd.Timestamp, ...] | None:
    """Return the closest pair of times, unless no forecast's history would hold both."""
    times, others = (pd.DatetimeIndex(sorted(each.snapshots)) for each in (first, second))
    nearest = times[times.get_indexer(others, method="nearest")]
    index = abs(nearest - others).argmin()
    is_near = abs(nearest[index] - others[index]) < pd.Timedelta(days=HISTORY_DAYS)
    return (nearest[index], others[index]) if is_near else None


def _estimate_difference(
    reference: _Product, product: _Product, latitude: np.ndarray, longitude: np.ndarray
) -> float | None:
    """Estimate `reference` minus `product` in m; None if they neither overlap nor touch."""
    if not (times := _find_nearest_times(reference, product)):
        return None
    snapshots = reference.snapshots[times[0]], product.snapshots[times[1]]
    for height, _ in snapshots:
        y, x = (axis.degrees for axis in height.grid.axes)
        margin = _SEAM_CELLS * max(axis.spacing for axis in height.grid.axes)
        latitude = latitude[(latitude > y[0] - margin) & (latitude < y[-1] + margin)]
        longitude = longitude[wrap_longitude(longitude, x[0] - margin) < x[-1] + margin]
    first, second = (h.interpolate_at(latitude[:, None], longitude, step) for h, step in snapshots)
    differences = [(first - second).ravel()]
    for width in range(1, _SEAM_CELLS + 1):  # resampled tiles leave cells empty between them
        if np.isfinite(np.concatenate(differences)).any():
            break
        for turns in range(4):
            a, b = np.rot90(first, turns), np.rot90(second, turns)
            if (n := len(a) - width - 2) > 0:  # both extrapolated linearly to the seam
                left = a[1 : n + 1] + width / 2 * (a[1 : n + 1] - a[:n])
                right = b[width + 1 : -1] + width / 2 * (b[width + 1 : -1] - b[width + 2 :])
                differences.append((left - right).ravel())
    values = np.concatenate(differences)
    return float(np.nanmedian(values)) if np.isfinite(values).any() else None
