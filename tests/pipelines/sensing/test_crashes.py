"""A full disk and a kill, at each point where a command writes."""

import errno
import itertools
import os
import resource
import shutil
from dataclasses import replace

import pytest

from rholink.pipelines import load_model
from rholink.pipelines.cli import main
from rholink.pipelines.report.page import Section
from rholink.pipelines.sensing.search.settings import SearchSettings, Space
from rholink.pipelines.sensing.search.study import run_study
from rholink.pipelines.sensing.settings import QNNRecipe
from rholink.pipelines.sensing.views import search, training
from rholink.pipelines.sensing.workers import Workers

SMALL = "--qubits 2 --layers 1 --epochs 1"


@pytest.mark.parametrize(
    "command",
    [f"train sensing {SMALL}", f"search {SMALL} --trials 2 --members 1 --workers 1 --device fake_manila"],
)
def test_the_same_command_finishes_after_a_full_disk_or_a_kill_at_any_file(
    command, table, tmp_path, monkeypatch, capsys
):
    for views in (search, training):  # Pictures are slow, and files like any other.
        monkeypatch.setattr(views, "sections", lambda result: [Section("Sensing", "No pictures.", [])])

    def run(folder):
        return main([*command.split(), str(table), "--out", str(folder)])

    assert run(tmp_path / "whole") == 0
    wanted = load_model(tmp_path / "whole").to_qasm()
    for point in itertools.count():
        full, killed, writes = (
            tmp_path / f"full-{point}",
            tmp_path / f"killed-{point}",
            itertools.count(-point),
        )

        def fail(descriptor, full=full, killed=killed, writes=writes):
            if next(writes) == 0:
                shutil.copytree(full, killed)  # What SIGKILL would leave: no clean-up, and every lock's file.
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with monkeypatch.context() as disk:
            disk.setattr(os, "fsync", fail)
            if run(full) == 0:
                break
        assert "No space left" in capsys.readouterr().err.splitlines()[-1]
        for folder in (full, killed):
            if (folder / "model").exists():
                assert load_model(folder).to_qasm() == wanted
            assert run(folder) == 0, point
            assert load_model(folder).to_qasm() == wanted
    assert point >= 6


def test_a_disk_that_fills_inside_a_journal_line_keeps_the_finished_trials(split, tmp_path):
    settings = SearchSettings(space=Space(qubits=(2, 2), layers=(1, 1)), recipe=QNNRecipe(epochs=1), trials=3)
    journal, limits = tmp_path / "study.journal", resource.getrlimit(resource.RLIMIT_FSIZE)
    first = run_study(split.train, settings, Workers(), storage=journal).records
    settings = replace(settings, trials=6)
    resource.setrlimit(resource.RLIMIT_FSIZE, (journal.stat().st_size + 1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            run_study(split.train, settings, Workers(), storage=journal)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not journal.read_bytes().endswith(b"\n")
    records = run_study(split.train, settings, Workers(), storage=journal).records
    assert records[:3] == first and len(records) == 6
