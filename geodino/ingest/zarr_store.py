"""Opening Zarr stores so that a missing chunk reads as a gap."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from zarr.storage import LocalStore, WrapperStore


def open_zarr_store(path: Path, **options: Any) -> xr.Dataset:
    """Open a store as `xr.open_dataset(path, **options)` does, with NaN for missing chunks."""
    store: Any = _MaskedFillStore(LocalStore(path, read_only=True))
    return xr.open_dataset(
        store, engine=xr.backends.ZarrBackendEntrypoint, consolidated=False, **options
    )


class _MaskedFillStore(WrapperStore):
    """Presents `_FillValue` as the `fill_value` of packed arrays and maps.

    Zarr 3 reads a missing chunk as `fill_value`, which is 0 by default and which xarray does not
    mask. Other arrays keep theirs, since a chunk that holds only that value is never written.
    """

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        buffer = await super().get(key, prototype, byte_range)
        if buffer is None or not key.endswith("/zarr.json"):
            return buffer
        metadata = json.loads(buffer.to_bytes())
        data_type, attributes = str(metadata.get("data_type")), metadata.get("attributes", {})
        if "int" in data_type and "scale_factor" in attributes:
            limits = np.iinfo(data_type)
            metadata["fill_value"] = attributes.setdefault("_FillValue", limits.min or limits.max)
        elif len(metadata.get("shape", ())) > 2 and data_type.startswith("float"):
            metadata["fill_value"] = "NaN"
        elif len(metadata.get("shape", ())) > 2 and "int" in data_type:
            metadata["fill_value"] = attributes.get("_FillValue", metadata["fill_value"])
        return prototype.buffer.from_bytes(json.dumps(metadata).encode())
