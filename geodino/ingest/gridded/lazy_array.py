"""Variables whose values are computed when, and where, they are indexed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import InMemoryDataStore, StoreBackendEntrypoint


def make_lazy_variable(
    read_block: Callable[..., np.ndarray], sizes: dict[str, int], dtype: type = np.float32
) -> xr.Variable:
    """Make a variable that behaves like one in a file: lazy, writable, and cached once loaded.

    dask is not used, since importing it takes longer than a regional forecast.

    Args:
        read_block: Takes one 1-D array of indices per dimension, and returns their outer product.
        sizes: The dimensions, in order, and their lengths.
        dtype: The type of the values.
    """
    array: Any = _ComputedArray(read_block, tuple(sizes.values()), np.dtype(dtype))
    store = InMemoryDataStore({"values": xr.Variable(tuple(sizes), array)})
    return xr.open_dataset(store, engine=StoreBackendEntrypoint).variables["values"].drop_encoding()


@dataclass(eq=False)
class _ComputedArray:
    """A duck array that supports only NumPy's indexing."""

    read_block: Callable[..., np.ndarray]
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __deepcopy__(self, memo: dict) -> "_ComputedArray":
        return self  # it is read-only, and a copy would duplicate every input

    def __array_function__(self, *arguments: Any) -> Any:
        return NotImplemented

    def __getitem__(self, key: tuple) -> np.ndarray:
        indices = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=False)]
        distinct = [
            index if isinstance(part, slice) else np.unique(index)
            for part, index in zip(key, indices, strict=False)
        ]
        block_key = tuple(
            slice(None) if isinstance(part, slice) else np.searchsorted(read, index)
            for part, index, read in zip(key, indices, distinct, strict=False)
        )
        return np.asarray(self.read_block(*distinct)[block_key])
