import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import pytest

import fdiv.devices
from retrieval import cli
from retrieval.support import devices
from retrieval.support.running import Task, running


def pretend(monkeypatch, count=1, gigabytes=16):
    card = SimpleNamespace(
        platform="gpu", device_kind="Card", memory_stats=lambda: {"bytes_limit": gigabytes * 2**30}
    )
    monkeypatch.setattr(fdiv.devices, "usable_devices", lambda: [card] * count)


def exhaust(*_, **__):
    """Asks for four petabytes, which is beyond any device's addresses."""
    return jax.jit(lambda x: jnp.broadcast_to(x, (2**25, 2**25)))(1.0).block_until_ready()


def test_calls_are_sized_by_the_devices_memory(monkeypatch):
    pretend(monkeypatch)
    sizes = [fdiv.devices.rows_per_call(each, cpu=10, most=4096) for each in (1, 3e6, 1e12)]
    assert sizes == [4096, 512, 1]
    monkeypatch.setattr(fdiv.devices, "usable_devices", lambda: [SimpleNamespace(platform="cpu")])
    assert fdiv.devices.rows_per_call(3e6, cpu=10, most=4096) == 10


def test_the_device_is_named_once_and_only_if_jax_works(monkeypatch):
    pretend(monkeypatch, count=2)
    said = []
    with devices.watching(said.append):
        assert said == []
    with devices.watching(said.append):
        for power in (2, 3):
            jax.jit(lambda x, power=power: x**power)(1.0)
            assert said == ["Device: CPU", "Device: 2 x Card"]
    assert len(said) == 2


def test_running_out_of_a_devices_memory_is_a_clear_error(monkeypatch, capsys, tmp_path):
    pretend(monkeypatch)
    monkeypatch.setattr("retrieval.transit.simulation.simulating.Simulation.write", exhaust)
    with pytest.raises(SystemExit, match="1"):
        cli.main(["simulate", "--n", "1", "--out", str(tmp_path / "t.csv")])
    assert "The Card ran out of memory. Stop other programs" in capsys.readouterr().err
    with running(None, None) as runner:
        ((_, failure),) = runner.run(exhaust, {0: Task(None, 0)})
    assert "The Card ran out of memory" in str(failure)


def test_a_platform_that_cannot_start_is_a_clear_error(tmp_path):
    command = [sys.executable, "-m", "retrieval", "simulate", "--n", "1", "--out", tmp_path / "t"]
    settings = os.environ | {"JAX_PLATFORMS": "abacus"}
    done = subprocess.run(command, env=settings, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: JAX_PLATFORMS asks for 'abacus'")


def test_each_dask_worker_keeps_to_a_device_of_its_own():
    script = """
import threading, jax
from distributed import LocalCluster, get_worker
from fdiv.devices import usable_devices
from retrieval.support import devices
from retrieval.support.running import Task, running

jax.all_busy = threading.Barrier(4, timeout=60)

def work(*_):
    jax.all_busy.wait()
    return [(get_worker().address, jax.numpy.ones(1).device.id, len(usable_devices()))]

options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
said = []
with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster:
    with devices.watching(said.append), running(None, None, cluster.scheduler_address) as runner:
        found = {used for _, used in runner.run(work, {n: Task(None, n) for n in range(4)})}
assert sorted(used[1:] for used in found) == [(0, 1), (1, 1)], found
assert said == ["Device: 2 x CPU on a Dask worker"], said
"""
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True)
