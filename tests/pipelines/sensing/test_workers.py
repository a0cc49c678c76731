"""A search on a real Dask scheduler, two workers and PostgreSQL, all started here on loopback."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import optuna
import pytest
from distributed import Client

from rholink.pipelines.sensing.search.settings import SearchSettings, Space
from rholink.pipelines.sensing.search.storage import open_storage
from rholink.pipelines.sensing.search.study import run_study
from rholink.pipelines.sensing.search.trial import run_leg
from rholink.pipelines.sensing.settings import QNNRecipe
from rholink.pipelines.sensing.workers import Workers, open_workers
from rholink.quantum.errors import InputError

SETTINGS = SearchSettings(space=Space(qubits=(2, 3)), recipe=QNNRecipe(epochs=9), first_rung=3, trials=12)
# The first worker to reach a trial's second leg says who it is, and waits there to be killed.
STALL = """
import os, time
from pathlib import Path
from rholink.pipelines.sensing.trainer import RowTrainer

def stall_once(self, epoch, train_until=RowTrainer.train_until):
    if self.progress.losses:
        try:
            Path({marker!r}).symlink_to(str(os.getpid()))
            time.sleep(600)
        except FileExistsError:
            pass
    train_until(self, epoch)

RowTrainer.train_until = stall_once
"""


@contextmanager
def started(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address, the workers by process id, and the link that names the stalled one."""
    dask, file, marker = (
        Path(sys.executable).with_name("dask"),
        tmp_path / "scheduler.json",
        tmp_path / "stalled",
    )
    (tmp_path / "stall.py").write_text(STALL.format(marker=str(marker)))
    local = (
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        file,
    )
    worker = (dask, "worker", *local, "--nthreads", 1, "--no-nanny", "--preload", tmp_path / "stall.py")
    with ExitStack() as stack:
        stack.enter_context(started(dask, "scheduler", *local, "--port", 0))
        workers = [stack.enter_context(started(*worker, "--local-directory", tmp_path)) for _ in range(2)]
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=180)
        yield address, {process.pid: process for process in workers}, marker


def test_a_worker_killed_mid_trial_costs_no_trial(split, cluster, postgresql):
    address, processes, marker = cluster

    def kill_the_stalled_worker():
        wait_until(marker.is_symlink)
        processes[int(marker.readlink().name)].kill()

    with ThreadPoolExecutor() as threads, open_workers(scheduler=address) as workers:
        killing = threads.submit(kill_the_stalled_worker)
        study = run_study(split.train, SETTINGS, workers, storage=postgresql)
        killing.result()
        assert isinstance(workers.submit(int, "x").exception(timeout=60), ValueError)
    assert sorted(process.poll() or 0 for process in processes.values()) == [-9, 0]
    assert [record.number for record in study.records] == list(range(12))
    for record in study.records:
        alone = run_leg(record.candidate, study.data, None, record.facts["epochs_trained"])
        assert alone.facts["validation_loss"] == pytest.approx(record.facts["validation_loss"], rel=1e-4)
    assert run_study(split.train, SETTINGS, Workers(), storage=postgresql).records == study.records


def test_one_database_keeps_searches_apart(split, postgresql):
    url = postgresql.replace("postgresql:", "postgresql+psycopg:")
    before = len(optuna.get_all_study_names(url))
    for seed in (1, 2):
        assert (
            len(
                run_study(
                    split.train, replace(SETTINGS, trials=2, seed=seed), Workers(), storage=postgresql
                ).records
            )
            == 2
        )
    assert len(optuna.get_all_study_names(url)) == before + 2


def test_a_study_has_one_writer(postgresql, tmp_path):
    for place in (postgresql, tmp_path / "study.journal"):
        with (
            open_storage(place, "same"),
            pytest.raises(InputError, match="wait for it"),
            open_storage(place, "same"),
        ):
            pass


def test_a_bad_database_gets_one_line_and_no_password(postgresql):
    url = postgresql.replace("@", ":secret@") + "_none"
    with pytest.raises(InputError, match="does not exist") as raised, open_storage(url, "study"):
        pass
    assert "secret" not in str(raised.value) and "\n" not in str(raised.value)


def test_a_dead_local_worker_gets_one_line(monkeypatch):
    monkeypatch.setattr("rholink.pipelines.sensing.workers._load_libraries", os.getpid)
    with pytest.raises(InputError, match="worker process died"), open_workers(2) as workers:
        workers.submit(os._exit, 1).result()
