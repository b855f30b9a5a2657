"""The keys of version-1 benchmark runs, which hashed Python reprs and only last frames."""

import hashlib

import numpy as np
import xarray as xr

from geodino.fields.benchmark.datasets import Benchmark
from geodino.fields.benchmark.scoring import score_benchmark
from geodino.fields.metrics import predict_persistence
from geodino.fields.presets import Hyperparameters
from geodino.runtime.hashing import DIGEST_LENGTH

_SCORE_TOLERANCE = 1e-4  # relative


def matches_version_1_data(run: xr.Dataset, benchmark: Benchmark) -> bool:
    """Whether a version-1 run has the data of `benchmark`, as far as its file can tell."""
    frames, spec = benchmark.frames, benchmark.frames.spec
    digest = hashlib.sha256(
        f"(Layout(shape={spec.shape}, channels={spec.channels}, history={spec.history}, "
        f"horizon={spec.horizon}, periodic={spec.periodic}), {frames.variables})".encode()
    )
    for split, runs in sorted(frames.splits.items()):
        for each in runs:
            digest.update(f"{split}{len(each)}".encode() + each[-1].numpy().tobytes())
    if run.attrs["data"] != digest.hexdigest()[:DIGEST_LENGTH]:
        return False
    # The scores of persistence also depend on the earlier frames.
    return run.attrs["model"] != "persistence" or np.allclose(
        run.mse, score_benchmark(predict_persistence, benchmark).mse, _SCORE_TOLERANCE, atol=0
    )


def hash_version_1_run(network: str, values: Hyperparameters, minutes: float, seed: int) -> str:
    """Return the hash that ends the name of a version-1 run's weights file."""
    text = (
        f"({network!r}, Settings(options={values.options}, learning_rate={values.learning_rate}, "
        f"batch={values.batch}, unroll={values.unroll}), {float(minutes)}, {seed})"
    )
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]
