"""Times and peak memory. A separate process gives a measurement its own imports and memory."""

import os
import pkgutil
import subprocess
import sys
import timeit
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

GEODINO = Path(sys.executable).with_name("geodino")
SMOKE_TEST_VARIABLE = "GEODINO_SPEED_SMOKE_TEST"
IS_SMOKE_TEST = bool(os.environ.get(SMOKE_TEST_VARIABLE))


class Cost(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.gigabytes:.2f} GB"


def call_in_process(function: str, *arguments: object) -> Any:
    """Return the result of "module:function", called in a new process."""
    # A child's peak memory starts at its parent's, so all are forked from one that stays small.
    with ProcessPoolExecutor(1, get_context("forkserver")) as executor:
        return executor.submit(_call_by_name, function, *arguments).result()


def time_command(*arguments: object) -> Cost:
    """Time `geodino` with `arguments`, from a cold start."""
    return call_in_process("timing:_time_program", GEODINO, *arguments)


def time_warm_call(call: Callable[[], object]) -> Cost:
    """Time the second of two calls in this process, so that imports and caches do not count."""
    return Cost(time_in_turns([call], 2)[0], _get_peak_gigabytes("RUSAGE_SELF"))


def time_in_turns(calls: Sequence[Callable[[], object]], turn_count: int) -> list[float]:
    """Return each call's minimum time in seconds. They alternate, so all meet the same load."""
    turns = range(1 if IS_SMOKE_TEST else turn_count)
    seconds = [[timeit.timeit(call, number=1) for call in calls] for _ in turns]
    return [min(each) for each in zip(*seconds, strict=True)]


def run_program(*program: object) -> None:
    """Run a program, and show its standard error only if it fails."""
    result = subprocess.run(list(map(str, program)), capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")


def _call_by_name(function: str, *arguments: object) -> Any:
    return pkgutil.resolve_name(function)(*arguments)


def _time_program(*program: object) -> Cost:
    seconds = timeit.timeit(lambda: run_program(*program), number=1)
    return Cost(seconds, _get_peak_gigabytes("RUSAGE_CHILDREN"))


def _get_peak_gigabytes(scope: str) -> float:
    import resource  # absent on Windows, where the tests still import this module

    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(getattr(resource, scope)).ru_maxrss * bytes_per_unit / 1e9
