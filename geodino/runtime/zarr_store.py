"""A Zarr store that stops writing at the first error."""

import asyncio
from pathlib import Path

from zarr.abc.buffer import Buffer
from zarr.storage import LocalStore


class SerialStore(LocalStore):
    """Writes one key at a time, and none after a failure.

    zarr raises an error while its other writes continue, and these would recreate a staging
    directory after its removal.
    """

    def __init__(self, root: Path, *, read_only: bool = False) -> None:
        super().__init__(root, read_only=read_only)
        self._write_lock, self._has_failed = asyncio.Lock(), False

    async def set(self, key: str, value: Buffer) -> None:
        async with self._write_lock:
            if not self._has_failed:
                self._has_failed = True
                await super().set(key, value)
                self._has_failed = False
