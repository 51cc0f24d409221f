"""Running tasks in this process, in pools and on a Dask cluster, and resuming them."""

import os
import socket
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jm_bayes as jm
from jm_bayes.workflows import executor as executors
from jm_bayes.workflows.executor import run_tasks
from jm_bayes.workflows.fingerprint import fingerprint

SEEDS = {f"seed {k}": (k,) for k in range(8)}


def draw(seed):
    return np.random.default_rng(seed).normal(size=3)


def same(value):
    return value


def logged(folder, k):
    """Log each call, and fail while the file ``stop`` names this task."""
    if (Path(folder) / f"stop {k}").exists():
        raise jm.InputError("Stopped.")
    with (Path(folder) / "calls").open("a") as log:
        log.write(str(k))
    return k * k


def fatal_once(seed, marker):
    time.sleep(0.05)
    if seed == 4 and not os.path.exists(marker):
        Path(marker).write_text(str(os.getpid()))
        os._exit(1)
    return draw(seed), os.getpid()


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as connection,
    ):
        yield connection


def test_a_pool_gives_the_same_results_in_the_order_of_the_tasks():
    with ThreadPoolExecutor(3) as pool:
        pooled = run_tasks(draw, SEEDS, executor=pool)
        assert pool.submit(same, 1).result() == 1
    assert list(pooled) == list(SEEDS)
    np.testing.assert_equal(pooled, run_tasks(draw, SEEDS))


def test_a_rerun_does_only_what_is_left(tmp_path):
    tasks, store = {f"task {k}": (str(tmp_path), k) for k in range(5)}, tmp_path / "a" / "b"
    (tmp_path / "stop 3").touch()
    with pytest.raises(jm.InputError, match="In 'task 3': Stopped"):
        run_tasks(logged, tasks, store=store)
    (tmp_path / "stop 3").unlink()
    assert list(run_tasks(logged, tasks, store=store).values()) == [0, 1, 4, 9, 16]
    assert (tmp_path / "calls").read_text() == "01234"

    assert run_tasks(logged, {"task 0": (str(tmp_path), 7)}, store=store) == {"task 0": 49}
    for path in store.iterdir():
        path.write_bytes(path.read_bytes()[:40])
    assert list(run_tasks(logged, tasks, store=store).values()) == [0, 1, 4, 9, 16]


def test_stored_results_come_back_as_they_were(tmp_path):
    frame = pd.DataFrame({"x": [0.1, np.nan], "arm": ["a", "=b"]}, index=[7, 3])
    rest = [None, True, 2**70, 1 / 3, np.inf, "é", (np.eye(2), np.array(["a", 1], object)), []]
    tasks = {"../odd: name": ({"frame": frame, "rest": rest},)}
    for _ in range(2):
        (found,) = run_tasks(same, tasks, store=tmp_path).values()
        pd.testing.assert_frame_equal(found["frame"], frame)
        np.testing.assert_equal(found["rest"], rest)
        assert isinstance(found["rest"][6], tuple)
    assert len(list(tmp_path.iterdir())) == 1


def test_what_cannot_be_stored_is_refused(tmp_path):
    with pytest.raises(TypeError, match="cannot hold this set"):
        run_tasks(same, {"a": ({1},)}, store=tmp_path)
    with pytest.raises(TypeError, match="Cannot tell whether"):
        run_tasks(lambda: 1, {"a": ()}, store=tmp_path)
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").touch()
    with pytest.raises(jm.InputError, match="Cannot make the folder"):
        run_tasks(draw, SEEDS, store=tmp_path / "file")


@dataclass
class Metres:
    value: float


@dataclass
class Feet:
    value: float


def test_fingerprints_tell_values_apart_and_agree_between_processes():
    values = [1, 1.0, "1", True, None, [1], [[1]], [1, [2]], [[1], 2], {"a": 1}, {"b": 1}]
    values += [np.zeros(2), np.zeros((2, 1)), np.zeros(2, int), Metres(1), Feet(1), Feet(2)]
    values += [pd.DataFrame({name: [v]}) for name in "ab" for v in (1.0, 2.0, "x", "y")]
    values += [jm.Outcome("y ~ t"), jm.Outcome("y ~ 1"), draw, same, np.sin, np.cos]
    values += [np.median, statistics.median, max, np.max]
    values += [pd.Series(pd.Categorical(["a", "b"], list(order))) for order in ("ab", "ba")]
    assert len(set(map(fingerprint, values))) == len(values)
    code = "from jm_bayes.workflows.fingerprint import *; print(fingerprint({'a', 'b', 'c', 1.5}))"
    other = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert other.stdout.strip() == fingerprint({"c", "b", 1.5, "a"})


def test_a_missing_extra_and_a_wrong_executor_are_explained(monkeypatch):
    with pytest.raises(jm.InputError, match="'executor' must be None"):
        run_tasks(draw, SEEDS, executor=4)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(jm.InputError, match=r'pip install "\.\[dask\]"'):
        run_tasks(draw, SEEDS, executor="")


def test_an_address_with_no_scheduler_is_explained(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(executors, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(jm.InputError, match="Cannot reach a Dask scheduler"):
            run_tasks(draw, SEEDS, executor=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(jm.InputError, match="address is empty"):
        run_tasks(draw, SEEDS, executor=" ")


def test_a_cluster_outlives_a_lost_worker(client, tmp_path):
    marker = tmp_path / "lost"
    tasks = {name: (seed, str(marker)) for name, (seed,) in SEEDS.items()}
    found = run_tasks(fatal_once, tasks, executor=client, store=tmp_path / "store")
    np.testing.assert_equal({k: value for k, (value, _) in found.items()}, run_tasks(draw, SEEDS))
    assert found["seed 4"][1] not in (os.getpid(), int(marker.read_text()))
    np.testing.assert_equal(run_tasks(fatal_once, tasks, store=tmp_path / "store"), found)


def test_a_fit_is_saved_while_a_client_is_open(client, tmp_path):
    model = jm.JointModel(subject="Subject", time="Days", outcomes=[jm.Outcome("Reaction ~ Days")])
    fit = model.fit(jm.datasets.sleepstudy(), method="ml", draws=10, progress=False)
    with type(client)(client.scheduler.address):
        for _ in range(3):
            fit.save(tmp_path / "fit.nc")
            np.testing.assert_array_equal(jm.load(tmp_path / "fit.nc").theta, fit.theta)


def test_a_workers_error_reaches_the_caller(client, tmp_path):
    (tmp_path / "stop 1").touch()
    with pytest.raises(jm.InputError, match="In 'b': Stopped"):
        run_tasks(logged, {"a": (str(tmp_path), 0), "b": (str(tmp_path), 1)}, executor=client)


@pytest.mark.filterwarnings("ignore::jm_bayes.ConvergenceWarning")
def test_a_comparison_on_a_cluster_matches_one_process(client):
    models = {
        random: jm.JointModel(
            subject="Subject", time="Days", outcomes=[jm.Outcome("Reaction ~ Days", random=random)]
        )
        for random in ("1", "Days")
    }
    options = {"seed": 1, "chains": 2, "draws": 100, "tune": 100, "cores": 1, "progress": False}
    here = jm.compare(models, jm.datasets.sleepstudy(), **options)
    there = jm.compare(
        models, jm.datasets.sleepstudy(), executor=client.scheduler.address, **options
    )
    pd.testing.assert_frame_equal(there, here, check_exact=True)
