import os
import socket
import threading
import time

import dask
import pytest
import xarray as xr
from distributed import LocalCluster

from geodino import GeoDinoError, open_sample
from geodino.ocean.inference import tiling
from geodino.runtime import parallel
from geodino.runtime.parallel import map_in_parallel

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


@pytest.fixture(scope="module")
def scheduler():
    with LocalCluster(n_workers=2, **LOOPBACK) as cluster:
        yield cluster.scheduler_address


def test_results_are_ordered_and_prefetch_is_bounded():
    consumed = []

    def generate_items():
        for number in range(20):
            consumed.append(number)
            yield number

    def sleep_unevenly(number):
        time.sleep(0.01 * (number % 3))
        return number

    with dask.config.set(num_workers=2):
        ahead = {
            number: len(consumed) - number
            for number in map_in_parallel(sleep_unevenly, generate_items())
        }
    assert list(ahead) == list(range(20))
    assert max(ahead.values()) <= 4


def test_local_tasks_run_concurrently():
    barrier = threading.Barrier(2, timeout=20)
    with dask.config.set(num_workers=2):
        assert sorted(map_in_parallel(lambda _: barrier.wait(), "ab")) == [0, 1]


def test_single_task_runs_in_calling_thread():
    assert list(map_in_parallel(lambda _: threading.get_ident(), "a")) == [threading.get_ident()]


@pytest.mark.parametrize("remote", [False, True])
def test_task_error_reaches_caller(scheduler, remote):
    def raise_error(_):
        raise GeoDinoError("no")

    with pytest.raises(GeoDinoError, match="no"):
        list(map_in_parallel(raise_error, range(9), scheduler if remote else None))


def test_tasks_of_killed_worker_are_retried(scheduler, tmp_path):
    def square_or_die_once(number):
        if number == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), 9)
        return number**2

    assert list(map_in_parallel(square_or_die_once, range(8), scheduler)) == [
        n**2 for n in range(8)
    ]
    assert (tmp_path / "died").exists()


def test_cluster_forecast_equals_local_forecast(scheduler, monkeypatch):
    monkeypatch.setattr(tiling, "MAX_WIDTH_DEGREES", 4)
    options = {"bbox": (140, 148, 30, 34), "density": 0.5, "days": 1}
    remote = open_sample().geodino.forecast(scheduler=scheduler, **options)
    xr.testing.assert_allclose(remote, open_sample().geodino.forecast(**options), atol=1e-4)


def test_unreachable_scheduler_raises(monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*closed.getsockname())
        with pytest.raises(GeoDinoError, match=f"No dask scheduler answers at {address}"):
            list(map_in_parallel(abs, [1], address))


def test_scheduler_without_workers_times_out(monkeypatch):
    monkeypatch.setattr(parallel, "WORKER_TIMEOUT_SECONDS", 0.2)
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as idle,
        pytest.raises(GeoDinoError, match="workers"),
    ):
        list(map_in_parallel(abs, [1], idle.scheduler_address))


def test_disconnected_scheduler_raises():
    with LocalCluster(n_workers=1, **LOOPBACK) as cluster:
        results = map_in_parallel(time.sleep, [0.1] * 50, cluster.scheduler_address)
        next(results)
    with pytest.raises(GeoDinoError, match="disconnected"):
        list(results)
