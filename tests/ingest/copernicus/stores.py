"""Synthetic sea level datasets, in the two formats of the Copernicus data store."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from geodino.geo.coastline import is_near_land

FILL = -2147483647
AXES = {"time": {"type": "temporal"}, "latitude": {"axis": "y"}, "longitude": {"axis": "x"}}


def compute_height(day, latitude, longitude):
    """A wave that travels west, in metres."""
    phase = np.radians(20 * np.asarray(longitude, float)) + 0.1 * pd.Timestamp(day).day_of_year
    return 0.3 * np.sin(phase) * np.cos(np.radians(20 * np.asarray(latitude, float)))


def compute_mean_surface(latitude):
    """The maps' `adt` less their `sla`, in metres."""
    return 0.5 - 0.01 * np.asarray(latitude, float)


@dataclass
class Store:
    days: pd.DatetimeIndex
    version: str = "202506"
    offset: float = 0  # added to every value, to tell one issue from another
    properties: dict = field(default_factory=dict)


@dataclass
class Maps(Store):
    """A consolidated zarr 2 store of packed integers, made chunk by chunk as it is asked for."""

    variables: tuple = ("adt", "ugos", "vgos", "sla")
    latitude: np.ndarray = field(default_factory=lambda: np.arange(-89.75, 90, 0.5))
    longitude: np.ndarray = field(default_factory=lambda: np.arange(-179.75, 180, 0.5))
    chunks = (1, 60, 60)  # 30° square
    withheld_days: int = 0  # in the catalogue, but not yet in the store

    def build_assets(self, url):
        axes = self.get_axes() | {"time": self.days.as_unit("ms").asi8}
        views = {
            name: {
                "chunkLen": dict.fromkeys(self.variables, length),
                "coords": {
                    "min": axis[0].item(),
                    "max": axis[-1].item(),
                    "step": (axis[1] - axis[0]).item(),
                },
            }
            for (name, axis), length in zip(axes.items(), self.chunks, strict=True)
        }
        return {"timeChunked": {"href": url, "type": "application/vnd+zarr", "viewDims": views}}

    def get_axes(self):
        days = self.days[: len(self.days) - self.withheld_days]
        time = (days - pd.Timestamp("1950-01-01")).days.to_numpy()
        return {"time": time, "latitude": self.latitude, "longitude": self.longitude}

    def read(self, key):
        metadata = self.build_metadata()
        if key == ".zmetadata":
            return json.dumps({"zarr_consolidated_format": 1, "metadata": metadata}).encode()
        if key in metadata:
            return json.dumps(metadata[key]).encode()
        name, _, chunk = key.partition("/")
        if name in AXES:
            return self.get_axes()[name].astype("<f4").tobytes()
        return (
            self.build_chunk(name, *map(int, chunk.split("."))) if name in self.variables else None
        )

    def build_chunk(self, name, day, row, column):
        _, rows, columns = self.chunks
        latitude = self.latitude[row * rows :][:rows]
        longitude = self.longitude[column * columns :][:columns]
        sea = ~is_near_land(latitude, longitude) & (np.abs(latitude) < 75)[:, None]
        if not sea.any():
            return None  # zarr stores no empty chunk
        values = compute_height(self.days[day], latitude[:, None], longitude) + self.offset
        if name == "sla":
            values -= compute_mean_surface(latitude[:, None])
        packed = np.full((rows, columns), FILL, "<i4")
        packed[: len(latitude), : len(longitude)] = np.where(sea, np.round(values * 1e4), FILL)
        return packed.tobytes()

    def build_metadata(self):
        def describe_array(shape, chunks, dtype, fill):
            fixed = {"zarr_format": 2, "compressor": None, "filters": None, "order": "C"}
            return fixed | {"shape": shape, "chunks": chunks, "dtype": dtype, "fill_value": fill}

        units = {"time": "days since 1950-01-01", "latitude": "degrees_north"}
        metadata = {".zgroup": {"zarr_format": 2}, ".zattrs": {}}
        shape = [len(axis) for axis in self.get_axes().values()]
        for name, size in zip(AXES, shape, strict=True):
            metadata[f"{name}/.zarray"] = describe_array([size], [size], "<f4", "NaN")
            metadata[f"{name}/.zattrs"] = {
                "_ARRAY_DIMENSIONS": [name],
                "units": units.get(name, "degrees_east"),
            }
        for name in self.variables:
            metadata[f"{name}/.zarray"] = describe_array(shape, self.chunks, "<i4", FILL)
            metadata[f"{name}/.zattrs"] = {
                "_ARRAY_DIMENSIONS": list(AXES),
                "scale_factor": 1e-4,
                "units": "m/s" if "gos" in name else "m",
            }
        return metadata


@dataclass
class Tracks(Store):
    """One SQLite file for each variable. Every day has one pass across the dateline."""

    variables = ("sla_filtered", "sla_unfiltered", "mdt")
    samples = 120
    mdt = 1.0
    hour: int = 22
    max_latitude: float = 80

    def build_assets(self, url):
        bounds = {
            "time": (f"{self.days[0]:%F}T00:00:00Z", f"{self.days[-1]:%F}T23:00:00Z"),
            "elevation": (0, 0),
            "longitude": (-180, 180),
            "latitude": (-self.max_latitude, self.max_latitude),
        }
        views = {
            name: {
                "chunkLen": dict.fromkeys(self.variables),
                "units": "",
                "coords": {"min": low, "max": high, "step": None},
            }
            for name, (low, high) in bounds.items()
        }
        asset = {"href": url, "type": "application/vnd.sqlite3", "viewDims": views}
        return {"timeChunked": asset, "geoChunked": asset}

    def read(self, key):
        along = np.linspace(0, 1, self.samples)
        passes = [
            pd.DataFrame(
                {
                    "platform_id": "satellite___SA",
                    "platform_type": "SA",
                    "time": int(day.timestamp()) + self.hour * 3600 + np.arange(self.samples),
                    "longitude": (177 + 6 * along + 180) % 360 - 180,
                    "latitude": 30 + 6 * along,
                    "elevation": 0.0,
                    "pressure": 0.0,
                    "is_approx_elevation": 0,
                    "value": compute_height(day, 30 + 6 * along, 177 + 6 * along) + self.offset,
                    "value_qc": np.where(along == 0, 4, 1),
                }
            )
            for day in self.days
        ]
        rows = pd.concat(passes)
        with closing(sqlite3.connect(":memory:")) as database:
            if key.startswith("mdt/"):
                rows["value"] = self.mdt
            rows.to_sql("data", database, index=False)
            return database.serialize()
