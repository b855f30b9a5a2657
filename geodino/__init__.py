"""Geo-DINO: ocean surface current forecasts from sparse observations.

Importing it registers `Dataset.geodino`. Everything else is imported on first use.
"""

from importlib import import_module, metadata, util
from typing import TYPE_CHECKING, Any

from geodino.errors import GeoDinoError

if TYPE_CHECKING:
    from geodino.fields.dino import DINO
    from geodino.fields.fds import open_fds
    from geodino.ingest import open_observations, open_sample
    from geodino.ingest.copernicus import open_copernicus
    from geodino.ocean.inference.io import open_forecast, write_forecast

if util.find_spec("xarray"):  # GPU images train from a checkout, with torch but no xarray
    import_module("geodino.accessor")

__all__ = [
    "DINO",
    "GeoDinoError",
    "open_copernicus",
    "open_fds",
    "open_forecast",
    "open_observations",
    "open_sample",
    "write_forecast",
]
_MODULES = {
    "DINO": "geodino.fields.dino",
    "open_copernicus": "geodino.ingest.copernicus",
    "open_fds": "geodino.fields.fds",
    "open_forecast": "geodino.ocean.inference.io",
    "open_observations": "geodino.ingest",
    "open_sample": "geodino.ingest",
    "write_forecast": "geodino.ocean.inference.io",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return metadata.version("geodino")
    if name not in _MODULES:
        raise AttributeError(f"module 'geodino' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
