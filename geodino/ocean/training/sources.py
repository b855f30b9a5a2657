"""Streams of training examples, made on demand and kept only while they are in use."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from geodino.errors import GeoDinoError
from geodino.geo.variables import detect_variable_set
from geodino.ocean.model.model import OceanModel
from geodino.ocean.training.emulation import EMULATORS
from geodino.ocean.training.examples import (
    Example,
    build_example,
    concatenate_examples,
    crop_example,
)
from geodino.ocean.training.windows import WindowPair, WindowSampler, split_window

_POOL_LIMITS = (16, 120)  # the examples of a source that are in memory: a tenth, within these
_MAX_ATTEMPTS = 50
_ANOMALY_PROBABILITY = 0.5  # of tracks emulated from absolute heights
_MEAN_MAP_COUNT = 100
_PREFETCHER = ThreadPoolExecutor(1)  # encodes the next examples while the dynamics train


@dataclass
class ExampleSource:
    """The examples of one series. Each depends only on `key` and its own index.

    Attributes:
        samplers: One for real data; one for each run of a simulation.
        key: Seeds the examples.
        example_count: How many training passes through.
        weight: The source's fraction of the crops, relative to the others.
        emulate: A key of `EMULATORS`.
        reversible: Whether half of the windows run backwards in time.
    """

    name: str
    samplers: Sequence[WindowSampler]
    key: Sequence[int]
    example_count: int
    weight: float
    emulate: str | None = None
    reversible: bool = True
    _pool: dict[int, Future[Example]] = field(default_factory=dict)

    def draw_pair(self, rng: np.random.Generator) -> WindowPair:
        sampler = self.samplers[int(rng.integers(len(self.samplers)))]
        if "obs" in sampler.observations.dims:
            return split_window(*sampler.draw_window(rng, reverse=False))
        # Drifters' examples look up the climatology by longitude, which a reversal negates.
        reverse = self.reversible and self.emulate != "drifters" and rng.random() < 0.5
        window, start = sampler.draw_window(rng, reverse)
        is_absolute = detect_variable_set(window).height == "adt"
        if self.emulate == "tracks" and is_absolute and rng.random() < _ANOMALY_PROBABILITY:
            longitude = -window.longitude.values if reverse else window.longitude.values
            stride = max(len(sampler.days) // _MEAN_MAP_COUNT, 1)
            maps = sampler.observations.adt[::stride].sel(latitude=window.latitude.values)
            mean = maps.sel(longitude=longitude).mean("time").values
            window = (window - mean).rename(adt="sla")
        return EMULATORS[self.emulate](window, start, rng)

    def draw_example(
        self, model: OceanModel, progress: float, rng: np.random.Generator
    ) -> Future[Example]:
        """Draw from a pool that slides through the examples as `progress` goes from 0 to 1."""
        pool_size = min(int(np.clip(self.example_count // 10, *_POOL_LIMITS)), self.example_count)
        first = int(progress * (self.example_count - pool_size))
        index = first + int(rng.integers(pool_size))
        self._pool = {i: future for i, future in self._pool.items() if i >= first}
        for i in (index, min(first + pool_size, self.example_count - 1)):  # the latter is next
            if i not in self._pool:
                self._pool[i] = _PREFETCHER.submit(self._build_example, model, i)
        return self._pool[index]

    def _build_example(self, model: OceanModel, index: int) -> Example:
        rng = np.random.default_rng([*self.key, index])
        for _ in range(_MAX_ATTEMPTS):
            if example := build_example(model, self.draw_pair(rng)):
                return example
        raise GeoDinoError(f"{self.name} has no observed sea in its box; choose another region.")


def draw_batch(
    sources: Sequence[ExampleSource],
    model: OceanModel,
    size: int,
    progress: float,
    rng: np.random.Generator,
) -> Example:
    """Return `size` crops. Evenly spaced draws give each source its weight in every batch."""
    weights = np.array([source.weight for source in sources])
    indices = np.searchsorted(
        weights.cumsum() / weights.sum(), (rng.random() + np.arange(size)) / size
    )
    examples = [sources[index].draw_example(model, progress, rng) for index in indices.tolist()]
    return concatenate_examples([crop_example(example.result(), rng) for example in examples])
